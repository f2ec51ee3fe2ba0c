from pathlib import Path

import pytest

from tests.support.scripts import UNKNOWN_WINDOWS_SCRIPTS, WINDOWS_SCRIPTS
from trtcheck.discovery.discover import discover
from trtcheck.storage.stores import Storage


@pytest.fixture
def targets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()

    def read(name, text, encoding="utf-8"):
        Path(name).write_bytes(text.encode(encoding))
        return discover([name], ".", Storage()).targets

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", WINDOWS_SCRIPTS)
def test_a_plain_call_gives_its_image_and_repository(targets, form, encoding):
    [target] = targets(*WINDOWS_SCRIPTS[form], encoding)
    assert target.image == "nvcr.io/nvidia/tritonserver:25.06-py3"
    assert Path(target.effective_deployment.host_path("/models", Storage())).resolve() == Path("models").resolve()


@pytest.mark.parametrize("form", UNKNOWN_WINDOWS_SCRIPTS)
def test_anything_else_is_unknown(targets, form):
    [target] = targets(*UNKNOWN_WINDOWS_SCRIPTS[form])
    assert target.effective_deployment.unknown_runtime


@pytest.mark.parametrize("form", ["backticks", "carets"])
def test_a_space_after_a_lines_continuation_is_named(targets, form):
    name, text = WINDOWS_SCRIPTS[form]
    found = targets(name, text.replace("\r\n", " \r\n"))
    assert any("a space follows" in each.deployment.unknown_runtime for each in found)

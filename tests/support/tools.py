"""What tests share: files, processes, and the components that a plain clone may lack."""

import importlib.util
import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
TRTCHECK = [sys.executable, "-m", "trtcheck"]
PLAN_CONFIG = 'platform: "tensorrt_plan"\n'
WINDOWS = sys.platform == "win32"


def windows_lacks(what):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows lacks {what}")


def file_name(text):
    """The text without what this system allows in no file's name."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]' if WINDOWS else "/", "", text)


def need(component, what):
    """Skip without it, except where every component must be present."""
    if not component:
        (pytest.fail if os.environ.get("TRTCHECK_TEST_EVERYTHING") else pytest.skip)(f"needs {what}")
    return component


def need_program(name):
    return need(shutil.which(name, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"), name)


def need_package(name):
    """Its directory. The package is not imported."""
    spec = need(importlib.util.find_spec(name), f"the Python package {name}")
    return Path(next(iter(spec.submodule_search_locations)))


def need_download(pattern):
    """A file that .ci/run puts into the directory that TRTCHECK_TEST_DOWNLOADS names."""
    directory = Path(os.environ.get("TRTCHECK_TEST_DOWNLOADS", ROOT / "downloads"))
    return need(next(directory.rglob(pattern), None), pattern)


def shared_cases(name):
    need(SHARED.is_dir(), "the recorded cases in ../shared")
    return [json.loads(line) for line in (SHARED / "cases" / f"{name}.jsonl").read_text("utf-8").splitlines()]


def real_file(name):
    need(SHARED.is_dir(), "the recorded cases in ../shared")
    return SHARED / "cases" / "files" / name


def write(files, root="."):
    """A name that ends in a slash is a directory."""
    for name, content in files.items():
        path = Path(root, name)
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def process_environment(**more):
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]), **more}


def run_process(*arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": 120, "env": process_environment(), **options}
    return subprocess.run([*TRTCHECK, *map(str, arguments)], **options)


def stand_in(name, script, directory="bin"):
    """A program that is a few lines of Python. It records its arguments in NAME.calls beside it."""
    source = Path(directory, name).absolute()
    path = source.with_name(f"{name}.exe") if WINDOWS else source
    record = (
        f"import json, sys\nprint(json.dumps(sys.argv[1:]), file=open({str(path) + '.calls'!r}, 'a'), flush=True)\n"
    )
    if WINDOWS:  # a launcher, followed by its interpreter and a zip of the script, as pip makes them
        write({str(path): (need_package("distlib") / "t64.exe").read_bytes() + f'#!"{sys.executable}"\n'.encode()})
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as members:
            members.writestr("__main__.py", record + script)
        with path.open("ab") as program:
            program.write(archive.getvalue())
    else:
        write({str(path): f"#!{sys.executable}\n{record}{script}\n"})
        path.chmod(0o755)
    return path


def calls_of(program):
    return [json.loads(line) for line in Path(f"{program}.calls").read_text().splitlines()]

import os
import shutil
from pathlib import Path

import pytest

from tests.support.builds import write_onnx
from tests.support.plans import IMAGES, LOGITS, plan
from tests.support.tools import PLAN_CONFIG, WINDOWS, stand_in, write
from trtcheck.machine.gpus import Devices
from trtcheck.rebuild.builders import choice


@pytest.fixture(autouse=True)
def _a_stale_model_and_only_stand_in_builders(monkeypatch):
    write({"models/net/config.pbtxt": PLAN_CONFIG, "models/net/1/model.plan": plan(), "bin/": ""})
    write_onnx("net.onnx", [IMAGES, LOGITS])
    # The system's own PATH may have a real Docker.
    for name in [] if WINDOWS else "sh cp id ln mv rm rmdir mkdir chown chgrp chmod".split():
        os.symlink(shutil.which(name), Path("bin", name))
    if WINDOWS:
        stand_in("cp", "import shutil; shutil.copyfile(*sys.argv[1:])")
        monkeypatch.setattr(choice, "local_platform", lambda: "linux-x86_64")  # as the stand-ins' plans are
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    monkeypatch.setattr(choice, "find_devices", Devices)


@pytest.fixture
def rebuild(cli):
    return lambda options, *more: cli("rebuild", *options.split(), *more, "--format", "json")

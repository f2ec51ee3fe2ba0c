"""Lets Windows Python under Wine run this machine's git. .ci/windows installs it as sitecustomize.py.

Wine can start a Linux program, but gives it no pipes, so `subprocess.run` passes git's streams through files.
"""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

_run, _environment = subprocess.run, os.environ.copy()
_spawn = ctypes.WinDLL("ntdll")["__wine_unix_spawnvp"]
_SCRIPT = 'cd "$1" && files=$2 && shift 2 && exec env -i PATH=/usr/bin:/bin "$@" <"$files/0" >"$files/1" 2>"$files/2"'


def _for_linux(word):
    drives = f"{_environment['WINEPREFIX']}/dosdevices"
    return re.sub(r"\b([A-Z]):(?=/)", lambda drive: f"{drives}/{drive[1].lower()}:", str(word).replace("\\", "/"))


def _run_git(command, *, cwd=".", env=None, input=None, text=False, check=False, **_):
    variables = [f"{name}={value}" for name, value in (env or os.environ).items() if name.startswith("GIT_")]
    with tempfile.TemporaryDirectory() as files:
        Path(files, "0").write_bytes((input or "").encode() if text else input or b"")
        words = ["/bin/sh", "-c", _SCRIPT, "sh", os.path.abspath(cwd), files, *variables, "git", *command[1:]]
        words = [_for_linux(word).encode() for word in words]
        status = _spawn((ctypes.c_char_p * (len(words) + 1))(*words), True)
        out, err = (Path(files, name).read_bytes() for name in "12")
    done = subprocess.CompletedProcess(command, status, *(each.decode() if text else each for each in (out, err)))
    if check:
        done.check_returncode()
    return done


def run(command, **options):
    is_git = isinstance(command, list) and Path(command[0]).stem == "git" and shutil.which(command[0])
    return (_run_git if is_git else _run)(command, **options)


subprocess.run = run

"""Runs `conformance` against Windows Python: windows_cases.py SUITE...

A start under Wine takes seconds, so the commands share one process, which is this file again with --serve.
Shell lines, and cases that set variables, start $TRTCHECK as usual.
"""

import io
import json
import os
import runpy
import subprocess
import sys
import threading
import traceback
from contextlib import chdir, redirect_stderr, redirect_stdout


def run_command(words):
    from trtcheck.cli.main import main

    # As Windows Python opens streams that are redirected.
    out, err = (io.TextIOWrapper(io.BytesIO(), errors=errors) for errors in ("strict", "backslashreplace"))
    sys.argv, sys.stdin, status = ["trtcheck", *words], io.TextIOWrapper(io.BytesIO()), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as request:
            status = request.code or 0
        except Exception:
            traceback.print_exc()
            status = -1
    return status, *(each.detach().getvalue().decode(errors="replace").replace("\r\n", "\n") for each in (out, err))


def serve():
    for line in sys.stdin:
        words, directory = json.loads(line)
        with chdir(f"Z:{directory}"):
            result = run_command(words)
        print(json.dumps(result), flush=True)


def judge():
    conformance = runpy.run_path("../shared/conformance")["main"]
    names, turn = conformance.__globals__, threading.Lock()
    start_afresh = names["start"]
    command = [os.environ["WINDOWS_PYTHON"], f"Z:{os.path.abspath(__file__)}", "--serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen(command, env=os.environ | names["ENVIRONMENT"], **pipes) as server:

        def start(*arguments, cwd, variables=None):
            if {"--tensorrt", "--tensorrt-rtx"} & {*arguments} and not {"--triton", "--platform"} & {*arguments}:
                arguments += ("--platform", "linux-x86_64")  # as the cases' plans are; here it would mean Windows
            if variables:
                return start_afresh(*arguments, cwd=cwd, variables=variables)
            with turn:
                print(json.dumps([list(map(str, arguments)), str(cwd)]), file=server.stdin, flush=True)
                return subprocess.CompletedProcess(arguments, *json.loads(server.stdout.readline()))

        names["start"] = start
        return conformance()


if __name__ == "__main__":
    sys.exit(serve() if sys.argv[1:] == ["--serve"] else judge())

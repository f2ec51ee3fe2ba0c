"""trtcheck explain"""

import io
import os
import re
import sys
from contextlib import AbstractContextManager, nullcontext
from difflib import get_close_matches
from typing import IO, Annotated

from typer import Argument, Context, Option

from trtcheck.checker.project import Request, read_named
from trtcheck.checker.targets import environment_for_log
from trtcheck.cli import output
from trtcheck.cli.commands import Colour, Format
from trtcheck.cli.log_engines import GivenEngine, ProjectEngines
from trtcheck.cli.target_options import as_target_command
from trtcheck.errors import TrtcheckError, reason
from trtcheck.explainer.log_streams import LogStream
from trtcheck.explainer.run import explain_stream
from trtcheck.formats.engines import Engine
from trtcheck.formats.plan.facts import UNREADABLE
from trtcheck.render.documents import explanation_document
from trtcheck.render.explain import explanation_page
from trtcheck.storage.paths import is_address, slashed
from trtcheck.storage.stores import Storage

_USAGE = """Give explain a log, in one of these ways:
  docker logs triton 2>&1 | trtcheck explain
  trtcheck explain triton.log
  trtcheck explain "Current Version: 238, Serialized Engine Version: 236\""""

_FILE_NAME = re.compile(
    r"[^\n:]*\.(?:log|txt|out|err|jsonl?|csv|gz)(?:\.\d+)?|(?:\.{0,2}/|~/|[A-Za-z]:\\|\.\\)[^\n:]*", re.IGNORECASE
)


def _is_mistyped_name(text: str) -> bool:
    """Whether words in which nothing was recognised were meant as a file."""
    if _FILE_NAME.fullmatch(text.strip()):
        return True
    directory, name = os.path.split(text)
    try:
        return bool(get_close_matches(name, os.listdir(directory or "."), cutoff=0.8))
    except OSError:
        return False


def _opened(log: str | None, storage: Storage) -> tuple[AbstractContextManager[IO[bytes]], str | None]:
    if log in (None, "-"):
        if sys.stdin is None or (log is None and sys.stdin.isatty()):
            raise TrtcheckError(_USAGE)
        return nullcontext(sys.stdin.buffer), None
    if log and any(map(str.isspace, log)) and (is_address(log) or not storage.exists(log)):
        return io.BytesIO(os.fsencode(log)), None
    return open(log or "", "rb"), log and slashed(log)


def _engines(path: str, storage: Storage) -> list[Engine]:
    """Reads the plans of the file that --engine names."""
    (contents,) = read_named([storage.admit(path)], storage)
    engines = list(contents.carried or [contents.file])
    for engine in engines:
        if engine.plan.kind == UNREADABLE:
            raise TrtcheckError(f"{engine.plan.path}: {engine.plan.damage}")
    return engines


@as_target_command
def command(
    context: Context,
    log: Annotated[
        str | None, Argument(metavar="[LOG]", help="A file, - or a pipe, or the pasted message itself.")
    ] = None,
    engine_path: Annotated[str | None, Option("--engine", metavar="FILE", help="The engine that failed.")] = None,
    output_format: Format = "text",
    colour: Colour = "auto",
) -> int:
    """Why a load or a conversion failed."""
    request: Request = context.obj
    storage = Storage()
    engines = GivenEngine(_engines(engine_path, storage)) if engine_path else ProjectEngines(request, storage)
    environment = environment_for_log(request, storage)
    try:
        opened, path = _opened(log, storage)
        with opened as source:
            stream = LogStream(source, path or "The input")
            explanation = explain_stream(io.BufferedReader(stream), path, engines.evidence, environment)
    except OSError as error:
        raise TrtcheckError(f"{log}: {reason(error)}.") from error
    if log and log != "-" and path is None and explanation.outcome == "unrecognised" and _is_mistyped_name(log):
        raise TrtcheckError(f"{log}: no such file. If this is a message, give it on standard input.")
    output.report(
        output_format, colour, lambda: explanation_page(explanation), lambda: explanation_document(explanation)
    )
    if stream.damage:
        raise TrtcheckError(f"{stream.damage} The report covers only the part that could be read.")
    return 0

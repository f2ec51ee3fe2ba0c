"""What all commands share: their class, their common options, and how they end."""

import glob
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any, Literal, NoReturn, cast

import typer
from typer.core import TyperCommand

from trtcheck import __version__
from trtcheck.errors import TrtcheckError
from trtcheck.storage.paths import slashed
from trtcheck.text import printable

CANNOT_DO_THE_JOB, INTERRUPTED = 2, 130

Format = Annotated[Literal["text", "json"], typer.Option("--format", help="The form of the report.")]
Colour = Annotated[
    Literal["auto", "always", "never"], typer.Option("--color", help="auto follows NO_COLOR and FORCE_COLOR.")
]


def _fail(message: str, status: int = CANNOT_DO_THE_JOB) -> NoReturn:
    print("\n".join(map(printable, f"trtcheck: {message}".split("\n"))), file=sys.stderr)
    sys.exit(status)


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except TrtcheckError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        _fail("interrupted", INTERRUPTED)
    except Exception as error:
        if os.environ.get("TRTCHECK_TRACEBACK"):
            traceback.print_exc()
        _fail(
            f"internal fault in version {__version__}: {type(error).__name__}: {error}\n"
            "Please report it, with the output of a run with TRTCHECK_TRACEBACK=1."
        )


def _matches(word: str) -> list[str]:
    """The paths that a word with * or ? stands for, or else the word."""
    return (sorted(glob.glob(word.replace("[", "[[]"), recursive=True)) if {"*", "?"} & set(word) else []) or [word]


def _windows_paths(value: str | Sequence[str], *, expands: bool) -> str | tuple[str, ...]:
    """Gives a parameter's paths forward slashes. Windows' shells also leave it to the program to expand patterns."""
    if isinstance(value, str):
        return slashed(value)
    return tuple(slashed(path) for word in value for path in (_matches(word) if expands else [word]))


class Command(TyperCommand):
    """A command whose function returns the exit status."""

    def run(self, context: Any) -> int:
        return cast(int, super().invoke(context))

    def invoke(self, ctx: Any) -> NoReturn:
        for each in self.params if os.name == "nt" else ():
            if ctx.params.get(each.name) and re.search("PATH|FILE|DIR|LIBRARY|IMAGE", each.metavar or ""):
                ctx.params[each.name] = _windows_paths(ctx.params[each.name], expands=each.nargs == -1)
        # Left to typer, an EOFError or a broken pipe would exit with 1, which means an error finding.
        with exit_on_error():
            sys.exit(self.run(ctx))


def as_command(function: Callable[..., object], cls: type[Command] = Command) -> Command:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(cls=cls)(function)
    return cast(Command, typer.main.get_command(app))


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """SIGTERM and SIGHUP then clean up as Ctrl-C does. One that nohup ignores stays ignored."""
    with ExitStack() as stack:
        for number in signal.Signals:
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield

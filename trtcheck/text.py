"""Text that is safe to print, and the small phrases of reports."""

import difflib
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Literal

Shell = Literal["sh", "cmd", "powershell"]

# GitHub Actions obeys a line that starts with "::". It and Azure Pipelines obey "##[" or "##vso[" anywhere.
_LINE_COMMAND = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"##(?=(?:vso)?\[)", re.IGNORECASE)
_FILE_COMMANDS = {
    "cmd": {"mv": "move /y {} {}", "cp": "copy /y {} {}"},
    "powershell": {"mv": "Move-Item -Force -LiteralPath {} {}", "cp": "Copy-Item -Force -LiteralPath {} {}"},
}


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on or hide."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def without_line_commands(text: str) -> str:
    return _LINE_COMMAND.sub(r"\1\\u003a", text)


def without_inline_commands(text: str) -> str:
    """The escape reads back as "#" in JSON and in a config.pbtxt, so it suits every format."""
    return _INLINE_COMMAND.sub(r"#\\u0023", text)


def quoted(name: str) -> str:
    return f"'{printable(name)}'"


class ShellText(str):
    """A word that is written for the shell already, such as "$PWD"."""


def local_shell() -> Shell:
    """The shell that the user types into. Git Bash sets MSYSTEM and SHELL; cmd sets PROMPT, and PowerShell does not."""
    if os.name != "nt" or ("MSYSTEM" in os.environ and "SHELL" in os.environ):
        return "sh"
    return "powershell" if "PSModulePath" in os.environ and "PROMPT" not in os.environ else "cmd"


def typed_words(line: str) -> list[str]:
    """Splits a command line that was given as an option. On Windows a backslash is part of a path."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if os.name == "nt" else "\\"
    return list(lexer)


def shell_variable(name: str, shell: Shell, ending: str = "") -> ShellText:
    """One word: an environment variable or PWD, and then some text."""
    if shell == "sh":
        return ShellText(f'"${name}"' + (shell_word(ending) if ending else ""))
    if shell == "cmd":
        return ShellText(f'"%{"CD" if name == "PWD" else name}%{_in_cmd_quotes(ending)}"')
    return ShellText(f'"${{{"" if name == "PWD" else "env:"}{name}}}{_in_powershell_quotes(ending)}"')


def _in_cmd_quotes(word: str) -> str:
    """Only outside quotes can cmd be kept from reading a variable. It has no way to write a control character."""
    word = re.sub(r'(?<!\\)(\\+)(?=["%]|$)', r"\1\1", printable(word))  # a backslash would escape the quote
    return _INLINE_COMMAND.sub('#"^#"', word.replace('"', '""').replace("%", '"^%"'))


def _in_powershell_quotes(word: str) -> str:
    word = _INLINE_COMMAND.sub("#`#", re.sub('[`$"\u201c-\u201e]', r"`\g<0>", word))
    return "".join(char if char.isprintable() else f"$([char]::ConvertFromUtf32({ord(char)}))" for char in word)


def _windows_word(word: str, shell: Shell) -> str:
    if isinstance(word, ShellText) or re.fullmatch(r"--[\w./\\:=+-]+|-\w+|[\w./\\][\w./\\:=+-]*", word, re.ASCII):
        return word
    return f'"{_in_cmd_quotes(word) if shell == "cmd" else _in_powershell_quotes(word)}"'


def shell_word(word: str) -> str:
    """Quotes a word for sh, which is also the shell within a container."""
    if isinstance(word, ShellText):
        return word
    if word.isprintable() and not _INLINE_COMMAND.search(word):
        return shlex.quote(word)
    raw = word.encode("utf-8", "surrogateescape")
    return "$'" + "".join(chr(b) if 32 <= b < 127 and b not in b"'\\#" else f"\\x{b:02x}" for b in raw) + "'"


def shell_line(words: Iterable[str], shell: Shell | None = None) -> str:
    """A command to paste, by default into the user's shell. `mv FROM TO` and `cp FROM TO` become that shell's own."""
    shell, words = shell or local_shell(), list(words)
    if shell == "sh":
        return " ".join(map(shell_word, words))
    if words[:1] in (["mv"], ["cp"]) and len(words) > 2:
        paths = (_windows_word(path.replace("/", "\\"), shell) for path in words[-2:])
        return _FILE_COMMANDS[shell][words[0]].format(*paths)
    if words and not isinstance(words[0], ShellText):
        words[0] = words[0].replace("/", "\\")  # cmd takes a slash in a program's path for an option
    line = " ".join(_windows_word(word, shell) for word in words)
    return f"& {line}" if shell == "powershell" and line.startswith('"') else line


def chained(lines: Sequence[str], shell: Shell) -> str:
    """One line in which each command runs only if the one before it succeeded. Windows PowerShell has no &&."""
    if shell == "powershell":
        return "; if ($?) { ".join(lines) + " }" * (len(lines) - 1)
    return " && ".join(lines)


def path_argument(path: str) -> str:
    """A path in a form that no program takes for an option."""
    return f"./{path}" if path.startswith("-") else path


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *others, last = list(words) or [""]
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def spans(chosen: Sequence[str], ordered: Sequence[str], conjunction: str = "and") -> str:
    """Neighbours folded into ranges: "23.06 to 24.01 and 24.03"."""
    runs: list[list[str]] = []
    for item in chosen:
        if runs and ordered.index(item) == ordered.index(runs[-1][-1]) + 1:
            runs[-1].append(item)
        else:
            runs.append([item])
    parts = ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else run for run in runs)
    return listed((word for part in parts for word in part), conjunction)


def shape_text(shape: Iterable[int]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def size_text(size: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> power:
            return f"{size / (1 << power):,.2f}".rstrip("0").rstrip(".") + f" {unit}"
    return counted(size, "byte")


def columns(table: Sequence[Sequence[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def closest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {re.sub(r"[-_ ]", "", name.lower()): name for name in known}
    matches = difflib.get_close_matches(re.sub(r"[-_ ]", "", word[:200].lower()), by_folded, n=1, cutoff=0.65)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing."""
    match = closest(word, known)
    return f" Did you mean {quoted(match)}?" if match else ""

"""The words of shell text: where each ends, what a program gets for it, and the program behind its wrappers."""

import posixpath
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from trtcheck.discovery.values import GAP
from trtcheck.discovery.variables import is_resolved, substitute

SHELLS = ("sh", "bash", "dash", "zsh", "ash", "ksh")
PRINTERS = ("echo", "printf")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)

# Programs that run another: their options that take a value, and how many operands come before the other program.
_WRAPPERS = {
    **dict.fromkeys(("nohup", "time", "command", "setsid", "tini", "dumb-init", "nvidia_entrypoint.sh"), ("", 0)),
    **dict.fromkeys(("gosu", "su-exec", "taskset"), ("", 1)),
    **dict.fromkeys(("mpirun", "mpiexec"), ("-n -np -x -H --host --bind-to", 0)),
    "exec": ("-a", 0),
    "env": ("-u -C", 0),
    "nice": ("-n", 0),
    "numactl": ("-N -m -C", 0),
    "stdbuf": ("-i -o -e", 0),
    "sudo": ("-u -g", 0),
    "timeout": ("-s -k", 1),
}

# Where a script is started, and where it lies. The reader of a mount gives them their meaning.
START_DIRECTORY, SCRIPT_DIRECTORY = "\0start", "\0script"
MAX_SUBSTITUTION_DEPTH = 8

_MAX_FOLLOWED_COMMAND_LENGTH = 400
_OWN_PATH = dict.fromkeys(("0", "BASH_SOURCE"), f"{SCRIPT_DIRECTORY}/itself")
_NAMES_ITSELF = re.compile(r"\$\{?(0|BASH_SOURCE)")
_PLAIN_WORD = re.compile(r"[\w./:,=+-]+")
_WHOLE_ARRAY = re.compile(r'"?\$(?:\{(\w+)\[[@*]\]\}|\{?(@)\}?)"?')
# No other file's text is put into a word, because it may be a secret.
_HOLDS_A_RELEASE = re.compile(r"(?i)version|tag|release|image")
_RELEASE = re.compile(r"[\w.:/@+-]{1,200}")
_HEREDOC = r"""(?<!<)<<-?[ \t]*['"\\]?(?P<heredoc>[A-Za-z_][\w.-]*)['"]?"""
_BETWEEN_WORDS = re.compile(r"\s+|\\\n|#[^\n]*|[\d&]?>>?&? *[^\s;&|()]+|(?P<operator>&&|\|\||[;&|()])")
_OPENING = re.compile(r"""["`]|\$[({]|(?<==)\(""")
_PLAIN_PIECE = re.compile(r"""'[^']*'?|\\[^\n]|\$?[^\s;&|()'"\\`$]+|\$""")
_SUBSTITUTION = re.compile(r"\\.|\$\(|`", re.DOTALL)
# By the character that closes a construct: what matters inside it.
_INSIDE = {
    '"': re.compile(r'\\.|["`]|\$[({]', re.DOTALL),
    "`": re.compile(r"\\.|`", re.DOTALL),
    "}": re.compile(r"\\.|\}|\$[({]", re.DOTALL),
    ")": re.compile(rf"""\\.|'[^']*'|(?<=\s)#[^\n]*|{_HEREDOC}|["`()]""", re.DOTALL),
}
_CLOSING = {'"': '"', "`": "`", "$(": ")", "(": ")", "${": "}"}
_ESCAPE = re.compile(r'\\([\\"$`])|\\\n')
_ESCAPED_DOLLAR = "\1"

ReadFile = Callable[[str], str]


def unwrapped(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """A command without the `sudo`, `env` or `timeout` before it, and the variables that those set."""
    variables: dict[str, str] = {}
    valued, operands, position = "", 0, 0
    while position < len(words):
        word = words[position]
        if assignment := ASSIGNMENT.fullmatch(word):
            variables[assignment[1]] = assignment[3]
        elif position and word.startswith("-"):
            position += word in valued.split()
        elif operands:
            operands -= 1
        elif posixpath.basename(word) in _WRAPPERS:
            valued, operands = _WRAPPERS[posixpath.basename(word)]
        else:
            break
        position += 1
    return list(words[position:]), variables


def inline_script(words: Sequence[str]) -> str | None:
    """The text that `sh -c` or `eval` runs."""
    program = posixpath.basename(words[0]) if words else ""
    if program == "eval":
        return " ".join(words[1:])
    for position, word in enumerate(words[:-1]) if program in (*SHELLS, "su") else ():
        if re.fullmatch(r"-[a-z]{0,5}c[a-z]{0,5}", word):
            return next((text for text in words[position + 1 :] if text != "--"), "")
    return None


class Word(NamedTuple):
    """A word and the line on which it starts."""

    text: str
    line: int
    why_unknown: str = ""  # of a part of it, where there is more to say than that a variable has no value


def _after_heredoc(text: str, position: int, name: str) -> int:
    closing = re.compile(rf"^[ \t]*{re.escape(name)}$", re.MULTILINE).search(text, position)
    return closing.end() if closing else len(text)


def _after_construct(text: str, opening: re.Match[str]) -> int:
    """The end of a quotation or substitution, with all that is nested in it."""
    expected, position = [_CLOSING[opening[0]]], opening.end()
    while expected:
        found = _INSIDE[expected[-1]].search(text, position)
        if found is None:
            return len(text)
        position = found.end()
        if found[0] == expected[-1]:
            expected.pop()
        elif found[0] in _CLOSING:
            expected.append(_CLOSING[found[0]])
        elif found.lastgroup == "heredoc" and expected[-2:] != [")", ")"]:  # in $(( )) it is a shift
            position = _after_heredoc(text, position, found["heredoc"])
    return position


def pieces(text: str, position: int = 0) -> Iterator[str]:
    """The quoted, substituted and plain parts of the word that starts at `position`."""
    while True:
        if opening := _OPENING.match(text, position):
            end = _after_construct(text, opening)
        elif plain := _PLAIN_PIECE.match(text, position):
            end = plain.end()
        else:
            return
        yield text[position:end]
        position = end


@lru_cache(maxsize=4096)
def _pieces_of(word: str) -> tuple[str, ...]:
    """A word in a function or a loop is expanded many times."""
    return tuple(pieces(word))


def substitutions(piece: str) -> Iterator[tuple[int, int]]:
    """The span of each outermost `$(...)` and pair of backticks."""
    position = 0
    while found := _SUBSTITUTION.search(piece, position):
        position = found.end()
        if found[0] in _CLOSING:
            position = _after_construct(piece, found)
            yield found.start(), position


def _simple_commands(text: str) -> list[tuple[str, list[str]]]:
    """Splits a short list of commands, or the items of an array, into words. Each comes with the operator before it."""
    commands: list[tuple[str, list[str]]] = [("", [])]
    position = 0
    while position < len(text):
        between = _BETWEEN_WORDS.match(text, position)
        word = between[0] if between else "".join(pieces(text, position))
        if between is None:
            commands[-1][1].append(word)
        elif between["operator"]:
            commands.append((word, []))
        position += len(word) or 1
    return [command for command in commands if command[1]]


def joined_path(directory: str, path: str) -> str:
    return path if path.startswith(("/", "\0", "$", "~")) else f"{directory}/{path}"


class Expansion:
    """Substitutes variables, and the output of the commands that only work out a path or read a version."""

    def __init__(self, variables: Mapping[str, str], read: ReadFile | None = None, depth: int = 0) -> None:
        self._variables, self._read, self._depth = variables, read, depth

    def words(self, word: str, *, split: bool = True) -> list[str]:
        """Expands a word, and removes its quotes. An unquoted variable can hold several words, or none."""
        if _PLAIN_WORD.fullmatch(word):
            return [word]
        if array := _WHOLE_ARRAY.fullmatch(word):
            word = f"${{{array[1] or array[2]}}}"
        words, was_quoted = [""], False
        variables = self._variables
        if _NAMES_ITSELF.search(word):
            variables = ChainMap(variables, _OWN_PATH)  # type: ignore[arg-type]
        for piece in _pieces_of(word):
            was_quoted |= piece[0] in "'\""
            if piece[0] in "'\\":
                words[-1] += piece[1:].removesuffix("'") if piece[0] == "'" else piece[1]
                continue
            text = piece[1:].removesuffix('"') if piece[0] == '"' else piece
            if _SUBSTITUTION.search(text):
                text = _ESCAPE.sub(
                    lambda found: (found[1] or "").replace("$", _ESCAPED_DOLLAR), self._with_outputs(text)
                )
            text = substitute(text, variables).replace(_ESCAPED_DOLLAR, "$")
            first, *others = re.split(r"\s+", text) if split and piece[0] != '"' else [text]
            words[-1] += first
            words += others
        return [word for word in words if word or was_quoted]

    def value(self, written: str) -> str:
        """Expands the value of an assignment. The items of an array each follow a space."""
        if not written.startswith("("):
            return "".join(self.words(written, split=False))
        items = [word for _, words in _simple_commands(written) for word in words]
        return "".join(f" {text}" for item in items for text in self.words(item))

    def output(self, command: str) -> str:
        if len(command) > _MAX_FOLLOWED_COMMAND_LENGTH or self._depth >= MAX_SUBSTITUTION_DEPTH:
            return GAP
        inner = Expansion(self._variables, self._read, self._depth + 1)
        directory, outputs = self._variables.get("PWD", "."), []
        for operator, written in _simple_commands(command):
            words = [text for word in written for text in inner.words(word) if not text.startswith("-")]
            if operator == "||":
                continue  # what is done on a failure
            if words[:1] == ["cd"] and words[1:]:
                directory = joined_path(directory, words[1])
            else:
                outputs.append(self._printed(words, directory))
        if len(outputs) == 1 and is_resolved(outputs[0]):
            return outputs[0]
        if "dirname" in command and _NAMES_ITSELF.search(command):
            return SCRIPT_DIRECTORY + "/.." * (command.count("/..") + command.count("dirname") - 1)
        return GAP

    def _printed(self, words: list[str], directory: str) -> str:
        match words:
            case ["pwd"]:
                return directory
            case ["git", "rev-parse"]:
                return START_DIRECTORY if directory.startswith("\0") else "."
            case ["realpath" | "readlink", path]:
                return joined_path(directory, path)
            case ["dirname", path]:
                head, name = posixpath.split(path.rstrip("/"))
                return f"{path}/.." if name in (".", "..") or name.startswith("\0") else head or "."
            case ["cat", path] if self._read and _HOLDS_A_RELEASE.search(posixpath.basename(path)):
                text = self._read(joined_path(directory, path)).strip()
                return text if _RELEASE.fullmatch(text) else GAP
        return GAP

    def _with_outputs(self, text: str) -> str:
        parts, position = [], 0
        for start, end in substitutions(text):
            parts += [text[position:start], self.output(text[start:end].removeprefix("$")[1:-1])]
            position = end
        return "".join([*parts, text[position:]])


def split_words(text: str, variables: Mapping[str, str]) -> list[str]:
    """The words of a text that no shell runs, so that `;` and `#` are ordinary characters."""
    raw_words, position = [""], 0
    while position < len(text):
        part = "".join(pieces(text, position))
        if part:
            raw_words[-1] += part
        elif text[position] in ";&|()":
            raw_words[-1] += f"\\{text[position]}"
        else:
            raw_words.append("")
        position += len(part) or 1
    expansion = Expansion(variables)
    return [word for raw in raw_words for word in expansion.words(raw, split=False)]

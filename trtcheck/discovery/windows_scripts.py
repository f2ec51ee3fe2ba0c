"""The containers that PowerShell scripts and batch files start or build. Nothing is run.

Only plain calls of docker, and plain assignments, are followed. A value that a branch, a loop or a command decides is
unknown, and so is the container of any other kind of call.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from trtcheck.discovery.file_names import extension_of
from trtcheck.discovery.project import SUGGESTS_A_SERVER, ProjectFiles
from trtcheck.discovery.scripts import Call, Script, services_of
from trtcheck.discovery.service import Service
from trtcheck.discovery.shell import MAX_VARIABLES
from trtcheck.discovery.shell_words import SCRIPT_DIRECTORY, START_DIRECTORY, Word, joined_path
from trtcheck.discovery.values import GAP
from trtcheck.discovery.variables import MAX_VALUE_LENGTH, is_resolved

_DOCKER = re.compile(r"(?i)(?:.*[\\/])?(docker|podman|nerdctl)(?:\.exe)?")
_HIDDEN_CALL = re.compile(r"(?i)\b(?:docker|podman|nerdctl)\b(?![-/\\]|\.(?!exe)\w)|^(?:iex|invoke-expression)\b")
_PRINTER = re.compile(r"(?i)echo\b|(title|throw|where|where\.exe|get-command|write-\w+)$")
_NOT_PLAIN = "only plain calls of docker are read in PowerShell and batch files"
_SPACE_AT_THE_END = "a space follows the ` or ^ that should continue the line"
_CHANGES_DIRECTORY = ("cd", "chdir", "pushd", "sl", "set-location", "push-location")

_POWERSHELL_TOKEN = re.compile(
    r"""(?P<space>(?:[^\S\n]|`\n)+|<\#.*?(?:\#>|\Z)|[\d*]?>>?(?:&\d|[ \t]*[^\s;|{}]+))
    |(?P<end>\n|;|&&|\|\|?)|(?P<open>\{)|(?P<close>\})|(?P<comment>\#[^\n]*)
    |@(?P<quote>['"])\n.*?(?:\n(?P=quote)@|\Z)|'(?:[^']|'')*'?|"(?:[^"`]|`.|"")*"?
    |\$\{[^}\n]{0,200}\}|`.|[^\s;|&{}()'"`$>=]+|.""",
    re.VERBOSE | re.DOTALL,
)
_POWERSHELL_QUOTED = re.compile(r"""'((?:[^']|'')*)'|"((?:[^"`]|`.|"")*)"|((?:[^'"`]|`.)+)""", re.DOTALL)
_POWERSHELL_VALUE = re.compile(
    r"`(?P<escaped>.)|\$\{(?P<braced>[^}]{0,200})\}|\$(?P<name>(?:\w+:)?\w+|\w)|\$\((?P<inner>(?:[^()]|\([^()]*\))*)\)",
    re.DOTALL,
)
_POWERSHELL_HERE = re.compile(r"(?i)\(*(?:\$pwd|pwd|get-location)\)?(?:\.path)?\)*")
_POWERSHELL_SETS = re.compile(
    r"(?i)\$\{?(?:(?:script|global|local):)?((?:env:)?\w+)\}?\s*(?:[-+*?]{0,2}=|\+\+|in\b)"
    r"|-variable +(?:-name +)?['\"]?(\w+)"
)

_BATCH_TOKEN = re.compile(
    r"""(?P<space>(?:[^\S\n]|\^\n)+|\d?>>?(?:&\d|[ \t]*(?:"[^"\n]*"|[^\s&|)]+)))|(?P<end>\n|&&?|\|\|?)
    |(?P<open>\()|(?P<close>\))|"[^"\n]*"?|\^.|[^\s&|()"^>]+|.""",
    re.VERBOSE,
)
_BATCH_COMMENT = re.compile(r"(?im)^[ \t@]*(?:rem\b|::).*|&[ \t]*(?:rem\b|::)[^\"\n]{0,200}$")
_BATCH_VALUE = re.compile(r"(?i)%%|%(?P<own>~dp0)|%~?[a-z]{0,9}(?<=[%~dpnxfs])[\d*]|%([^%\s]+)%|!(\w+)!")
_BATCH_SETS = re.compile(r'(?i)\bset +(?:/[ap] +)?"?(\w+)[-+*]?=')


class _Statement(NamedTuple):
    """The words of a command as they are written."""

    words: list[Word]
    is_certain: bool  # not in a block, nor after && or ||


def _statements(text: str, tokens: re.Pattern[str]) -> Iterator[_Statement]:
    """PowerShell's round brackets, with all that they hold, stay within one word."""
    words: list[tuple[list[str], int]] = []
    line, blocks, brackets, is_joined, is_chained, position = 1, 0, 0, False, False, 0
    while token := tokens.match(text, position):
        kind, part, position = token.lastgroup, token[0], token.end()
        if kind == "comment" and is_joined and not brackets:
            kind, part, position = None, "#", token.start() + 1
        if kind in ("space", "comment") or (brackets and kind == "end"):
            is_joined = bool(brackets)
            if brackets:
                words[-1][0].append(" ")
        elif kind in ("end", "open", "close") and not brackets:
            if words:
                yield _Statement([Word("".join(parts), at) for parts, at in words], not (blocks or is_chained))
            blocks = max(0, blocks + (kind == "open") - (kind == "close"))
            words, is_joined, is_chained = [], False, part in ("&&", "||")
        else:
            brackets = max(0, brackets + (part == "(") - (part == ")"))
            if not is_joined:
                words.append(([], line))
            words[-1][0].append(part)
            is_joined = True
        line += part.count("\n")
    if words:
        yield _Statement([Word("".join(parts), at) for parts, at in words], not (blocks or is_chained))


class _PowerShell:
    """The syntax of a .ps1 file."""

    tokens, sets = _POWERSHELL_TOKEN, _POWERSHELL_SETS
    jumps = re.compile(r"(?i)\b(function|filter|for|foreach|while|do)\b|[=%]\s*\{")
    includes = re.compile(r"(?i)\. |import-module ")

    def cleaned(self, text: str) -> str:
        return text

    def assignment(self, written: str, variables: Mapping[str, str]) -> tuple[str, str] | None:
        found = re.fullmatch(r"(?is)(?:\[\w+\] ?)?\$(?:script:|global:)?((?:env:)?\w+) ?= ?(.*)", written)
        if not found:
            return None
        value = found[2]
        is_plain = re.fullmatch(r"""'[^']*'|"[^"]*"|\$[\w:]+|\$\{[\w:]+\}|\d+""", value)
        if _POWERSHELL_HERE.fullmatch(value.removeprefix("$(")):
            return found[1], variables["pwd"]
        return found[1], "".join(self.expanded(value, variables)) if is_plain else GAP

    def expanded(self, word: str, variables: Mapping[str, str]) -> list[str]:
        def value(found: re.Match[str]) -> str:
            if found["escaped"]:
                return found["escaped"]
            if found["inner"] is not None and _POWERSHELL_HERE.fullmatch(found["inner"]):
                return variables["pwd"]
            name = found["braced"] or found["name"] or (found["inner"] or "").partition("$")[2]
            if not re.fullmatch(r"[\w:]+", name) or (found["inner"] or "$")[0] != "$":
                return GAP
            name = re.sub("(?i)^(script|global|local):", "", name)
            return variables.get(name.lower(), f"${{{name.rpartition(':')[2]}}}")

        if word.startswith(("(", "@")) or re.match(r"\$\w+[.\[]", word):  # an expression
            return [variables["pwd"] if _POWERSHELL_HERE.fullmatch(word) else GAP]
        pieces = _POWERSHELL_QUOTED.findall(word)
        texts = (a.replace("''", "'") + _POWERSHELL_VALUE.sub(value, b.replace('""', '"') + c) for a, b, c in pieces)
        return ["".join(texts)]


class _Batch:
    """The syntax of a .bat or .cmd file."""

    tokens, sets = _BATCH_TOKEN, _BATCH_SETS
    jumps = re.compile(r"(?i)\b(goto|call|for|endlocal)\b|\(")  # a block is expanded before any of it runs
    includes = re.compile(r"(?i)@?call (?!:|docker|podman)")

    def cleaned(self, text: str) -> str:
        return _BATCH_COMMENT.sub("", text)

    def assignment(self, written: str, variables: Mapping[str, str]) -> tuple[str, str] | None:
        found = re.fullmatch(r'(?i)@?set (?:"(\w+)=(.*)"|(\w+)=(.*))', written)
        return found and (found[1] or found[3], self._substituted(found[2] or found[4] or "", variables))

    def _substituted(self, text: str, variables: Mapping[str, str]) -> str:
        def value(found: re.Match[str]) -> str:
            if found["own"]:
                return f"{SCRIPT_DIRECTORY}/"
            name = found[2] or found[3] or ""
            if name.isidentifier():
                return variables.get("pwd" if name.lower() == "cd" else name.lower(), f"${{{name}}}")
            return "${@}" if found[0] == "%*" else GAP

        return _BATCH_VALUE.sub(value, text)

    def expanded(self, word: str, variables: Mapping[str, str]) -> list[str]:
        """A variable outside quotes may hold several words."""
        text = self._substituted(word, variables)
        text = re.sub(r'("[^"]*"?)|\^(.)', lambda found: found[1] or found[2], text)
        words = re.findall(r'(?:\\"|"(?:\\"|[^"])*"?|[^\s"])+', text)
        return [re.sub(r'\\(")|"', r"\1", each) for each in words]


_SYNTAXES: dict[str, _PowerShell | _Batch] = {"ps1": _PowerShell(), "bat": _Batch(), "cmd": _Batch()}


def _posix(path: str) -> str:
    """A drive becomes a directory, as it does for Docker, so that its colon does not end a mount's source."""
    return re.sub(r"(^|=)([A-Za-z]):(?=/)", r"\1/\2", path.replace("\\", "/"), count=1)


def _with_posix_paths(call: Call) -> Call:
    options = (
        each._replace(value=_posix(each.value)) if each.name in ("volume", "mount", "file") else each
        for each in call.options
    )
    others = (each._replace(text=_posix(each.text)) if call.verb == "build" else each for each in call.others)
    return call._replace(options=tuple(options), others=tuple(others))


def _calls(script: Script, text: str, syntax: _PowerShell | _Batch) -> Iterator[Call]:
    text = syntax.cleaned(text.replace("\r\n", "\n"))
    statements = [(each, " ".join(word.text for word in each.words)) for each in _statements(text, syntax.tokens)]
    code = "\n".join(written for _, written in statements)
    settings = Counter(found[found.lastindex or 0].lower() for found in syntax.sets.finditer(code))
    has_jumps = bool(syntax.jumps.search(code)) or not all(each.is_certain for each, _ in statements)
    variables = {"pwd": START_DIRECTORY, "psscriptroot": SCRIPT_DIRECTORY}
    environment: dict[str, str] = {}
    directories: list[str] = []
    for statement, written in statements:
        line = statement.words[0].line
        if len(written) > MAX_VALUE_LENGTH or len(variables) > MAX_VARIABLES:
            script.unread = script.unread or (line, "a command is too long, or there are too many variables")
            continue
        if re.search(r"(?<![`^])[`^][ \t]$", statement.words[-1].text):
            script.unread = script.unread or (statement.words[-1].line, _SPACE_AT_THE_END)
        if syntax.includes.match(written):  # another script may set anything
            variables, environment = {name: variables[name] for name in ("pwd", "psscriptroot")}, {}
        for found in syntax.sets.finditer(written):
            name = found[found.lastindex or 0]
            assigned = syntax.assignment(written, variables)
            is_plain = assigned and assigned[0] == name and statement.is_certain
            value = assigned[1] if assigned and is_plain and (settings[name.lower()] < 2 or not has_jumps) else GAP
            variables[name.lower()] = value = GAP if len(value) > MAX_VALUE_LENGTH else value
            if isinstance(syntax, _Batch) or ":" in name:
                environment[name.rpartition(":")[2]] = value
        words = [
            Word(each if len(each) <= MAX_VALUE_LENGTH else GAP, word.line)
            for word in statement.words
            if word.text not in ("&", "--%")
            for each in syntax.expanded(word.text, variables)
        ]
        program = words[0].text.lstrip("@").lower() if words else "echo"
        if program in _CHANGES_DIRECTORY:
            operands = [word.text for word in words[1:] if word.text.lower() != "/d" and word.text[:1] != "-"]
            directories.append(variables["pwd"])
            moved = joined_path(variables["pwd"], _posix(operands[0])) if operands else variables["pwd"]
            variables["pwd"] = moved if len(moved) <= MAX_VALUE_LENGTH else GAP
        elif program in ("popd", "pop-location") and directories:
            variables["pwd"] = directories.pop()
        elif not _PRINTER.match(program):
            yield from _call_of(script, words, written, {**environment, "PWD": variables["pwd"]})


def _call_of(script: Script, words: list[Word], written: str, environment: Mapping[str, str]) -> Iterator[Call]:
    """`call`, `start`, a condition or an assignment may stand before docker."""
    programs = ((n, _DOCKER.fullmatch(word.text.lstrip("@"))) for n, word in enumerate(words))
    start, program = next(((n, found[1].lower()) for n, found in programs if found), (0, ""))
    if any(_PRINTER.match(word.text) for word in words[:start]):
        return
    command = [words[start]._replace(text=program or words[start].text), *words[start + 1 :]]
    call = script.call_in(command, environment)
    if call and (call.others or call.verb == "build"):
        if call.verb in ("run", "create") and any(
            word.text == GAP for word in command[: command.index(call.others[0])]
        ):
            script.unread = script.unread or (call.line, "an expression gives some of docker's options")
        yield _with_posix_paths(call)
    elif program:
        verb = command[1].text if command[1:] else ""
        if call or start or not is_resolved(verb):
            is_other_verb = verb.isalpha() and verb not in ("run", "create")
            script.unread = script.unread or (None if is_other_verb else (words[0].line, _NOT_PLAIN))
    elif _HIDDEN_CALL.search(written) and re.search(r"(?i)\b(run|create|iex|invoke-expression)\b", written):
        script.unread = script.unread or (words[0].line, _NOT_PLAIN)


def handles(path: str, text: str) -> bool:
    if extension_of(path) not in _SYNTAXES:
        return False
    return bool(re.search("docker|podman|nerdctl", text.lower()) or SUGGESTS_A_SERVER.search(text))


def read(path: str, text: str, project: ProjectFiles) -> Iterator[Service]:
    script = Script(path, project)
    return services_of(script, _calls(script, text, _SYNTAXES[extension_of(path)]), text)

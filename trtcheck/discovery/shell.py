"""The commands of shell text in the order that they would run, with their variables substituted. Nothing is run.

Every branch is read. A variable that the arms leave with different values is then one of several, and a command that
uses it is reported once for each.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from trtcheck.discovery.shell_words import ASSIGNMENT, Expansion, ReadFile, Word, joined_path, pieces, substitutions
from trtcheck.discovery.values import GAP, Branch, Texts, Unknown, Value, candidates, decide, each_way, one_of
from trtcheck.discovery.variables import is_resolved

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_REPEATED_STATEMENTS = 20_000  # by loops and functions
MAX_NESTING = 60
MAX_VARIABLES = 2000

POSITIONAL = ("@", *"123456789")

# The grammar stumbles over many forms of these, and their text is taken from the script anyway.
_PLAIN_EXPANSION = re.compile(rb"""(?<!\\)\$\{(?:[^{}()`"'\\\n]|\$\{\w+\})+\}""")
_FROM_ARGUMENTS = re.compile(r"\$\{([1-9@*]|OPTARG)\}")
_DEFAULT = re.compile(r"\$\{(\w+):?=(?:[^{}]|\$\{[\w.]+\}){0,200}\}")
_ENV_FILE = re.compile(r"\$\(.*?(?<![\w./-])([\w./-]{0,100}\.env[\w.-]{0,100})")
_EMPTINESS = re.compile(r"""(! )?(?:-([zn]) )?"?\$\{?(\w+)(?::?-)?\}?"?(?: (==?|!=) (?:""|''))?""")
_EXISTENCE = re.compile(r"(! )?-[efrs] (\S+)")
_NAME = re.compile(r"[A-Za-z_]\w*")
_SUCCEEDS = {"true", ":", "echo", "printf", "mkdir", "set", "source", "."}
_READERS = {"read", "mapfile", "readarray", "getopts", "let"}
_BLOCKS = ("compound_statement", "function_definition", "if_statement", "else_clause", "case_statement", "case_item")
_CHOICES = ("if_statement", "case_statement", "while_statement", "for_statement", "list")
_ON_ARGUMENTS = re.compile(rb"[^\n;&|]*(\$\{?[1-9@*#]|getopts)|for \w+\s*(;|do)")
_PLAIN = rb"""(?:[^\n;&|<>`$=]|\$(?!\()|>&2|={2,}(?!=))*"""
_ONLY_PRINTS = re.compile(rb"\{(?:\s*(?:echo %s|if \[%s; then|fi)\n)*\s*\}" % (_PLAIN, _PLAIN))
_SUBSTITUTIONS = ("command_substitution", "process_substitution")

State = Mapping[str, Value]  # never changed in place. "NAME()" is a function, and "export NAME" a mark


class ShellCommand(NamedTuple):
    """One command, for one choice of the branches that decide its words."""

    words: list[Word]
    variables: Mapping[str, str]
    is_one_of: bool = False  # there are other choices


class _Outcome(NamedTuple):
    """The variables if a statement succeeds, and if it fails. None where it cannot end so."""

    succeeded: State | None
    failed: State | None


class _Script(NamedTuple):
    """A parsed script."""

    source: bytes
    first_line: int
    is_called: bool = False  # from another file, whose line then stands for all of its lines


_Steps = Generator[ShellCommand, None, _Outcome]


def _parse(source: bytes) -> Node:
    import tree_sitter_bash  # many projects have no script
    from tree_sitter import Language, Parser

    plain = _PLAIN_EXPANSION.sub(lambda found: b"${%s}" % (b"a" * (len(found[0]) - 3)), source)
    return Parser(Language(tree_sitter_bash.language())).parse(plain.replace(b"\0", b"_") + b"\n").root_node


def _first_error(node: Node) -> Node:
    """The innermost statement that holds the first fault."""
    while child := next((each for each in node.children if each.has_error and not each.is_missing), None):
        node = child
        if node.type not in _BLOCKS:
            break
    return node


class Shell:
    """Reads scripts as one shell would run them, so that a later one sees what an earlier one has set."""

    def __init__(self, variables: State, read: ReadFile | None = None) -> None:
        self.state: State = dict(variables)
        self.unread: tuple[int, str] | None = None  # the first line that was not understood, and why
        self._read = read
        self._inherited, self._exports_all = set(variables), False
        self._text = _Script(b"", 1)
        self._bodies: list[tuple[Node, _Script]] = []
        self._uncalled: dict[int, int] = {}  # by where its body lies, a function's number
        self._calls: list[int] = []
        self._locals: list[State] = []  # for each open call, the values to put back
        self._jumps: dict[str, list[State]] = {}  # the states in which `return`, `break` and `continue` were met
        self._directories: list[Value] = []
        self._reads_arguments = False  # within a branch that the script's arguments decide
        self._depth = self._repeats = self._repeated = 0

    def child(self) -> Shell:
        """The shell that `sh -c` starts."""

        def exported(name: str, variables: Texts) -> Value:
            return variables.value(name) if name in self._inherited or f"export {name}" in variables else None

        names = (name for name in self.state if name in self._inherited or f"export {name}" in self.state)
        return Shell({name: decide(name, self.state, partial(exported, name)) for name in names}, self._read)

    def assign(self, name: str, value: Value) -> None:
        if name in self.state or len(self.state) < MAX_VARIABLES:
            self.state = {**self.state, name: value}
        else:
            self.unread = self.unread or (self._text.first_line, f"it has more than {MAX_VARIABLES:,} variables")
        if self._exports_all and name.isidentifier():
            self.assign(f"export {name}", "1")

    def set_arguments(self, arguments: Sequence[str]) -> None:
        known = list(takewhile(lambda word: word not in ("${@}", "${*}"), arguments))
        absent = "" if len(known) == len(arguments) else None
        values = [
            " ".join(arguments),
            *(word if is_resolved(word) else Unknown(word, "") for word in known),
            *[absent] * len(POSITIONAL),
        ]
        self.state = {**self.state, **dict(zip(POSITIONAL, values, strict=False))}

    def run(self, script: str, line: int = 1, *, calls_all: bool = True) -> Iterator[ShellCommand]:
        """Yields the commands of a script.

        With `calls_all`, the functions that nothing calls are read too, since a caller may choose one by name.
        """
        text = _Script(script.encode(errors="replace"), line)
        root, outer, defined = _parse(text.source), self._text, len(self._bodies)
        self._text = text
        if root.has_error:
            self._give_up(_first_error(root), "it is not understood, or a quote, bracket or heredoc is not closed")
        self._settle(root, *(yield from self._catching("return", self._block(root.children))))
        for start, number in list(self._uncalled.items()):
            if number >= defined and calls_all and start in self._uncalled:
                before = self.state
                yield from self._call(number, ["${@}"], root)
                self.state = before
            if number >= defined:
                self._uncalled.pop(start, None)
        self._text = outer

    # Statements

    def _visit(self, node: Node, more: Sequence[Node] = ()) -> _Steps:
        """Reads one statement. `more` are words that follow a redirection."""
        self._repeated += bool(self._repeats)
        if self._depth >= MAX_NESTING:
            self._give_up(node, f"it is nested more than {MAX_NESTING} levels deep")
            return _Outcome(self.state, self.state)
        outer, self._depth = self._reads_arguments, self._depth + 1
        if node.type in _CHOICES and not outer:
            self._reads_arguments = bool(_ON_ARGUMENTS.match(self._text.source, node.start_byte, node.start_byte + 200))
        outcome = yield from self._steps(node, more)
        self._reads_arguments, self._depth = outer, self._depth - 1
        return outcome

    def _steps(self, node: Node, more: Sequence[Node]) -> _Steps:
        if node.type in ("command", "variable_assignment", "variable_assignments"):
            return self._command(node, more)
        if node.type == "list":
            return self._list(node, more)
        if node.type in ("subshell", "pipeline", *_SUBSTITUTIONS):
            return self._subshell(node, more)
        if node.type in ("compound_statement", "do_group") and node.children[0].type != "((":
            return self._block(node.children)
        return {
            "redirected_statement": self._redirected,
            "negated_command": self._negated,
            "if_statement": self._if,
            "case_statement": self._case,
            "for_statement": self._for,
            "while_statement": self._while,
            "c_style_for_statement": self._while,
            "function_definition": self._define,
            "declaration_command": self._declare,
            "unset_command": self._declare,
            "test_command": self._test,
            "ERROR": self._not_understood,
        }.get(node.type, self._expression)(node)

    def _block(self, nodes: Iterable[Node]) -> _Steps:
        outcome, has_left = _Outcome(self.state, None), False
        statements = list(nodes)
        for node, following in zip(statements, [*statements[1:], None], strict=False):
            if node.is_named and node.type != "comment":
                has_left |= not self._settle(node, *outcome)
                before = self.state
                outcome = yield from self._visit(node)
                if following and following.type == "&":
                    outcome = _Outcome(before, None)
        return _Outcome(None, None) if has_left else outcome

    def _list(self, node: Node, more: Sequence[Node]) -> _Steps:
        parts = []
        while node.type == "list":  # a long chain is a deep tree
            left, *_, right = children = [child for child in node.children if child.type != "comment"]
            parts.append((children[1].type, right))
            node = left
        succeeded, failed = yield from self._visit(node)
        for number, (operator, part) in reversed(list(enumerate(parts))):
            goes_on, stops = (succeeded, failed) if operator == "&&" else (failed, succeeded)
            outcome = yield from self._arm(goes_on, self._visit(part, () if number else more))
            succeeded = self._merged(part, outcome.succeeded, None if operator == "&&" else stops)
            failed = self._merged(part, outcome.failed, stops if operator == "&&" else None)
        return _Outcome(succeeded, failed)

    def _arm(self, state: State | None, steps: _Steps) -> _Steps:
        """An arm that cannot be reached is read for its commands, since the caller's variables may lead there."""
        jumps = self._jumps
        if state is None:
            self._jumps = {}
        self.state = self.state if state is None else state
        outcome = yield from steps
        self._jumps = jumps
        return _Outcome(None, None) if state is None else outcome

    def _subshell(self, node: Node, more: Sequence[Node] = ()) -> _Steps:
        before, jumps, self._jumps = self.state, self._jumps, {}
        if node.type == "pipeline":
            for part in node.named_children:
                self.state = before
                yield from self._visit(part, more if part.end_byte == node.end_byte else ())
        else:
            yield from self._block(node.children)
        self.state, self._jumps = before, jumps
        return _Outcome(before, before)

    def _redirected(self, node: Node) -> _Steps:
        body, redirections = node.child_by_field_name("body"), node.children_by_field_name("redirect")
        more = [word for each in redirections for word in each.children_by_field_name("destination")[1:]]
        more += (word for each in redirections for word in each.children_by_field_name("argument"))
        outcome = (yield from self._visit(body, more)) if body else _Outcome(self.state, self.state)
        for redirection in redirections:  # the rest of a heredoc's line lies inside it
            for part in redirection.named_children:
                if part.type == "pipeline" or part == redirection.child_by_field_name("right"):
                    self._settle(part, *outcome)
                    before = self.state
                    after = self._merged(part, before, *(yield from self._visit(part)))
                    outcome = _Outcome(after, after)
        return outcome

    def _negated(self, node: Node) -> _Steps:
        succeeded, failed = yield from self._block(node.children)
        return _Outcome(failed, succeeded)

    def _if(self, node: Node) -> _Steps:
        is_clause = ("elif_clause", "else_clause").__contains__
        clauses = [node, *(child for child in node.children if is_clause(child.type))]
        ends: list[State | None] = []
        rest: State | None = self.state
        for clause in clauses:
            parts = [child for child in clause.children if not is_clause(child.type)]
            then = next((number for number, part in enumerate(parts) if part.type == "then"), 0)
            taken, rest = yield from self._arm(rest, self._block(parts[:then]))
            ends.append(self._merged(clause, *(yield from self._arm(taken, self._block(parts[then:])))))
        after = self._merged(node, *ends, rest)
        return _Outcome(after, after)

    def _case(self, node: Node) -> _Steps:
        yield from self._substitutions(node.children_by_field_name("value"))
        before, ends, falling, has_default = self.state, [], None, False
        for item in (child for child in node.children if child.type == "case_item"):
            patterns = item.children_by_field_name("value")
            has_default |= any(self._source(pattern) == "*" for pattern in patterns)
            body = self._block(child for child in item.children if child not in patterns)
            ends.append(self._merged(item, *(yield from self._arm(self._merged(item, before, falling), body))))
            falling = ends[-1] if item.children[-1].type in (";&", ";;&") else None
        after = self._merged(node, *ends, None if has_default else before)
        return _Outcome(after, after)

    def _for(self, node: Node) -> _Steps:
        name, listed = self._source(node.children[1]), node.children_by_field_name("value")
        yield from self._substitutions(listed)
        ways = each_way(self.state, partial(self._expanded, self._words(listed)))
        values = [word.text for word in ways[0][0]]
        is_known = all(is_resolved(value) and not re.search(r"[*?{\[]", value) for value in values)
        if len(ways) > 1 or not (values and is_known) or node.children[0].type == "select":
            before = self.state
            self.assign(name, Unknown(f"${{{name}}}", f"the loop at line {self._line(node)} sets {name}"))
            after = self._merged(node, before, *(yield from self._while(node)))
            return _Outcome(after, after)
        return (yield from self._catching("break", self._rounds(node, name, values)))

    def _rounds(self, loop: Node, name: str, values: list[str]) -> _Steps:
        outcome = _Outcome(self.state, None)
        for value in values:
            if not self._settle(loop, *outcome):
                break
            self.assign(name, value)
            outcome = yield from self._repeat(loop, self._catching("continue", self._body(loop)))
        return outcome

    def _while(self, node: Node) -> _Steps:
        """Reads the body twice. A variable that the second time still changes could end up as anything."""
        self._forget(node, self._arithmetic_names(node.children[:-1]) if node.type.startswith("c_") else ())
        ends: list[State | None] = []
        for _ in range(2):
            start = self.state
            tested = yield from self._block(node.children_by_field_name("condition"))
            enters, leaves = tested[::-1] if node.children[0].type == "until" else tested
            if node.type != "while_statement":
                enters = leaves = self._merged(node, *tested)
            outer, self._jumps = self._jumps, {**self._jumps, "break": []}
            round_ = self._repeat(node, self._catching("continue", self._body(node)))
            again = self._merged(node, *(yield from self._arm(enters, round_)))
            ends += [leaves, *self._jumps["break"]]
            self._jumps = outer
            if again is None or again == start:
                changing = []
                break
            changing = [name for name in again if not {*candidates(again[name])} <= {*candidates(start.get(name))}]
            self.state = again
        else:
            ends.append(self.state)
        if not self._settle(node, *ends):
            return _Outcome(None, None)
        self._forget(node, changing)
        return _Outcome(self.state, self.state)

    def _body(self, node: Node) -> _Steps:
        return self._block(node.children_by_field_name("body"))

    def _repeat(self, node: Node, steps: _Steps) -> _Steps:
        if self._repeated > MAX_REPEATED_STATEMENTS:
            self._give_up(node, f"its loops and functions repeat more than {MAX_REPEATED_STATEMENTS:,} statements")
            return _Outcome(self.state, self.state)
        self._repeats += 1
        outcome = yield from steps
        self._repeats -= 1
        return outcome

    def _catching(self, jump: str, steps: _Steps) -> _Steps:
        """Joins the states in which the steps end with those in which they jump out."""
        outer = self._jumps
        jumped: list[State] = []
        self._jumps = {**outer, jump: jumped}
        outcome = yield from steps
        self._jumps = outer
        after = self._merged(None, *outcome, *jumped) if jumped else None
        return _Outcome(after, after) if jumped else outcome

    def _define(self, node: Node) -> _Steps:
        yield from ()
        self._uncalled.setdefault(id(self._text.source) + node.start_byte, len(self._bodies))
        self.assign(f"{self._source(node.named_children[0])}()", str(len(self._bodies)))
        self._bodies.append((node, self._text))
        return _Outcome(self.state, None)

    def _call(self, number: int, arguments: list[str], caller: Node) -> _Steps:
        definition, text = self._bodies[number]
        if number in self._calls:  # the outer call has read its commands
            return _Outcome(self.state, self.state)
        self._uncalled.pop(id(text.source) + definition.start_byte, None)
        if self._only_prints(number):
            return _Outcome(self.state, None)
        outer = self._text
        if text.source is not outer.source:
            self._text = text._replace(first_line=self._line(caller), is_called=True)
        self._calls.append(number)
        self._locals.append({name: self.state.get(name) for name in POSITIONAL})
        self.set_arguments(arguments)
        outcome = yield from self._repeat(caller, self._catching("return", self._body(definition)))
        self._calls.pop()
        self._text, restored = outer, self._locals.pop()
        return _Outcome(*(None if state is None else {**state, **restored} for state in outcome))

    def _declare(self, node: Node) -> _Steps:
        yield from self._substitutions(node.children)
        keyword, *words = self._words(node.children)
        options = "".join(word.text for word in words if word.text.startswith("-"))
        is_local = keyword.text in ("local", "declare", "typeset") and self._locals and "g" not in options
        for word in words:
            name = re.split(r"\+?=", word.text)[0]
            if is_local and name not in self._locals[-1]:
                self._locals[-1] = {**self._locals[-1], name: self.state.get(name)}
                self.assign(name, self.state.get(name) if "=" in word.text else None)
            if keyword.text == "export" or "x" in options:
                self.assign(f"export {name}", "1")
            if keyword.text == "unset" and _NAME.fullmatch(name):
                self.assign(f"{name}()" if "f" in options else name, None)
                self.assign(f"export {name}", None)
            elif ASSIGNMENT.fullmatch(word.text):
                self._assignment(word)
                self._forget(node, [name] if re.search("[nilu]", options) else ())  # these change what it means
            elif env_file := _ENV_FILE.match(word.text):  # export $(xargs < .env)
                yield ShellCommand([Word("source", word.line), Word(env_file[1], word.line)], Texts(self.state, {}))
        return _Outcome(self.state, None)

    def _test(self, node: Node) -> _Steps:
        """Decides whether a variable is empty or a file of the project exists, and nothing else."""
        yield from self._substitutions(node.children)
        text = " ".join(self._source(node).removeprefix("test").strip("[] \t").split())
        state = self.state
        if (found := _EXISTENCE.fullmatch(text)) and self._read:
            ways = each_way(state, partial(self._expanded, [Word(found[2], 1)]))
            if all(len(words) == 1 and self._read(self._located(words[0].text)) for words, _ in ways):
                return _Outcome(None, state) if found[1] else _Outcome(state, None)
        found = _EMPTINESS.fullmatch(text)
        if found is None:
            return _Outcome(state, state)
        name, value = found[3], state.get(found[3])
        empty: State | None = state
        filled: State | None = state
        if value is None or (isinstance(value, Unknown) and not value.reason):  # only the caller can fill it
            filled = {**state, name: Unknown(value.text if value else f"${{{name}}}", "", is_argument=True)}
        elif isinstance(value, str):
            empty, filled = (None, state) if value else (state, None)
        is_true_if_empty = (found[2] == "z" or found[4] in ("=", "==")) != bool(found[1])
        return _Outcome(empty, filled) if is_true_if_empty else _Outcome(filled, empty)

    def _expression(self, node: Node) -> _Steps:
        yield from self._substitutions([node])
        if node.type == "compound_statement":
            self._forget(node, self._arithmetic_names([node]))
        return _Outcome(self.state, self.state)

    def _not_understood(self, node: Node) -> _Steps:
        """Reads what the grammar could not parse. Any of its parts may run, or not."""
        for child in node.named_children:
            before = self.state
            self._settle(
                child, before, *(yield from self._block(child.children if child.type == "case_item" else [child]))
            )
        return _Outcome(self.state, self.state)

    # Commands

    def _command(self, node: Node, more: Sequence[Node]) -> _Steps:
        parts = [node] if node.type == "variable_assignment" else [*node.named_children, *more]
        yield from self._substitutions(parts)
        words = self._words(part for part in parts if not part.type.endswith("_redirect"))
        assignments = list(takewhile(lambda word: re.match(r"[A-Za-z_]\w*(\[.*\])?\+?=", word.text), words))
        words = words[len(assignments) :]
        for part in parts if b"=" in self._bytes(node) else ():
            for name, expansion in _defaults(self._source(part)):
                self._assignment(Word(f'{name}="{expansion}"', self._line(node)))
        if not words:
            for word in assignments:
                self._assignment(word)
            return _Outcome(self.state, self.state if "$(" in self._source(node) or "`" in self._source(node) else None)
        if words[0].text == "test":
            return (yield from self._test(node))
        function = self.state.get(f"{words[0].text}()")
        if self._only_prints(int(function)) if isinstance(function, str) else words[0].text == "echo" and not function:
            words = words[:1]  # most commands of a large script are these, and their words decide nothing
        before = self.state
        ways = each_way(before, partial(self._invocation, words))
        outcomes = []
        for (expanded, *_), choices in ways:
            self.state = before
            for word in assignments:
                self._assignment(word)
            # The linker's variables stay, because the command may start the server in a way that is not followed.
            own = {name: before.get(name) for word in assignments if (name := _name_of(word))[:3] != "LD_"}
            marks = {f"export {name}": before.get(f"export {name}") for name in own}
            self.state, own = {**self.state, **dict.fromkeys(marks, "1")} if own else self.state, own | marks
            command = ShellCommand(list(expanded), Texts(self.state, choices), len(ways) > 1)
            outcome = (yield from self._execute(command, node)) if expanded else _Outcome(before, None)
            outcomes.append([{**state, **own} if state is not None and own else state for state in outcome])
        return _Outcome(*(self._merged(node, *states) for states in zip(*outcomes, strict=True)))

    def _only_prints(self, function: int) -> bool:
        definition, text = self._bodies[function]
        return bool(_ONLY_PRINTS.fullmatch(text.source, definition.children[-1].start_byte, definition.end_byte))

    def _invocation(self, words: list[Word], variables: Texts) -> tuple[tuple[Word, ...], str | None]:
        return self._expanded(words, variables), variables.get("PWD")

    def _execute(self, command: ShellCommand, node: Node) -> _Steps:
        program, *arguments = (word.text for word in command.words)
        before, outcomes = self.state, []
        for number in candidates(before.get(f"{program}()")):
            self.state = before
            if isinstance(number, str) and int(number) not in self._calls:
                outcomes.append((yield from self._call(int(number), arguments, node)))
            elif program in ("return", "break", "continue", "exit"):
                self._jumps.get(program, []).append(before)
                outcomes.append(_Outcome(None, None))
            else:
                self._builtin(program, arguments, node)
                yield command
                is_sure = program in _SUCCEEDS or program == "false"
                outcomes.append(
                    _Outcome(
                        None if program == "false" else self.state,
                        None if is_sure and program != "false" else self.state,
                    )
                )
        return _Outcome(*(self._merged(node, *states) for states in zip(*outcomes, strict=True)))

    def _builtin(self, program: str, arguments: list[str], node: Node) -> None:
        """Applies what a command does to the shell's own variables."""
        if program in _READERS:
            self._forget(node, (found[0] for word in arguments if (found := _NAME.match(word))))
        elif program == "printf" and arguments[:1] == ["-v"]:
            self._forget(node, arguments[1:2])
        elif program == "set" and "--" in arguments:
            self.set_arguments(arguments[arguments.index("--") + 1 :])
        elif program == "set" and (switches := [word for word in arguments if re.fullmatch(r"[-+]\w*a\w*", word)]):
            self._exports_all = switches[-1][0] == "-"
        elif program == "shift" and isinstance(passed := self.state.get("@"), str):
            count = int(arguments[0]) if arguments and arguments[0] in POSITIONAL[1:] else 1
            self.set_arguments(passed.split() if "${@}" in passed.split()[:count] else passed.split()[count:])
        elif program in ("cd", "pushd", "popd") and "PWD" in self.state:
            operands = [word for word in arguments if word == "-" or word[:1] != "-"]
            if program == "popd" or operands == ["-"]:
                self.assign("PWD", self._directories.pop() if self._directories else self.state["PWD"])
            elif operands:
                self._directories.append(self.state["PWD"])
                self.assign("PWD", decide("PWD", self.state, lambda texts: joined_path(texts["PWD"], operands[0])))

    def _substitutions(self, nodes: Iterable[Node]) -> Generator[ShellCommand, None, None]:
        """The commands in `$(...)`."""
        pending = [node for node in reversed(list(nodes)) if re.search(rb"[$<>]\(|`", self._bytes(node))]
        while pending:
            node = pending.pop()
            if node.type in _SUBSTITUTIONS:
                yield from self._visit(node)
            elif node.type == "arithmetic_expansion" and re.search(r"[^=!<>]=[^=]|\+\+|--", self._source(node)):
                self._forget(node, self._arithmetic_names([node]))
            else:
                pending += reversed(node.named_children)

    # Variables

    def _assignment(self, word: Word) -> None:
        name, (left, _, text) = _name_of(word), word.text.partition("=")

        def evaluate(variables: Texts) -> Value:
            start = variables.get(name, "") if left.endswith("+") else ""
            value = start + Expansion(variables, self._read).value(text)
            if "[" in left:
                return Unknown(GAP, f"line {word.line} sets a part of {name}")
            if is_resolved(value):
                return value
            inherited = [each for each in variables.unknowns if each.text in value]
            if inherited and inherited[0].text == value:
                return inherited[0]
            if GAP in value and not inherited:
                return Unknown(value, f"line {word.line} computes {name}")
            if inherited:
                return Unknown(value, inherited[0].reason)
            return Unknown(value, "", self._reads_arguments and bool(_FROM_ARGUMENTS.fullmatch(value)))

        self.assign(name, decide(name, self.state, evaluate))

    def _forget(self, node: Node, names: Iterable[str]) -> None:
        for name in names:
            values = [
                each.text if isinstance(each, Unknown) else each or "" for each in candidates(self.state.get(name))
            ]
            # A list of options that a loop adds to keeps those that it had.
            kept = f"{values[0].rpartition(' ')[0]} " if all(" " in value for value in values) else ""
            kept = kept if all(value.startswith(kept) for value in values) else ""
            self.assign(name, Unknown(kept + GAP, f"line {self._line(node)} computes {name}"))

    def _arithmetic_names(self, nodes: Iterable[Node]) -> list[str]:
        text = " ".join(map(self._source, nodes))
        return [a or b for a, b in re.findall(r"([A-Za-z_]\w*) *(?:[-+*/%]?=(?!=)|\+\+|--)|(?:\+\+|--)(\w+)", text)]

    def _merged(self, node: Node | None, *states: State | None) -> State | None:
        """The variables after a branch, from those at the end of each arm that goes on."""
        arms = list({id(state): state for state in states if state is not None}.values())
        if len(arms) < 2:
            return next(iter(arms), None)
        first = arms[0]
        branch = Branch(self._line(node) if node else self._text.first_line, len(arms))
        differing = {name for arm in arms[1:] for name, value in arm.items() if first.get(name) is not value}
        differing.update(name for arm in arms[1:] for name in first.keys() - arm.keys())
        return {**first, **{name: one_of(name, branch, [arm.get(name) for arm in arms]) for name in sorted(differing)}}

    def _settle(self, node: Node, *states: State | None) -> bool:
        """Goes on from these states. False if nothing goes on."""
        merged = self._merged(node, *states)
        self.state = self.state if merged is None else merged
        return merged is not None

    # Text

    def _expanded(self, words: Sequence[Word], variables: Texts) -> tuple[Word, ...]:
        expansion, result = Expansion(variables, self._read), []
        for word in words:
            variables.unknowns.clear()
            for text in expansion.words(word.text):
                reason = next((each.reason for each in variables.unknowns if not is_resolved(text)), "")
                result.append(Word(text, word.line, reason))
        return tuple(result)

    def _located(self, path: str) -> str:
        return joined_path(Texts(self.state, {}).get("PWD", "."), path)

    def _words(self, nodes: Iterable[Node]) -> list[Word]:
        """Gives the words as they are written.

        The grammar sometimes cuts a word in two, but only white space ends one.
        """
        words: list[Word] = []
        end = -1
        for node in nodes:
            if words and not self._text.source[end : node.start_byte].replace(b"\\\n", b""):
                words[-1] = words[-1]._replace(text=words[-1].text + self._source(node))
            elif node.type != "comment":
                words.append(Word(self._source(node), self._line(node)))
            end = node.end_byte
        return words

    def _bytes(self, node: Node) -> bytes:
        return self._text.source[node.start_byte : node.end_byte]

    def _source(self, node: Node) -> str:
        return self._bytes(node).decode(errors="replace")

    def _line(self, node: Node) -> int:
        return self._text.first_line + (0 if self._text.is_called else node.start_point[0])

    def _give_up(self, node: Node, why: str) -> None:
        self.unread = self.unread or (self._line(node), why)


def _defaults(word: str) -> Iterator[tuple[str, str]]:
    """Yields each `${NAME:=value}` that this shell expands in a word, with its name."""
    for piece in pieces(word) if "${" in word else ():
        for start, end in reversed(list(substitutions(piece))):
            piece = piece[:start] + GAP + piece[end:]
        yield from ((found[1], found[0]) for found in _DEFAULT.finditer(piece) if piece[0] != "'")


def _name_of(assignment: Word) -> str:
    return re.split(r"[\[+=]", assignment.text)[0]

"""What a project's files say of a value: it is known, one of several, or unknown for a reason."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

MAX_CANDIDATES = 8  # with more, a value is unknown
MAX_TRIALS = 64  # of the combinations of branches that are tried to find them
GAP = "${...}"  # how a report spells the part of a text that is not known

Result = TypeVar("Result")


class Unknown(NamedTuple):
    """A value of which at most some parts are known."""

    text: str
    reason: str
    is_argument: bool = False  # only the script's caller can give it, so it displaces no default


class Branch:
    """A place where a script goes one of several ways. All the values that it decides share it."""

    def __init__(self, line: int, arms: int) -> None:
        self.line, self.arms = line, arms


class OneOf:
    """A value for each way that a branch can go. What takes a walk of the whole tree is worked out once."""

    def __init__(self, branch: Branch, arms: Sequence["Value"]) -> None:
        self.branch, self.arms = branch, tuple(arms)
        self.size: int = sum(arm.size if isinstance(arm, OneOf) else 1 for arm in arms)
        self.candidates: list[str | Unknown | None] = list({each: None for arm in arms for each in candidates(arm)})
        self._hash = hash((branch, self.arms))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OneOf) and (self.branch, self.arms) == (other.branch, other.arms)


Value = str | Unknown | OneOf | None  # None is a variable that is not set
Choices = Mapping[Branch, Sequence[int]]  # the arms that are still possible


def candidates(value: Value) -> list[str | Unknown | None]:
    return value.candidates if isinstance(value, OneOf) else [value]


def one_of(name: str, branch: Branch, arms: Sequence[Value]) -> Value:
    """The value of a variable after a branch."""
    defaults = [arm for arm in arms if not (isinstance(arm, Unknown) and arm.is_argument)]
    if defaults and len(defaults) < len(arms) and all(arm == defaults[0] for arm in defaults):
        return defaults[0]
    if all(arm == arms[0] for arm in arms):
        return arms[0]
    value = OneOf(branch, arms)
    distinct = candidates(value)
    if len(distinct) > MAX_CANDIDATES:
        return undecided(name, value)
    # A large tree is slow to search. Without it, only the link to other variables is lost.
    if value.size > MAX_TRIALS:
        return OneOf(Branch(branch.line, len(distinct)), distinct)
    return value


def undecided(name: str, value: OneOf) -> Unknown:
    """Keeps the words with which all candidates start and end, such as the options that every branch passes."""
    words = [(each.text if isinstance(each, Unknown) else each or "").split(" ") for each in candidates(value)]
    start = _shared_start(words)
    end = _shared_start([each[len(start) :][::-1] for each in words])[::-1]
    return Unknown(" ".join([*start, GAP, *end]), f"{name} depends on the branch at line {value.branch.line}")


def _shared_start(lists: list[list[str]]) -> list[str]:
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*lists, strict=False))]


class _Fork(Exception):  # noqa: N818
    """A value was asked for that depends on a branch which has not been chosen."""

    def __init__(self, branch: Branch, groups: list[list[int]]) -> None:
        self.branch, self.groups = branch, groups


class Texts(Mapping[str, str]):
    """Variables as texts, for some choice of branches. It notes why those that were asked for are unknown."""

    def __init__(self, values: Mapping[str, Value], choices: Choices, *, forks: bool = False) -> None:
        self._values, self._choices, self._forks = values, choices, forks
        self.unknowns: list[Unknown] = []

    def __getitem__(self, name: str) -> str:
        text: str | None = self.get(name)
        if text is None:
            raise KeyError(name)
        return text

    def get(self, name: str, default: Any = None) -> Any:
        value = self.value(name)
        if isinstance(value, Unknown):
            self.unknowns.append(value)
            return value.text
        return default if value is None else value

    def value(self, name: str) -> str | Unknown | None:
        value = self._values.get(name)
        while isinstance(value, OneOf):
            groups: dict[Value, list[int]] = {}
            for arm in self._choices.get(value.branch, range(len(value.arms))):
                groups.setdefault(value.arms[arm], []).append(arm)
            if len(groups) > 1 and self._forks:
                raise _Fork(value.branch, list(groups.values()))
            value = undecided(name, value) if len(groups) > 1 else next(iter(groups))
        return value

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._values if name.isidentifier() and self.value(name) is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def each_way(values: Mapping[str, Value], evaluate: Callable[[Texts], Result]) -> list[tuple[Result, Choices]]:
    """Evaluates once for each way that the branches can go which decide the variables that it asks for.

    Returns the distinct results. Of too many, it returns one with those variables unknown.
    """
    found: dict[Result, Choices] = {}
    pending: list[Choices] = [{}]
    for _ in range(MAX_TRIALS):
        choices = pending.pop()
        try:
            result = evaluate(Texts(values, choices, forks=True))
        except _Fork as fork:
            pending += ({**choices, fork.branch: group} for group in reversed(fork.groups))
        else:
            earlier = found.setdefault(result, choices)
            found[result] = {branch: arms for branch, arms in earlier.items() if choices.get(branch) == arms}
        if len(found) > MAX_CANDIDATES:
            break
        if not pending:
            return list(found.items())
    return [(evaluate(Texts(values, {})), {})]


def decide(name: str, values: Mapping[str, Value], evaluate: Callable[[Texts], Value]) -> Value:
    """The value of an assignment, which depends on the branches that the variables in it depend on."""
    trials = 0

    def value_for(choices: Choices) -> Value:
        nonlocal trials
        trials += 1
        try:
            return evaluate(Texts(values, choices, forks=trials < MAX_TRIALS))
        except _Fork as fork:
            outcomes = [(group, value_for({**choices, fork.branch: group})) for group in fork.groups]
            by_arm = {arm: value for group, value in outcomes for arm in group}
            # An arm that an outer choice rules out is never looked at.
            return one_of(name, fork.branch, [by_arm.get(arm, outcomes[0][1]) for arm in range(fork.branch.arms)])

    return value_for({})

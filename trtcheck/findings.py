"""Rules, their findings, and the fixes that those offer. Only renderers turn them into text."""

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from trtcheck.report import Confidence, Severity, Verdict, likely_if, worst

REBUILD = ("trtcheck", "rebuild")  # how a fix that rebuilds begins


class Fix(NamedTuple):
    """What to do: a sentence, something to run or to write, and other ways out."""

    text: str = ""
    command: tuple[str, ...] = ()  # words, which a renderer quotes for the shell
    snippet: tuple[str, ...] = ()  # lines to write as they stand
    alternatives: tuple["Fix", ...] = ()
    moves_server: bool = False  # to another release
    needs: tuple[str, ...] = ()  # from a log: what must hold for it to be carried out, as advice.toml describes

    def otherwise(self, *others: "Fix | str | None") -> "Fix":
        added = (as_fix(other) for other in others if other)
        return self._replace(alternatives=(*self.alternatives, *added))

    def mapped(self, change: Callable[[str], str]) -> "Fix":
        """A copy with `change` applied to the sentence, each word and each line, in the alternatives too."""
        return Fix(
            text=change(self.text),
            command=tuple(map(change, self.command)),
            snippet=tuple(map(change, self.snippet)),
            alternatives=tuple(other.mapped(change) for other in self.alternatives),
            needs=self.needs,
        )


def as_fix(fix: Fix | str) -> Fix:
    return Fix(fix) if isinstance(fix, str) else fix


class Finding(NamedTuple):
    """One thing that a rule found."""

    rule: "Rule"
    severity: Severity
    message: str  # one line: what is wrong
    fix: Fix | None = None
    details: tuple[str, ...] = ()  # how we know, a sentence or two each
    table: tuple[tuple[str, ...], ...] = ()  # shown between the message and the details
    facts: Mapping[str, Any] = MappingProxyType({})
    confidence: Confidence = "certain"
    path: str | None = None
    line: int | None = None
    target: str | None = None
    undecided: bool = False  # leaves the verdict unknown
    absent: bool = False  # about a file that may be made or fetched at deploy time
    uncontacted: bool = False  # about an address that was not asked, for which the lock could answer
    alternatives: tuple["Rule", ...] = ()  # from a log: the rules that it cannot rule out
    excerpt: tuple[str, ...] = ()  # lines shown as they stand after the details, such as a builder's output
    member: str | None = None  # the plan inside the file at `path`

    def __hash__(self) -> int:
        return hash(tuple(value for value in self if value is not self.facts))  # a mapping has no hash

    def with_detail(self, detail: str) -> "Finding":
        return self._replace(details=(*self.details, detail))


class Rule(NamedTuple):
    """A kind of finding, with its manual text and the traits by which later stages treat it."""

    id: str
    summary: str
    why: str
    remedy: str
    about_file: bool = False  # a look at the engine's file proves or refutes it
    about_target: bool = False  # it stops every engine alike, so it is reported once and names none
    about_machine: bool = False  # in a log it belongs to no model
    same_on_every_target: bool = False  # so it is reported once, however many targets meet it
    cured_by_rebuild: bool = False
    blocks_rebuild: bool = False  # a new engine would fail in the same way
    spares_new_engine: bool = False  # no engine can mend it, so it is no reason to discard a rebuilt one

    def finding(
        self,
        severity: Severity,
        message: str,
        fix: Fix | str | None = None,
        *,
        details: Iterable[str | None] = (),
        table: Iterable[Iterable[str]] = (),
        excerpt: Iterable[str] = (),
        doubt: object = False,
        undecided: bool = False,
        absent: bool = False,
        uncontacted: bool = False,
        path: str | None = None,
        line: int | None = None,
        **facts: Any,
    ) -> Finding:
        """Makes a finding of this rule. Empty details, and facts that are None, are left out."""
        return Finding(
            rule=self,
            severity=severity,
            message=message,
            fix=as_fix(fix) if fix else None,
            details=tuple(detail for detail in details if detail),
            table=tuple(tuple(row) for row in table),
            excerpt=tuple(excerpt),
            facts={name: value for name, value in facts.items() if value is not None},
            confidence=likely_if(doubt),
            path=path,
            line=line,
            undecided=undecided,
            absent=absent,
            uncontacted=uncontacted,
        )

    def error(self, message: str, fix: Fix | str | None, **more: Any) -> Finding:
        return self.finding("error", message, fix, **more)

    def warning(self, message: str, fix: Fix | str | None, **more: Any) -> Finding:
        return self.finding("warning", message, fix, **more)

    def note(self, message: str, fix: Fix | str | None = None, **more: Any) -> Finding:
        return self.finding("note", message, fix, **more)

    def unknown(self, message: str, what_settles_it: Fix | str, **more: Any) -> Finding:
        return self.finding("note", message, what_settles_it, undecided=True, **more)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    return worst(map(_verdict, findings))


def _verdict(finding: Finding) -> Verdict:
    if finding.severity == "error" and not finding.undecided:
        return "fails"
    return "unknown" if finding.undecided else "loads"

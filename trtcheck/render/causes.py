"""Findings gathered by their cause, so that a report says each thing once."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trtcheck.findings import REBUILD, Finding, Fix
from trtcheck.origin import NOWHERE
from trtcheck.render.page import SharedFinding, shared_findings, short_list, with_member, wording
from trtcheck.report import TargetSummary
from trtcheck.rules.gpu import GPU_MISMATCH, GPU_MODEL_DIFFERS
from trtcheck.rules.libraries import NO_KERNEL_IMAGE
from trtcheck.storage.paths import is_address
from trtcheck.text import counted

MAX_EXAMPLES = 3
_CAUSED_BY_GPUS = (GPU_MISMATCH, GPU_MODEL_DIFFERS, NO_KERNEL_IMAGE)

Place = tuple[str, int]


class Cause(NamedTuple):
    """Findings that say the same of several files."""

    finding: Finding  # the first, with a fix for them all
    members: Sequence[SharedFinding]

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.members for name in each.targets))

    @property
    def extent(self) -> str:
        if self.finding.absent:
            return counted(len(self.members), "absent file")
        noun = "place" if self.finding.line else "engine" if self.finding.rule.cured_by_rebuild else "file"
        return counted(len(self.members), noun)

    def examples(self, *, name_targets: bool = False) -> tuple[list[str], int]:
        """A few of its places, and how many are left. Each names its targets where those differ."""
        shown = self.members[:MAX_EXAMPLES] if len(self.members) > MAX_EXAMPLES + 1 else self.members
        differ = name_targets and len({each.targets for each in self.members}) > 1
        places = [place_of(each.finding) + on_targets(each.targets if differ else ()) for each in shown]
        return places, len(self.members) - len(shown)

    def set_at(self, targets: Sequence[TargetSummary]) -> str:
        """Names the lines that make the targets what several files fail on. Empty where no line does."""
        if len(self.members) == 1 or not blames_target(self.finding):
            return ""
        names = set(self.targets)
        places = filter(None, (origin_of(self.finding, each) for each in targets if each.name in names))
        lines = [f"{path}:{line}" for path, line in dict.fromkeys(places)]
        subject = "The targets are" if len(names) > 1 else "The target is"
        return f"{subject} set at {short_list(lines)}." if lines else ""


def place_of(finding: Finding) -> str:
    return f"{finding.path}:{finding.line}" if finding.line else with_member(finding.path or "", finding.member)


def on_targets(names: Sequence[str]) -> str:
    return f" on {short_list(names)}" if names else ""


def blames_target(finding: Finding) -> bool:
    return finding.severity != "note" and not (finding.rule.same_on_every_target or finding.absent)


def origin_of(finding: Finding, target: TargetSummary) -> Place | None:
    """The line that makes the target what the finding objects to: the one with its image, or with its GPUs."""
    origin = target.origins.get("gpus", NOWHERE) if finding.rule in _CAUSED_BY_GPUS else target.origin
    return None if origin.line is None or is_address(origin.file) else (origin.file, origin.line)


def causes(findings: Iterable[Finding]) -> list[Cause]:
    groups = defaultdict(list)
    for each in shared_findings(findings):
        finding, fix = each.finding, each.finding.fix
        if fix and _subject(fix):  # where else each engine would load is no part of the cause
            fix = fix._replace(alternatives=tuple(other for other in fix.alternatives if not other.moves_server))
        groups[wording(finding._replace(fix=fix and _without_subject(fix))), finding.path is None].append(each)
    return [Cause(_for_all([each.finding for each in group]), group) for group in groups.values()]


def _subject(fix: Fix) -> str | None:
    """What the fix's command rebuilds."""
    if fix.command[:2] != REBUILD or len(fix.command) == len(REBUILD):
        return None
    return None if fix.command[2].startswith("-") else fix.command[2]


def _without_subject(fix: Fix) -> Fix:
    command = (*REBUILD, "", *fix.command[3:]) if _subject(fix) else fix.command
    return fix._replace(command=command, alternatives=tuple(map(_without_subject, fix.alternatives)))


def _for_all(findings: Sequence[Finding]) -> Finding:
    fixes = [each.fix for each in findings if each.fix]
    return findings[0]._replace(fix=_joined(fixes)) if len(fixes) > 1 else findings[0]


def _joined(fixes: Sequence[Fix]) -> Fix:
    """One fix in place of several that differ in what they rebuild. It keeps the ways out that all of them have."""
    first, ways = fixes[0], defaultdict(list)
    for fix in fixes:
        for other in fix.alternatives:
            ways[_without_subject(other)].append(other)
    first = first._replace(alternatives=tuple(_joined(same) for same in ways.values() if len(same) >= len(fixes)))
    if not _subject(first):
        return first
    subjects, options = list(dict.fromkeys(fix.command[2] for fix in fixes)), first.command[3:]
    if "--force" not in options:  # with it, a directory's sound engines would be rebuilt too
        subjects = _with_directories(subjects)
    return first._replace(command=(*REBUILD, *subjects, *options))


def _with_directories(paths: Iterable[str]) -> list[str]:
    """Puts a directory in the place of many of its entries."""
    entries = defaultdict(list)
    for path in paths:
        entries[os.path.dirname(path) or "."].append(path)
    return [path for above, inside in entries.items() for path in ([above] if len(inside) > MAX_EXAMPLES else inside)]

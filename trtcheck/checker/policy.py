"""Stage 6: how the raw findings are reported. This is the only place where a finding is softened or hidden.

Absence comes first, because it decides a verdict. Then the verdict is taken. What follows changes only the report:
DeepStream's own rebuilding, what is not served, and the ignores.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from trtcheck.checker.evaluate import EvaluatedLoad, EvaluatedTarget, Evaluation
from trtcheck.findings import Finding, Fix, verdict_of
from trtcheck.formats.engines import Engine
from trtcheck.formats.plan.facts import ABSENT, LFS_POINTER, UNREADABLE
from trtcheck.report import SEVERITIES, EngineResult, ModelSummary, Verdict, worst
from trtcheck.results import CheckResult
from trtcheck.rules.config.model import GPU_KEY
from trtcheck.rules.containers import common_fit
from trtcheck.rules.deepstream import allowing_for_rebuild
from trtcheck.rules.files import BUILD_OR_FETCH
from trtcheck.rules.gpu import runs_on
from trtcheck.rules.load import Load
from trtcheck.rules.stack import STACK_MISMATCH
from trtcheck.settings import Settings
from trtcheck.storage.paths import absolute, member_name
from trtcheck.targets.environment import deployment_of
from trtcheck.text import printable

_LOCK_IT = Fix("record it where it is present, with `trtcheck lock`, and commit the lock")
_LOCK_ADDRESS = Fix("record it, and commit the lock:", command=("trtcheck", "lock"))


def apply_policy(evaluation: Evaluation, settings: Settings) -> CheckResult:
    served = {each.load.slot.path for each in evaluation.loads if each.load.slot.served}
    evaluation = evaluation._replace(targets=tuple(map(_allowing_for_readme, evaluation.targets)))
    reported = [
        finding for target in evaluation.targets for finding in dict.fromkeys(_reported(target, settings, served))
    ]
    findings = _merged([*reported, *evaluation.findings, *evaluation.build_findings])
    shown = [finding for finding in findings if not settings.ignores(finding.rule.id, finding.path)]
    has_build_error = any(each.severity == "error" for each in evaluation.build_findings)
    # A warning about the stack does not make up for having no engine to check.
    has_findings = any(each.rule is not STACK_MISMATCH or each.severity == "error" for each in evaluation.findings)
    archived = {each.load.slot.path: each.load for each in evaluation.loads if each.load.location.store == "archive"}
    fit = common_fit(each.fit for each in evaluation.loads if each.load.slot.served and each.fit is not None)
    placements = [target.placement for target in evaluation.targets]
    models = [placed for placement in placements for placed in placement.models]
    return CheckResult(
        targets=(
            *(each.environment.summary(each.scope.paths) for each in placements if each.environment),
            *(each.summary(()) for each in evaluation.idle),
        ),
        models=_model_summaries(evaluation),
        engines=_engine_results(evaluation.loads, settings),
        containers=fit.containers,
        possible_containers=fit.possible,
        findings=tuple(_at_location(finding, archived) for finding in sorted(shown, key=_order)),
        ignored=len(findings) - len(shown),
        skipped=evaluation.skipped,
        configs={each.model.path: each.model.config_path for each in models if each.model.config_path},
        builds=evaluation.builds,
        is_empty=not (models or evaluation.loads or reported or has_findings or has_build_error),
        built_at_start=_count_built_at_start(evaluation.loads, settings),
        may_have_triton=any(each.load.may_have_triton for each in evaluation.loads),
    )


def _allowing_for_readme(target: EvaluatedTarget) -> EvaluatedTarget:
    """Makes warnings of the errors that rest on a target which only a README gives."""
    if not deployment_of(target.placement.environment).is_from_readme:
        return target

    def softened(findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(
            each._replace(severity="warning", undecided=True)
            if each.severity == "error" and not (each.rule.same_on_every_target or each.rule.about_file or each.absent)
            else each
            for each in findings
        )

    loads = (
        each._replace(findings=softened(each.findings), model_findings=softened(each.model_findings))
        for each in target.loads
    )
    models = (each._replace(findings=softened(each.findings)) for each in target.models)
    return target._replace(findings=softened(target.findings), loads=tuple(loads), models=tuple(models))


def _count_built_at_start(loads: Sequence[EvaluatedLoad], settings: Settings) -> int:
    """The engines that fail only where DeepStream builds another."""
    failing, lost = set(), set()
    for each in loads:
        slot, findings = each.load.slot, _allowing_absence((*each.findings, *each.model_findings), settings)
        if slot.served and verdict_of(findings) == "fails":
            failing.add(each.load.engine.location)
            if not slot.nvinfer or verdict_of(allowing_for_rebuild(slot.nvinfer, findings)) == "fails":
                lost.add(each.load.engine.location)
    return len(failing - lost)


def _order(finding: Finding) -> tuple[int, str, int]:
    return SEVERITIES.index(finding.severity), finding.path or "", finding.line or 0


def _at_location(finding: Finding, archived: Mapping[str, Load]) -> Finding:
    """Names an engine in an archive as a member of it. Models, configs and libraries keep their paths."""
    load = archived.get(finding.path or "")
    if load is None:
        return finding
    return finding._replace(
        path=load.location.path,
        member=member_name(absolute(load.slot.path).removeprefix(absolute(load.location.path)), finding.member),
    )


def _reported(target: EvaluatedTarget, settings: Settings, served: set[str]) -> Iterator[Finding]:
    """The findings on one target. `served` are the files that any target serves."""
    yield from _allowing_absence(target.findings, settings)
    for model in target.models:
        findings = _allowing_absence(model.findings, settings)
        if not model.placed.has_target:
            faults = [finding for finding in model.findings if finding.severity == "error" and not finding.absent]
            findings = _as_notes(faults, "No target serves this model.")
        elif not model.placed.served:
            findings = _as_notes(findings, "The server does not load this model when it starts.")
        yield from findings
    for each in target.loads:
        if each.load.slot.presence == "pending":  # its model's finding says why
            continue
        slot, findings = each.load.slot, _allowing_absence(each.findings, settings)
        if slot.nvinfer:
            findings = list(allowing_for_rebuild(slot.nvinfer, findings))
        if not slot.served:
            own_errors = [finding for finding in findings if finding.severity == "error" and finding.path == slot.path]
            if _is_for_another_pool(each.load):
                own_errors = [finding for finding in own_errors if finding.rule.about_file]
            findings = [] if slot.path in served else _as_notes(own_errors, "It is not served.")
        yield from findings


def _is_for_another_pool(load: Load) -> bool:
    """Whether cc_model_filenames gives the plan only to GPUs that it runs on and that this target lacks."""
    model, environment = load.slot.model, load.environment
    if not (model and environment and environment.gpus):
        return False
    keys = {key for key, name in model.filenames_by_gpu.items() if name == os.path.basename(load.slot.path)}
    here = {gpu.compute_capability for gpu in environment.gpus}
    return bool(keys) and not keys & here and all(GPU_KEY.fullmatch(key) and runs_on(load.plan, key) for key in keys)


def _allowing_absence(findings: Iterable[Finding], settings: Settings) -> list[Finding]:
    advised = (_advising_lock(each) if each.uncontacted and not settings.no_lock else each for each in findings)
    return [_as_settings_say(each, settings) if each.absent else each for each in advised]


def _advising_lock(uncontacted: Finding) -> Finding:
    fix = uncontacted.fix and uncontacted.fix.otherwise(_LOCK_ADDRESS)
    return uncontacted.with_detail("It is not in the lock.")._replace(fix=fix)


def _as_settings_say(absent: Finding, settings: Settings) -> Finding:
    fix = absent.fix or BUILD_OR_FETCH
    if not settings.no_lock:
        fix = fix.otherwise(_LOCK_IT)
    if settings.absent_engines == "unknown":
        return absent._replace(severity="note", undecided=True, fix=fix)
    advice = 'if it is made or fetched at deploy time, set absent_engines = "unknown"'
    if settings.path:
        allow = Fix(f"{advice} in {printable(settings.path)}")
    else:
        allow = Fix(f"{advice} with:", command=("trtcheck", "init"))
    return absent._replace(fix=fix.otherwise(allow))


def _as_notes(findings: Iterable[Finding], why: str) -> list[Finding]:
    return [
        finding._replace(severity="note", details=(*finding.details, why), fix=None, undecided=False)
        for finding in findings
    ]


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """A fault of the files themselves is reported once, however many targets meet it."""
    copies = defaultdict(list)
    for finding in findings:
        copies[finding._replace(target=None) if finding.rule.same_on_every_target else finding].append(finding)
    return [same[0] if len(same) == 1 else merged for merged, same in copies.items()]


def _model_summaries(evaluation: Evaluation) -> tuple[ModelSummary, ...]:
    summaries = {}
    for target in evaluation.targets:
        for placed in target.placement.models:
            model = placed.model
            summaries[model.path] = ModelSummary(
                name=model.name,
                versions=model.versions if placed.served else (),
                path=model.path,
                backend=model.backend.name or model.backend.platform or None,
            )
    return tuple(summaries.values())


def _engine_results(loads: Sequence[EvaluatedLoad], settings: Settings) -> tuple[EngineResult, ...]:
    by_location = defaultdict(list)
    for each in loads:
        by_location[each.load.engine.location].append(each)
    return tuple(_engine_result(group, settings) for group in by_location.values())


def _engine_result(group: Sequence[EvaluatedLoad], settings: Settings) -> EngineResult:
    """Sums up an engine's verdicts. `group` is one engine on each of its targets."""
    served = [each for each in group if each.load.slot.served]
    overall: Verdict = "loads"
    by_target: dict[str, Verdict] = {}
    for each in served or group:
        verdict = verdict_of(_allowing_absence((*each.findings, *each.model_findings), settings))
        overall = worst([overall, verdict])
        if environment := each.load.environment:
            by_target[environment.name] = worst([verdict, by_target.get(environment.name, "loads")])
    slot = group[0].load.slot
    return EngineResult(
        path=group[0].load.location.path,
        served=bool(served),
        verdict=overall,
        verdicts=by_target,
        model=slot.model.path if slot.model else None,
        read_from=_read_from(group[0].load.engine),
        member=group[0].load.location.member,
    )


def _read_from(engine: Engine) -> Literal["file", "lock"] | None:
    if engine.plan.kind in (ABSENT, UNREADABLE, LFS_POINTER):
        return None
    return "lock" if engine.provenance and engine.provenance.state == "stands-in" else "file"

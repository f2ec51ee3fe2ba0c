"""Letting the engine file decide what the log cannot."""

from collections.abc import Sequence
from typing import NamedTuple

from compat_matrix.runtimes import Runtime
from compat_matrix.versions import Claim, agree, parse_version
from trtcheck.explainer.server_runs import Run
from trtcheck.explainer.signatures import ENGINE_WORD, REBUILD_ENGINE
from trtcheck.findings import REBUILD, Finding, Fix
from trtcheck.formats.engines import Engine
from trtcheck.formats.plan.facts import Plan
from trtcheck.rules.containers import ContainerFinder, with_other_containers, with_way_out
from trtcheck.rules.files import ENGINE_MISSING
from trtcheck.rules.gpu import GPU_MISMATCH
from trtcheck.rules.host_code import RUNTIME_MODE
from trtcheck.rules.load import Load, loose
from trtcheck.rules.loaders import loader_of
from trtcheck.rules.loading import check_load
from trtcheck.rules.platform import PLATFORM_MISMATCH
from trtcheck.rules.plugins import PLUGIN_MISSING
from trtcheck.rules.version import VERSION_MISMATCH
from trtcheck.storage.paths import is_address
from trtcheck.targets.environment import Environment
from trtcheck.targets.target import Target
from trtcheck.text import listed, path_argument

OTHER_TENSORRT = "other_tensorrt"  # the fact that the engine suits its target, and something else loaded it

# What the file and the target decide alone. A plugin depends on libraries that neither shows.
_DECIDED = (VERSION_MISMATCH, GPU_MISMATCH, PLATFORM_MISMATCH)
_RUNTIME_WORDS = ("RELEASE", "VERSION", "RTX_VERSION", "JETPACK")
_FIND_THE_OTHER = Fix(
    "Keep the engine. Run this where the program runs, and remove the other TensorRT or put yours ahead of it:",
    command=("trtcheck", "doctor"),
).otherwise("if it shows only one, check that this is the image or the environment that wrote the log")


class Evidence(NamedTuple):
    """The plans of the file that failed."""

    engines: Sequence[Engine]
    subject: str  # what `rebuild` is given: the file, or its model
    is_found: bool = False  # by the name in the log
    knows_runtime: bool = False  # the project names one that fits the log, so a command need not
    knows_gpu: bool = False


def is_about_loading(finding: Finding) -> bool:
    """Whether the log says that TensorRT refused an engine."""
    rule = finding.rule
    is_refusal = rule in (*_DECIDED, RUNTIME_MODE, PLUGIN_MISSING) or (rule.about_file and rule != ENGINE_MISSING)
    return is_refusal and finding.severity == "error" and "operator" not in finding.facts


def _is_among(version: tuple[int, ...], stated: Sequence[str]) -> bool:
    return not stated or any(agree(version, parse_version(each)) for each in stated)


def runtime_fits_log(runtime: Runtime | None, finding: Finding, run: Run) -> bool:
    version = runtime.tensorrt.version if runtime else ()
    return (
        bool(version)
        and _is_among(version, finding.facts.get("runtime_tensorrt", ()))
        and agree(version, run.version or version)
    )


def _plan_agrees(finding: Finding, engine: Engine) -> bool:
    plan, facts = engine.plan, finding.facts
    rules = (finding.rule, *finding.alternatives)
    if any(fault.rule.about_file and fault.rule in rules for fault in check_load(loose(engine))):
        return True
    if not plan.is_sound_engine or all(rule.about_file for rule in rules):
        return False
    if facts.get("engine_sm") and plan.compute_capabilities and facts["engine_sm"] not in plan.compute_capabilities:
        return False
    if facts.get("engine_tag") and plan.serialization_tag and facts["engine_tag"] != plan.serialization_tag:
        return False
    return _is_among(plan.version, facts.get("engine_tensorrt", ()))


def agrees_with_log(finding: Finding, engines: Sequence[Engine]) -> bool:
    """Whether a file can be the one of which the log says this."""
    return any(_plan_agrees(finding, engine) for engine in engines)


def fill_from_target(run: Run, environment: Environment) -> None:
    """What the user says of the target fills the gaps in what the log says."""
    run.runtime = run.runtime or environment.runtime
    run.gpu = run.gpu or next(iter(environment.gpus), None)
    run.driver = run.driver or environment.target.driver


def _environment(finding: Finding, run: Run, given: Environment | None) -> Environment:
    environment = given or Environment(Target(name="log"))
    if environment.runtime and environment.runtime.tensorrt.version:
        return environment._replace(gpus=(run.gpu,) if run.gpu else ())
    stated: Sequence[str] = finding.facts.get("runtime_tensorrt", ())
    runtime = run.runtime
    if len(stated) == 1 and (runtime is None or str(runtime.tensorrt) != stated[0]):
        runtime = Runtime(f"TensorRT {stated[0]}", Claim.parse(stated[0]))
    return environment._replace(runtime=runtime, gpus=(run.gpu,) if run.gpu else ())


def _rebuild_in(fix: Fix | None) -> Fix:
    """The log's own rebuild command, which names the target that the log shows."""
    if fix and fix.command[: len(REBUILD_ENGINE)] == REBUILD_ENGINE:
        return Fix(command=fix.command)
    return Fix(command=REBUILD_ENGINE)


def _naming(fix: Fix, path: str) -> Fix:
    command = tuple(path if word == ENGINE_WORD else word for word in fix.command)
    return fix._replace(command=command, alternatives=tuple(_naming(other, path) for other in fix.alternatives))


def _load(finding: Finding, engine: Engine, environment: Environment, subject: str) -> Load:
    load = loose(engine, environment)
    if loader := loader_of(load):
        return load._replace(rebuild=loader.rebuild)
    rebuild = _naming(_rebuild_in(finding.fix), path_argument(subject))
    return load._replace(rebuild=rebuild)


def _fault(finding: Finding, load: Load, given: Environment | None) -> Finding | None:
    """What `check` says. Of several faults, one that the log allows comes first."""
    candidates = (finding.rule, *finding.alternatives)
    faults = [fault for fault in check_load(load) if fault.severity == "error"]
    if is_about_loading(finding):
        faults = [f for f in faults if f.rule in candidates or f.rule in _DECIDED or not load.plan.is_sound_engine]
    else:
        faults = [fault for fault in faults if fault.rule in candidates]
    # With no platform named, a Jetson's engine is no evidence of a mix-up.
    faults = [f for f in faults if f.rule != PLATFORM_MISMATCH or given or finding.rule == f.rule]
    return min(faults, key=lambda each: (each.rule not in candidates, not each.rule.about_file), default=None)


def _fits(finding: Finding, plan: Plan) -> bool:
    """Whether the log names this plan's tag or its GPU."""
    tag, capability = finding.facts.get("engine_tag"), finding.facts.get("engine_sm")
    return (tag is not None and tag == plan.serialization_tag) or capability in (plan.compute_capabilities or ())


def _release_accepts(load: Load) -> bool:
    return not any(fault.rule == VERSION_MISMATCH for fault in check_load(load))


def _loaded_by_another(finding: Finding, runtime: Runtime, engine: str) -> Finding:
    stated = finding.facts.get("runtime_tensorrt", ())
    message = f"{engine} suits {runtime.name}, so another TensorRT loaded it."
    is_other = not _is_among(runtime.tensorrt.version, stated)
    details = (
        *([f"The log comes from TensorRT {listed(stated, 'or')}."] if is_other else []),
        "A second copy can come inside another package, or stand earlier on the library path.",
    )
    facts = {**finding.facts, OTHER_TENSORRT: True}
    return finding._replace(
        rule=VERSION_MISMATCH, message=message, details=details, fix=_FIND_THE_OTHER, facts=facts, alternatives=()
    )


def with_target_evidence(finding: Finding, given: Environment | None) -> Finding:
    """Holds a log's finding against the target, where no engine is at hand."""
    runtime = given.runtime if given else None
    if finding.rule != VERSION_MISMATCH or runtime is None or not (version := runtime.tensorrt.version):
        return finding
    built, loading = (finding.facts.get(name, ()) for name in ("engine_tensorrt", "runtime_tensorrt"))
    if _is_among(version, loading):
        return finding
    if built and _is_among(version, built):
        return _loaded_by_another(finding, runtime, "By the log's version of it, the engine")._replace(
            confidence="likely"
        )
    return finding.with_detail(f"The log does not come from {runtime.name}. `trtcheck doctor` shows each TensorRT.")


def with_engine_evidence(finding: Finding, run: Run, evidence: Evidence, given: Environment | None) -> Finding:
    """Gives the cause that `check` names for the engine and the target, or else narrows the log's."""
    judged = _judged(finding, run, evidence, given)
    if not (evidence.is_found or is_about_loading(finding)):
        return judged
    path = evidence.engines[0].location.path
    if evidence.is_found:
        judged = judged.with_detail(f"The engine that the log names is taken to be {path}.")
    elif finding.facts.keys() & {"engine_tag", "engine_sm"} and not agrees_with_log(finding, evidence.engines):
        judged = judged.with_detail(f"The log describes another file than {path}. Check which one the program opens.")
    return judged._replace(facts={**judged.facts, "engine": path})


def with_runnable_fix(finding: Finding, evidence: Evidence) -> Finding:
    """Names the engine in each command, and leaves out the placeholders that the project fills."""
    known = (*_RUNTIME_WORDS * evidence.knows_runtime, *("GPU",) * evidence.knows_gpu)
    file = path_argument(evidence.engines[0].location.path)

    def runnable(fix: Fix) -> Fix:
        fix = fix._replace(alternatives=tuple(map(runnable, fix.alternatives)))
        if fix.command[:2] != REBUILD:
            return fix._replace(command=tuple(file if word == ENGINE_WORD else word for word in fix.command))
        options = list(fix.command[3:])
        for word in (word for word in known if word in options):
            del options[options.index(word) - 1 : options.index(word) + 1]
        if is_address(evidence.subject):
            text = "Download the engine with its source model, rebuild the copy, and upload the result:"
            return fix._replace(text=text, command=(*REBUILD_ENGINE, *options))
        return fix._replace(command=(*REBUILD, path_argument(evidence.subject), *options))

    return finding._replace(fix=runnable(finding.fix)) if finding.fix else finding


def _judged(finding: Finding, run: Run, evidence: Evidence, given: Environment | None) -> Finding:
    """Holds a log's finding against the engine.

    Of a carrier's several plans, the one that fails as the log says is the evidence.
    """
    environment = _environment(finding, run, given)
    loads = [_load(finding, engine, environment, evidence.subject) for engine in evidence.engines]
    load = min(loads, key=lambda each: (_fault(finding, each, given) is None, not _fits(finding, each.plan)))
    engine, plan, path = load.engine, load.plan, path_argument(load.plan.path)
    if engine.wrapper and finding.fix and finding.fix.command[: len(REBUILD_ENGINE)] == REBUILD_ENGINE:
        finding = finding._replace(fix=load.rebuild)
    candidates = (finding.rule, *finding.alternatives)
    if fault := _fault(finding, load, given):
        if fault.rule == VERSION_MISMATCH:
            fault = _with_other_runtimes(fault, load)
        if fault.rule not in candidates:
            fault = fault.with_detail(f"The log's words suggest {finding.rule.id}, but the file shows this fault.")
        return fault._replace(facts={**finding.facts, **fault.facts}, line=finding.line, member=engine.location.member)
    remaining = [rule for rule in candidates if not rule.about_file] if plan.is_sound_engine else []
    if not remaining:
        return finding
    if VERSION_MISMATCH in remaining and environment.runtime and _release_accepts(load):
        if len(remaining) > 1:
            remaining = [*(rule for rule in remaining if rule != VERSION_MISMATCH), VERSION_MISMATCH]
            detail = f"{path} suits {environment.runtime.name}, so a version-mismatch would mean a second TensorRT."
            fix = Fix("Run this where the program runs. It shows the GPU and each TensorRT:", ("trtcheck", "doctor"))
            return finding.with_detail(detail)._replace(rule=remaining[0], alternatives=tuple(remaining[1:]), fix=fix)
        if (given or "engine_tensorrt" in finding.facts) and agrees_with_log(finding, [engine]):
            return _loaded_by_another(finding, environment.runtime, path)._replace(confidence="certain")
        return finding.with_detail(
            f"{path} is a sound plan that this release accepts, so it is not the file that failed, or the log comes "
            "from another release. Check which file the program opens."
        )
    if remaining == [VERSION_MISMATCH] and not agrees_with_log(finding, [engine]):
        return finding
    finding = finding._replace(
        fix=_naming(finding.fix, path) if finding.fix else None, alternatives=tuple(remaining[1:])
    )
    if remaining == [VERSION_MISMATCH]:
        verb = "is" if engine.location.member is None else "holds"
        message = f"The file {verb} a sound plan of {plan.builder}, so another release loads it."
        facts = {**finding.facts, "engine_tensorrt": [plan.tensorrt]}
        finding = finding._replace(
            rule=remaining[0], message=message, fix=load.rebuild, facts=facts, confidence="certain"
        )
        return _with_other_runtimes(finding, load)
    return finding if remaining[0] == finding.rule else finding._replace(rule=remaining[0])


def _with_other_runtimes(finding: Finding, load: Load) -> Finding:
    if load.may_have_triton:
        return with_other_containers(finding, load, ContainerFinder().fit(loose(load.engine)))
    return with_way_out(finding, load)

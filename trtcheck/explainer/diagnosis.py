"""From the messages of a log to its root causes, and to the failures that have none."""

import posixpath

from trtcheck.explainer.decoders import DECODERS
from trtcheck.explainer.hits import LOGGED_ERROR, Hit, has_lesser_level
from trtcheck.explainer.markers import CONFIG_IS_FINE, KEY_IS_FINE, LINKED_AGAINST, TRACEBACK, HarmlessMessage
from trtcheck.explainer.server_runs import Cause, Run
from trtcheck.explainer.signatures import Weight
from trtcheck.findings import REBUILD, Finding
from trtcheck.report import FailedModel, Harmless, likely_if
from trtcheck.rules.config.engine import CONFIG_MISMATCH
from trtcheck.rules.faults import CONFIG_INVALID
from trtcheck.rules.files import ENGINE_MISSING
from trtcheck.rules.layout import REPOSITORY_LAYOUT
from trtcheck.rules.libraries import LIBRARY_MISSING, NO_KERNEL_IMAGE
from trtcheck.rules.memory import OUT_OF_MEMORY
from trtcheck.rules.support import DRIVER_TOO_OLD
from trtcheck.rules.version import VERSION_MISMATCH
from trtcheck.text import listed, printable

_FACTS = (
    "engine_tag runtime_tag engine_sm gpu_sm plugin plugin_version library driver driver_required tensor "
    "cuda_error channels_given config_max_batch engine_max_batch requested_bytes symbol engine_multiprocessors "
    "gpu_multiprocessors"
).split()
_CUDA_LIBRARIES = ("cudnn", "cublas")


def _is_outlived(error: Hit, run: Run) -> bool:
    if error.line < run.last_line_of("success"):
        return True
    return error.entry is LOGGED_ERROR and not run.failed and error.line < run.last_line_of("ready", "running")


def open_errors(run: Run) -> list[Hit]:
    """The error lines that no signature fits and no later success outlives, in the order of the log."""
    errors = [error for error in run.errors if not _is_outlived(error, run)]
    # A traceback's heading says nothing, so it stands in only for an exception that is cut off.
    last = max([error.line for error in errors] + [cause.hit.line for cause in run.causes], default=0)
    return [error for error in errors if error.entry.template != TRACEBACK or error.line == last]


def failed_models(run: Run, roots: list[Finding]) -> list[FailedModel]:
    """The models that Triton gave up on, for a reason that no signature fits."""
    explained = {root.facts.get("model") for root in roots if root.severity == "error"}
    if None in explained:
        return []
    explained |= {cause.hit.values.get("name") for cause in run.causes if _passes_on_a_failure(cause, run)}
    return [
        FailedModel(model, run.reasons.get(model), hit.line, hit.quote)
        for model, hit in run.failed.items()
        if model not in explained
    ]


def unexplained_lines(run: Run, roots: list[Finding]) -> list[str]:
    """The first error comes first, because later ones tend to follow from it."""
    causes = [root for root in roots if root.severity == "error"]
    errors = open_errors(run)
    first_hand = {cause.hit.line for cause in run.causes if cause.signature.weight != Weight.FOLLOW_ON}
    if any(not cause.alternatives and cause.line in first_hand for cause in causes):
        errors = []
    elif causes:
        last_cause = max(cause.line or 0 for cause in causes)
        errors = [error for error in errors if error.line < last_cause]
    lines = [(error.line, error.quote) for error in errors]
    lines += [(failure.line, failure.text) for failure in failed_models(run, roots)]
    texts = [text for _, text in sorted(lines)]
    if not causes:
        texts += [
            f"{hit.quote} (the log does not show the end of this load)"
            for hit in run.loading.values()
            if hit.line > run.last_line_of("running")
        ]
    if not (causes or texts or run.ready or run.shows_life):  # a warning alone is no proof that all went well
        texts += [text for line, text in run.complaints.items() if line > run.last_line_of("building")]
    return list(dict.fromkeys(texts))


def is_idle_guess(finding: Finding, run: Run) -> bool:
    """Whether a finding only guesses at what an earlier error, which no signature fits, may say outright."""
    weights = {cause.signature.weight for cause in run.causes if cause.hit.line == finding.line}
    is_about_engine = finding.rule == VERSION_MISMATCH or any(
        rule.about_file or rule == VERSION_MISMATCH for rule in finding.alternatives
    )
    if not (finding.alternatives and is_about_engine and Weight.FOLLOW_ON in weights):
        return False
    return any(error.line < (finding.line or 0) for error in open_errors(run))


def _passes_on_a_failure(cause: Cause, run: Run) -> bool:
    """Whether an ensemble only fails with a step whose own reason the log gives."""
    is_ensemble = cause.signature.weight == Weight.FOLLOW_ON and cause.signature.rule == REPOSITORY_LAYOUT
    return is_ensemble and any(f"depends on '{step}'" in cause.hit.quote for step in run.reasons)


def _was_passed(cause: Cause, run: Run) -> bool:
    """Whether the program went on after a general message, as it does after an optional import."""
    hit = cause.hit
    if any(failure.line == hit.line for failure in run.failed.values()):
        return False
    later_lines = [error.line for error in run.errors] + [other.hit.line for other in run.causes]
    later_lines.append(run.last_line_of("success", "ready", "running", "context"))
    return has_lesser_level(hit.quote) or max(later_lines) > hit.last_line


def _finding(cause: Cause, run: Run) -> Finding:
    signature = cause.signature
    values = {name: printable(value) if isinstance(value, str) else value for name, value in cause.hit.values.items()}
    if "library" in values:
        values["library"] = posixpath.basename(values["library"])
    is_the_only_load = len(run.loading) == 1 and not signature.rule.about_machine
    model = cause.model or (next(iter(run.loading)) if is_the_only_load else None)
    facts = {name: values[name] for name in _FACTS if name in values} | {"container": run.container, "model": model}
    finding = Finding(
        signature.rule,
        signature.severity,
        signature.cause.format_map({"rest": "", **values}),
        signature.fix.mapped(lambda text: text.format_map(values)) if signature.fix else None,
        facts={name: value for name, value in facts.items() if value is not None},
        line=cause.hit.line,
        alternatives=signature.alternatives,
    )
    finding = DECODERS[signature.decoder](finding, cause, run) if signature.decoder else finding
    alternatives = tuple(dict.fromkeys(rule for rule in finding.alternatives if rule != finding.rule))
    facts = {**finding.facts, "evidence": cause.hit.quote, **({"source": run.source} if run.source else {})}
    return finding._replace(alternatives=alternatives, confidence=likely_if(alternatives), facts=facts)


def _same_model(one: Finding, other: Finding) -> bool:
    return len({one.facts.get("model"), other.facts.get("model")} - {None}) < 2


def _explains(root: Finding, weight: Weight, finding: Finding) -> bool:
    """Whether `finding` says nothing that `root` does not."""
    if not _same_model(root, finding):
        # An ensemble fails with any of its steps.
        return weight == Weight.FOLLOW_ON and finding.rule == REPOSITORY_LAYOUT and root.severity == "error"
    if root.rule == DRIVER_TOO_OLD and finding.facts.get("cuda_error") == 803:
        return True  # how the image's compatibility library fails on a driver that is too old
    if weight == Weight.FOLLOW_ON:
        return root.severity == "error"
    if root.severity != "error" and finding.severity == "error":
        return False
    if weight == Weight.HINT and (root.line == finding.line or root.rule in finding.alternatives):
        return True
    shared = (root.facts.keys() & finding.facts.keys()) - {"evidence", "requested_bytes", "cuda_error"}
    return root.rule == finding.rule and all(root.facts[name] == finding.facts[name] for name in shared)


def _precedence(cause: Cause) -> tuple[Weight, int, int]:
    """The most telling message, then the earliest. Within a line, the last wrapper is the innermost."""
    weight = cause.signature.weight
    return weight, cause.hit.line, -cause.hit.column if weight == Weight.FOLLOW_ON else 0


def root_causes(run: Run) -> list[Finding]:
    """Errors first, and of those the earliest."""
    roots: list[Finding] = []
    for cause in sorted(run.causes, key=_precedence):
        if _passes_on_a_failure(cause, run):
            continue
        if cause.signature.template == KEY_IS_FINE.template and "layer-named" in run.latest:
            continue
        if cause.signature.general and _was_passed(cause, run):
            continue
        finding, weight = _finding(cause, run), cause.signature.weight
        index = next((i for i, root in enumerate(roots) if _explains(root, weight, finding)), None)
        if index is None:
            roots.append(finding)
        elif roots[index].rule == finding.rule or weight == Weight.FOLLOW_ON:
            roots[index] = roots[index]._replace(facts={**finding.facts, **roots[index].facts})
    return sorted(roots, key=lambda finding: (finding.severity != "error", finding.line))


def _same_fault(finding: Finding) -> tuple[object, ...]:
    facts = {name: value for name, value in finding.facts.items() if name not in ("model", "evidence")}
    return finding.rule, finding.message, finding.details, finding.fix, repr(sorted(facts.items()))


def _joined(findings: list[Finding]) -> Finding:
    lead = next((each for each in findings if "engine" in each.facts), findings[0])
    models = list(dict.fromkeys(each.facts["model"] for each in findings))
    if len(models) == 1:
        return lead
    opened = [each for each in findings if "engine" in each.facts]
    if opened and (unopened := [each.facts["model"] for each in findings if "engine" not in each.facts]):
        lead = lead.with_detail(f"Only the log shows this for {listed(unopened)}, which the fix does not cover.")
    commands = [each.fix.command for each in opened if each.fix and each.fix.command[:2] == REBUILD]
    if commands and lead.fix and lead.fix.command == commands[0]:
        paths = dict.fromkeys(command[2] for command in commands)
        lead = lead._replace(fix=lead.fix._replace(command=(*commands[0][:2], *paths, *commands[0][3:])))
    return lead._replace(facts={**lead.facts, "models": models})


def one_for_each_fault(judged: list[tuple[Finding, Finding]]) -> list[Finding]:
    """Joins the models that fail alike. Each pair is a finding as the log has it, and as the evidence left it."""
    groups: dict[object, list[Finding]] = {}
    verdicts: dict[object, str] = {}
    for index, (root, finding) in enumerate(judged):
        key: object = index
        if "model" in finding.facts and not finding.alternatives:
            key = (_same_fault(root), finding.rule, finding.severity)
            if "engine" in finding.facts and verdicts.setdefault(key, finding.message) != finding.message:
                key = (key, finding.message)
        groups.setdefault(key, []).append(finding)
    return [_joined(group) if len(group) > 1 else group[0] for group in groups.values()]


def was_survived(finding: Finding, run: Run, later_runs: list[Run]) -> bool:
    """Whether the log goes on to show the same thing working."""
    model, line = finding.facts.get("model"), finding.line or 0
    if finding.rule in (NO_KERNEL_IMAGE, LIBRARY_MISSING) and not model:
        return False  # programs carry on after these, and compute nothing or fall back to the CPU
    needed_gpu = any(c.signature.weight == Weight.FOLLOW_ON or c.signature.needed_gpu for c in run.causes)
    if finding.rule.about_machine and run.ready and not needed_gpu:
        return True  # a server for CPU models
    for each in (run, *later_runs):
        if model and each.ready.get(model, 0) > line and model not in each.failed:
            return True
        ends_well = each.last_line_of("success", "ready")
        ends_badly = each.last_line_of("failure", "model-failed")
        is_one_job = each is not run or "success" not in each.latest or finding.rule in (OUT_OF_MEMORY, ENGINE_MISSING)
        if not model and ends_well > max(line, ends_badly) and not each.failed and is_one_job:
            return True
    return False


def _blames_a_cuda_library(run: Run, roots: list[Finding]) -> bool:
    quotes = [error.quote for error in open_errors(run)]
    quotes += [root.facts["evidence"] for root in roots if root.severity == "error"]
    return any(library in quote.lower() for quote in quotes for library in _CUDA_LIBRARIES)


def harmless_lines(run: Run, roots: list[Finding]) -> list[Harmless]:
    """The alarming lines that did no harm. Never a line that is a finding's evidence."""
    hits = dict(run.harmless)
    if _blames_a_cuda_library(run, roots):
        hits.pop(LINKED_AGAINST.template, None)
    found = [
        Harmless(hit.line, hit.quote, hit.entry.reason)
        for hit in hits.values()
        if isinstance(hit.entry, HarmlessMessage)
    ]
    blames_config = any(root.rule in (CONFIG_INVALID, CONFIG_MISMATCH) for root in roots)
    for (template, reason), applies in (
        (CONFIG_IS_FINE, not blames_config),
        (KEY_IS_FINE, "layer-named" in run.latest),
    ):
        hit = next((cause.hit for cause in run.causes if cause.signature.template == template), None)
        found += [Harmless(hit.line, hit.quote, reason)] if hit and applies else []
    evidence = {root.line for root in roots}
    return [harmless for harmless in found if harmless.line not in evidence]

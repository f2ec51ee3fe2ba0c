"""A check's report and its targets, for a person."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from compat_matrix.runtimes import LINUX_ARM, PRODUCT_NAMES
from trtcheck.findings import Finding
from trtcheck.lock import LOCK_FILE
from trtcheck.origin import FROM_IMAGE, FROM_OPTIONS
from trtcheck.render.causes import Cause, causes, on_targets, place_of
from trtcheck.render.page import (
    STYLES,
    Line,
    Page,
    fields,
    finding_lines,
    short_list,
    table,
    verbatim,
    with_member,
    wording,
)
from trtcheck.report import VERDICTS, BuildSummary, EngineResult, Idle, Skipped, TargetSummary, worst
from trtcheck.results import CheckResult
from trtcheck.rules.containers import Fit
from trtcheck.storage.paths import is_address
from trtcheck.targets.environment import MEASURED
from trtcheck.targets.target import RUNTIME_FIELDS
from trtcheck.text import counted, listed, shell_line

MAX_TARGETS = 5
MAX_ROWS = 10
_SHORT_DIGEST = len("sha256:") + 12

MAX_PLACES = 5


def _runtime_and_gpus(target: TargetSummary) -> str:
    text = target.runtime or target.image or "an unnamed runtime"
    library = f"{PRODUCT_NAMES[target.product]} {target.tensorrt or 'unknown'}" if target.product else text
    if library != text:
        text += f" ({library})"
    if target.gpus:
        text += f" on {listed(target.gpus)}"
    if target.driver:
        text += f", driver {target.driver}"
    if _is_platform_assumed(target):
        text += f", assuming {target.platform}"
    return text


def _is_platform_assumed(target: TargetSummary) -> bool:
    """TensorRT and DeepStream exist for several platforms. An image, a JetPack or an Arm machine's GPU tells which."""
    is_bare = target.product and not target.image and (target.runtime or "").startswith(PRODUCT_NAMES[target.product])
    return (
        bool(is_bare or ("deepstream" in target.origins and not target.gpus))
        and "platform" not in target.origins
        and target.platform != LINUX_ARM
    )


def _describe(target: TargetSummary) -> str:
    origins = [origin for name, origin in target.origins.items() if not name.startswith((MEASURED, "digest"))]
    places = dict.fromkeys(origin for origin in (target.origin, *origins) if origin not in (FROM_OPTIONS, FROM_IMAGE))
    files = {place.file: place for place in reversed(places)}
    amended = " and the options" if FROM_OPTIONS in target.origins.values() else ""
    return _runtime_and_gpus(target) + (f", from {', '.join(reversed(files.values()))}{amended}" if files else "")


def _measurement(target: TargetSummary, digest: str) -> str:
    text = f"Measured at {digest[:_SHORT_DIGEST]}"
    if evidence := target.origins.get(f"{MEASURED}tensorrt"):
        text += f", by {evidence}"
    if entry := target.origins.get("digest"):
        return f"{text}. The image was not read now: this is its entry in {entry}."
    return f"{text}."


def target_lines(targets: Sequence[TargetSummary]) -> Page:
    if len(targets) > MAX_TARGETS:
        return _overview(targets)
    page = []
    for target in targets:
        page.append(Line(_describe(target), f"Target {target.name}: " if len(targets) > 1 else "Target: "))
        if target.digest:
            page.append(Line(_measurement(target, target.digest), "  "))
        page += [Line(doubt, "  ", "yellow") for doubt in target.doubts]
    return page


def _overview(targets: Sequence[TargetSummary]) -> Page:
    names = defaultdict(list)
    for target in targets:
        names[_runtime_and_gpus(target)].append(target.name)
    kinds = [Line(f"{kind}: {short_list(alike)}", "  ") for kind, alike in names.items()]
    doubts = [Line(doubt, "  ", "yellow") for doubt in dict.fromkeys(d for each in targets for d in each.doubts)]
    return [
        Line("--show-targets describes each.", f"{counted(len(targets), 'target')}: "),
        *_first(kinds, MAX_ROWS, "more kind"),
        *_first(doubts, MAX_TARGETS, "more doubt"),
    ]


def _first(lines: Page, most: int, noun: str) -> Page:
    if len(lines) <= most:
        return lines
    return [*lines[:most], Line(f"and {counted(len(lines) - most, noun)}", "  ")]


def verdict_lines(targets: Sequence[TargetSummary], engines: Sequence[EngineResult]) -> Page:
    """Tabulates only the engines on which targets disagree: the findings and the summary say all there is of the
    others.
    """
    disputed = [engine for engine in engines if engine.served and len(set(engine.verdicts.values())) > 1]
    if not disputed:
        return []
    names = [target.name for target in targets if any(target.name in each.verdicts for each in disputed[:MAX_PLACES])]
    if max(len(disputed), len(names)) <= MAX_PLACES and all(len(each.verdicts) == len(names) for each in disputed):
        rows = [[_name(engine), *(engine.verdicts[name] for name in names)] for engine in disputed]
        return [*table([["Engine", *names], *rows]), Line()]
    alike = defaultdict(list)
    for engine in disputed:
        alike[_verdicts_in_words(engine)].append(_name(engine))
    page = [
        Line(f"{first}{f' and {len(others):,} more' if others else ''}: {verdicts}")
        for verdicts, (first, *others) in alike.items()
    ]
    return [*_first(page, MAX_ROWS, "more kind"), Line()]


def _name(engine: EngineResult) -> str:
    return with_member(engine.path, engine.member)


def _verdicts_in_words(engine: EngineResult) -> str:
    names = defaultdict(list)
    for name, verdict in engine.verdicts.items():
        names[verdict].append(name)
    return "; ".join(f"{verdict} on {short_list(names[verdict])}" for verdict in VERDICTS if verdict in names)


def findings_page(
    findings: Iterable[Finding], *, name_targets: bool = False, targets: Sequence[TargetSummary] = ()
) -> Page:
    """Prints each cause once, however many files and targets it touches."""
    blocks: dict[object, list[Cause]] = defaultdict(list)
    for number, cause in enumerate(causes(findings)):
        # The cause and the cure of an absent file are the same whatever its name.
        blocks[wording(cause.finding._replace(message="")) if cause.finding.absent else number].append(cause)
    page: Page = []
    for first, *others in blocks.values():
        if others:
            page += _absent_files([each.finding for cause in (first, *others) for each in cause.members])
        else:
            page += _cause_lines(first, targets, name_targets=name_targets and not first.finding.absent)
        page.append(Line())
    return page


def _cause_lines(cause: Cause, targets: Sequence[TargetSummary], *, name_targets: bool) -> Page:
    finding, where = cause.finding, on_targets(cause.targets if name_targets else ())
    if len(cause.members) == 1:
        return finding_lines(finding, place_of(finding) + where)
    if set_at := cause.set_at(targets):
        finding = finding.with_detail(set_at)
    heading, *body = finding_lines(finding, cause.extent + where)
    places, left = cause.examples(name_targets=name_targets)
    if left:
        places.append(f"and {left:,} more, which --format json lists")
    return [heading, *(verbatim(place, "    ") for place in places), *body]


def _absent_files(findings: Sequence[Finding]) -> Page:
    by_place = defaultdict(list)
    for finding in findings:
        by_place[place_of(finding)].append(finding)
    heading, _, *body = finding_lines(findings[0], counted(len(by_place), "absent file"))
    page = [heading]
    for place, (first, *others) in list(by_place.items())[:MAX_PLACES]:
        more = f" (and {counted(len(others), 'more finding')} like this)" if others else ""
        page += [verbatim(place, "  ", "bold"), Line(first.message + more, "    ")]
    if len(by_place) > MAX_PLACES:
        page.append(verbatim(f"and {len(by_place) - MAX_PLACES:,} more", "  ", "bold"))
    return [*page, *body]


def check_page(report: CheckResult) -> Page:
    page = target_lines(report.targets)
    if page:
        page.append(Line())
    page += findings_page(report.findings, name_targets=len(report.targets) > 1, targets=report.targets)
    if report.may_have_triton and _has_read_an_engine(report) and not any(target.tensorrt for target in report.targets):
        fit = Fit(report.containers, report.possible_containers).describe()
        page.append(Line(f"Triton containers that load every engine: {fit or 'none'}"))
    return [*page, *verdict_lines(report.targets, report.engines), *map(Line, build_remarks(report)), summary(report)]


def _has_read_an_engine(report: CheckResult) -> bool:
    if report.containers or report.possible_containers:
        return True
    if report.ignored:  # what is ignored may be that the engines are absent
        return False
    unread = {finding.path for finding in report.findings if finding.rule.about_file}
    return any(
        each.served and each.read_from and not each.member and each.path not in unread for each in report.engines
    )


def summary(report: CheckResult) -> Line:
    served = [engine.verdict for engine in report.engines if engine.served]
    counts: Counter[str] = Counter(served)
    counts.update(fails=-report.built_at_start, built=report.built_at_start)
    words = {
        "loads": ("loads", "load"),
        "fails": ("fails", "fail"),
        "built": ("will be built by DeepStream when it starts",) * 2,
        "unknown": ("unknown", "unknown"),
    }
    verdicts = [counted(counts[verdict], *forms) for verdict, forms in words.items() if counts[verdict]]
    if served:
        parts = [f"{counted(len(served), 'engine')}: {', '.join(verdicts)}"]
        if len(served) < len(report.engines):
            parts.append(f"{len(report.engines) - len(served):,} not served")
    elif report.models:
        parts = [f"{counted(len(report.models), 'model')}, no engine served"]
    else:
        parts = ["No model or engine is here"]
    if builds := _telling_builds(report):
        fitting = len({(each.path, each.line) for each in builds} - {(e.path, e.line) for e in builds if not e.fits})
        parts += [f"{counted(fitting, 'build has', 'builds have')} the target's TensorRT"] if fitting else []
    errors = sum(finding.severity == "error" for finding in report.findings)
    if errors and not counts["fails"]:
        parts.append(counted(errors, "error"))
    locked = [engine.path for engine in report.engines if engine.served and engine.read_from == "lock"]
    if locked:
        unverified = ", without asking the store (--online does)" if any(map(is_address, locked)) else ""
        parts.append(f"{len(locked):,} read from {LOCK_FILE}{unverified}")
    if report.ignored:
        parts.append(f"{counted(report.ignored, 'finding')} ignored")
    # Where an engine has no target, any skipped container may be the one that was meant.
    all_judged = all(engine.verdicts for engine in report.engines)
    if skipped := sum(not (all_judged and isinstance(each, Idle)) for each in report.skipped):
        parts.append(f"{skipped:,} skipped, which --show-targets lists")
    overall = "fails" if errors or counts["fails"] else "unknown" if counts["built"] else worst(served)
    return Line("; ".join(parts), style=STYLES[overall])


def _telling_builds(report: CheckResult) -> Sequence[BuildSummary]:
    """The builds, where they are all that is known of some engine."""
    served = [engine for engine in report.engines if engine.served]
    return () if served and all(engine.read_from for engine in served) else report.builds


def build_remarks(report: CheckResult) -> list[str]:
    """What the builds tell of engines that are not here, and what is left to do."""
    by_phrase = defaultdict(list)
    for each in _telling_builds(report):
        other = f"TensorRT {each.tensorrt}" if each.tensorrt else "a TensorRT that is not known"
        phrase = "the target's TensorRT" if each.fits else other
        by_phrase[phrase].append(f"{each.path}:{each.line}")
    parts = []
    for phrase, places in by_phrase.items():
        first, *others = dict.fromkeys(places)
        parts.append(f"Engines are built by {first}{f' and {len(others)} more' if others else ''} with {phrase}.")
    return [*parts, "To check their GPU, plugins and tensors, run `trtcheck lock` where they are."] if parts else []


def _build_fields(build: BuildSummary) -> Page:
    rows = [
        ("builder", f"{build.tool}, TensorRT {build.tensorrt or 'unknown'}"),
        ("source", build.source),
        ("output", build.output),
    ]
    return [
        Line(f"Build at {build.path}:{build.line}", style="bold"),
        *fields([*rows, ("arguments", shell_line(build.args))]),
    ]


def targets_page(targets: Sequence[TargetSummary], builds: Sequence[BuildSummary], skipped: Sequence[Skipped]) -> Page:
    page = [line for target in targets for line in (Line(target.name, style="bold"), *_target_fields(target), Line())]
    page = page[:-1] or [Line("No target: no option, setting or deployment file names one.")]
    page += (line for build in builds for line in (Line(), *_build_fields(build)))
    if skipped:
        page += [Line(), Line("Skipped", style="bold")]
        page += [
            Line(each.reason, f"  {each.path}:{each.line}  " if each.line else f"  {each.path}  ") for each in skipped
        ]
    return page


def _target_fields(target: TargetSummary) -> Page:
    def sourced(value: str | None, *keys: str) -> str | None:
        origin = next((target.origins[key] for key in keys if key in target.origins), None)
        return f"{value}  (from {origin})" if value and origin else value

    version = f"{PRODUCT_NAMES[target.product]} {target.tensorrt or 'unknown'}" if target.product else "unknown"
    return fields(
        [
            ("runtime", sourced(target.image or target.runtime, *RUNTIME_FIELDS)),
            ("digest", sourced(target.digest, "digest")),
            *(
                ("measured", f"{name.removeprefix(MEASURED)}  (from {origin})")
                for name, origin in target.origins.items()
                if name.startswith(MEASURED)
            ),
            ("library", version + (f", CUDA {target.cuda}" if target.cuda else "")),
            ("gpus", sourced(", ".join(target.gpus), "gpus") or "not named"),
            ("driver", sourced(target.driver, "driver")),
            ("platform", sourced(target.platform + "  (assumed)" * _is_platform_assumed(target), "platform")),
            ("plugins", sourced(", ".join(target.plugins), "plugins", "preload", "triton_args")),
            ("host code", sourced("allowed" if target.allow_host_code else None, "allow_host_code", "triton_args")),
            ("arguments", sourced(target.triton_args, "triton_args")),
            ("applies to", sourced(", ".join(target.paths), "paths", "model_repositories") or "everything"),
            *(("doubt", doubt) for doubt in target.doubts),
        ]
    )

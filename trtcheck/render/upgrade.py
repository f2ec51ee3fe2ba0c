"""What an upgrade needs, as text and as JSON."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from compat_matrix.frameworks import TORCH_TENSORRT
from trtcheck.findings import Finding, Fix
from trtcheck.origin import Origin
from trtcheck.render.check import MAX_PLACES, findings_page
from trtcheck.render.documents import finding_entry
from trtcheck.render.page import STYLES, Line, Page, fields, fix_text, short_list, verbatim
from trtcheck.report import Idle
from trtcheck.rules.builds import BUILDER_MISMATCH
from trtcheck.rules.removed import conversion
from trtcheck.targets.environment import Environment
from trtcheck.text import counted, listed, shell_line
from trtcheck.upgrade.results import BuilderChange, Upgrade, UpgradeResult, is_jetson


def upgrade_document(result: UpgradeResult) -> dict[str, Any]:
    return {
        "upgrades": [_entry(upgrade) for upgrade in result.upgrades],
        "builders": [_builder_entry(each) for each in result.builds.builders],
        "unknown_builders": [{**_place(each.origin), "needs": each.needs} for each in result.builds.unknown],
        "no_build_found": result.builds.is_missing,
        "findings": [finding_entry(finding) for finding in result.findings],
        "left_out": [asdict(each) for each in result.left_out],
        "skipped": result.skipped,
    }


def _place(origin: Origin) -> dict[str, Any]:
    return {"path": origin.file, "line": origin.line}


def _builder_entry(change: BuilderChange) -> dict[str, Any]:
    return {
        **_place(change.origin),
        "from": change.present,
        "to": change.replacement,
        "needs": change.needs,
        "builds": list(map(_place, change.builds)),
        "compiles": change.compiles,
    }


def _entry(upgrade: Upgrade) -> dict[str, Any]:
    after = upgrade.after.summary(())
    return {
        "target": after.name,
        "from": upgrade.start,
        "to": upgrade.end,
        "runtime": after.runtime,
        "tensorrt": after.tensorrt,
        "gpus": after.gpus,
        "newest_without_rebuild": upgrade.newest_without_rebuild,
        "possibly_without_rebuild": upgrade.possibly_without_rebuild,
        "rebuild": [
            {
                "path": engine.path,
                "gpus": engine.gpus,
                "fix": fix_text(engine.fix) if engine.fix else None,
                "in_command": engine.in_command,
            }
            for engine in upgrade.engines
        ],
        "command": shell_line(upgrade.command) or None,
        "recompile": upgrade.libraries,
        "driver": asdict(upgrade.drivers) if upgrade.drivers else None,
        "unread": upgrade.unread,
        "standing_findings": len(upgrade.standing),
        "ignored": upgrade.ignored,
        "pin": upgrade.pin._asdict() if upgrade.pin else None,
        "frameworks_to_move": [each.framework for each in upgrade.frameworks],
        "image": upgrade.image._asdict() if upgrade.image else None,
        "precisions": [each._asdict() for each in upgrade.precisions],
        "python_models": [each._asdict() for each in upgrade.python_models],
    }


class UpgradeStep(NamedTuple):
    """Files that need the same work, and how it is done."""

    heading: str
    paths: list[str]
    advice: str = ""
    command: tuple[str, ...] = ()


class Move(NamedTuple):
    """What is said of the targets that go from one release to one other. What they share is said once."""

    headline: str
    overview: list[tuple[str, str]]
    steps: list[UpgradeStep]
    findings: list[Finding]


def moves(result: UpgradeResult) -> Iterator[Move]:
    groups = defaultdict(list)
    for upgrade in result.upgrades:
        groups[_route(upgrade)].append(upgrade)
    for route, upgrades in groups.items():
        names = [upgrade.after.name for upgrade in upgrades]
        work = {repr(step): step for upgrade in upgrades for step in _steps(upgrade, result)}
        findings = [finding for upgrade in upgrades for finding in other_findings(upgrade)]
        yield Move(f"{short_list(names)}: {route}", _shared_overview(upgrades), list(work.values()), findings)


def _shared_overview(upgrades: Sequence[Upgrade]) -> list[tuple[str, str]]:
    by_row: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for upgrade in upgrades:
        for label, text in _overview(upgrade):
            by_row[label][text].append(upgrade.after.name)
    rows = []
    for label, texts in by_row.items():
        for text, names in list(texts.items())[:MAX_PLACES]:
            rows.append((label, text if len(names) == len(upgrades) else f"{short_list(names)}: {text}"))
        if len(texts) > MAX_PLACES:
            rows.append((label, f"and {len(texts) - MAX_PLACES:,} more, which --format json lists"))
    return rows


def upgrade_page(result: UpgradeResult) -> Page:
    page: Page = []
    for move in moves(result):
        page += [Line(move.headline, style="bold"), *fields(move.overview), Line()]
        page += [*_steps_page(move.steps), *findings_page(move.findings)]
    page += [*_steps_page(build_steps(result)), *findings_page(build_findings(result))]
    page += findings_page(result.project_findings)
    page += [Line(remark) for remark in remarks(result)]
    verdict = "loads" if result.passed(strict=True) else "unknown"
    return [*page, Line(summary(result), style=STYLES["fails" if result.breaks else verdict])]


def _steps_page(work: Iterable[UpgradeStep]) -> Iterator[Line]:
    for heading, paths, advice, command in work:
        yield Line(heading, style="bold")
        yield from (verbatim(path, "  ") for path in paths[:MAX_PLACES])
        if len(paths) > MAX_PLACES:
            yield Line(f"and {len(paths) - MAX_PLACES:,} more, which --format json lists", "  ")
        if advice:
            yield Line(advice, "  Fix: ")
        if command:
            yield verbatim(shell_line(command), "  Run: ", "cyan")
        yield Line()


def _route(upgrade: Upgrade) -> str:
    if upgrade.pin and upgrade.pin.package == TORCH_TENSORRT:
        return f"{TORCH_TENSORRT} {upgrade.start} to {upgrade.end}"
    before, after = (each.runtime.name if each.runtime else "" for each in (upgrade.before, upgrade.after))
    return f"{before} to {after}"


def _overview(upgrade: Upgrade) -> list[tuple[str, str]]:
    before, after = upgrade.before, upgrade.after
    gpus = listed(map(str, after.gpus)) or "not named"
    if before.gpus:
        gpus = _change(listed(map(str, before.gpus)), gpus, " before; ", " after")
    rows = [("library", _change(_library(before), _library(after), " to "))]
    if image := upgrade.image:
        rows.append(("image", f"{image.image}; the present one is at {image.origin}"))
    if pin := upgrade.pin:
        rows.append(("pin", f"version {pin.version} of {pin.package}; the present pin is at {pin.origin}"))
    for each in upgrade.frameworks:
        rows.append(("framework", f"{each.framework} {each.release} is made for TensorRT {each.tensorrt}; move it too"))
    last = ("engines", "none was found to judge") if upgrade.is_idle else ("no rebuild", _without_rebuild(upgrade))
    return [*rows, ("gpus", gpus), ("driver", _drivers(upgrade)), last]


def _change(before: str, after: str, between: str, ending: str = "") -> str:
    return after if before == after else f"{before}{between}{after}{ending}"


def _library(environment: Environment) -> str:
    is_known = environment.runtime and environment.runtime.library
    return environment.library_version if is_known else "an unknown TensorRT"


def _drivers(upgrade: Upgrade) -> str:
    drivers = upgrade.drivers
    if drivers is None:
        return "comes with JetPack" if is_jetson(upgrade.after) else "unknown: the matrix lacks it for this release"
    cuda = f"CUDA {drivers.cuda}, recalled" if drivers.recalled else f"CUDA {drivers.cuda}"
    ways = [f"{drivers.native} or later ({cuda})"]
    if drivers.minimum != drivers.native:
        ways.append(f"{drivers.minimum} or later with minor-version compatibility")
    if drivers.forward_compatible:
        branches = listed(drivers.forward_compatible, "or")
        ways.append(f"on data centre GPUs, the branch from {branches} with forward compatibility")
    ways += [f"{driver} or later for its CUDA {major} build" for major, driver in drivers.other_builds.items()]
    if named := upgrade.after.target.driver:
        ways.append(f"the target has {named}")
    return "; ".join(ways)


def _without_rebuild(upgrade: Upgrade) -> str:
    newest, possibly = upgrade.newest_without_rebuild, upgrade.possibly_without_rebuild
    if upgrade.unread and not newest:
        return "unknown, because not every engine could be read"
    if possibly:
        known = f"the newest such release is {newest}" if newest else "no release is known to need none"
        return f"{known}; possibly {possibly}"
    if newest == upgrade.start:
        return f"only {newest}, the present release"
    if newest:
        return f"the newest such release is {newest}"
    return f"no release from {upgrade.start} on serves these GPUs without one"


def _steps(upgrade: Upgrade, result: UpgradeResult) -> Iterator[UpgradeStep]:
    if upgrade.unread:
        count = counted(len(upgrade.unread), "engine")
        advice = "Run `trtcheck lock` where the files are."
        yield UpgradeStep(
            f"Unknown: {count} could be read from neither a file nor the lock. {advice}", list(upgrade.unread)
        )
    if upgrade.libraries:
        count = counted(len(upgrade.libraries), "plugin library", "plugin libraries")
        yield UpgradeStep(f"Compile {count} again:", list(upgrade.libraries))
    yield from _python_steps(upgrade)
    yield from _precision_steps(upgrade, has_builds=not result.builds.is_missing)
    by_command, by_hand = defaultdict(list), defaultdict(list)
    for engine in upgrade.engines:
        for_gpus = f" for {listed(engine.gpus)}" if engine.gpus else ""
        if engine.in_command:
            by_command[for_gpus].append(engine.path)
        else:
            by_hand[for_gpus, engine.fix.text if engine.fix else ""].append(engine.path)
    for number, (for_gpus, paths) in enumerate(by_command.items(), 1):
        command = upgrade.command if number == len(by_command) else ()
        yield UpgradeStep(f"Rebuild {counted(len(paths), 'engine')}{for_gpus}:", paths, command=command)
    for (for_gpus, advice), paths in by_hand.items():
        yield UpgradeStep(
            f"Make {counted(len(paths), 'file')} again{for_gpus}, which trtcheck cannot rebuild:", paths, advice
        )


def _python_steps(upgrade: Upgrade) -> Iterator[UpgradeStep]:
    if packed := [each for each in upgrade.python_models if each.remake == "environment"]:
        old, new = packed[0].python_before, packed[0].python_after
        models, paths = counted(len(packed), "model"), [each.path for each in packed]
        if old and new:
            heading = f"Pack the Python environment of {models} again, since Python {old} becomes {new}:"
            yield UpgradeStep(heading, paths, f"Make what EXECUTION_ENV_PATH names with Python {new}.")
        else:
            heading = f"Unknown: whether the packed Python environment of {models} has the new image's Python."
            yield UpgradeStep(heading, paths, "Compare it with `python3 --version` in the image.")
    if stubs := [each.path for each in upgrade.python_models if each.remake == "stub"]:
        yield UpgradeStep(f"Compile the Python backend's stub of {counted(len(stubs), 'model')} again:", stubs)


def _precision_steps(upgrade: Upgrade, *, has_builds: bool) -> Iterator[UpgradeStep]:
    """Where the project's builds were found, their options tell what an engine does not."""
    paths = defaultdict(list)
    for each in upgrade.precisions:
        paths[each.precision].append(each.path)
    cause = f"{_library(upgrade.after)} takes precision only from the ONNX file"
    for precision, engines in paths.items():
        count, fix = counted(len(engines), "engine"), conversion({precision or "fp16"}) or Fix()
        if precision:
            heading = f"Keep the {precision.upper()} of {count}: {cause}, so one that is FP32 gives an FP32 engine."
            yield UpgradeStep(heading, engines, fix.text, fix.command)
        elif not has_builds:
            heading = f"Unknown: whether {count} had FP16 or INT8 from a builder's flag. {cause}."
            yield UpgradeStep(heading, engines, fix.text, fix.command)


def build_steps(result: UpgradeResult) -> Iterator[UpgradeStep]:
    for each in result.builds.builders:
        uses = [*(f"builds at {origin}" for origin in each.builds), *(f"compiles {path}" for path in each.compiles)]
        heading = f"Move the builder at {each.origin} from {each.present} to {each.replacement or each.needs}:"
        yield UpgradeStep(heading, uses)
    unknown = defaultdict(list)
    for origin, needs in result.builds.unknown:
        unknown[needs].append(str(origin))
    for needs, origins in unknown.items():
        heading = f"Unknown: the TensorRT of {counted(len(origins), 'build')}, which no file gives."
        yield UpgradeStep(heading, origins, f"After the move, build with {needs}.")


def build_findings(result: UpgradeResult) -> list[Finding]:
    """The findings on builds and Python files that the steps do not settle."""
    return [each for each in result.builds.findings if each.rule != BUILDER_MISMATCH]


def other_findings(upgrade: Upgrade) -> list[Finding]:
    """The findings that the steps do not settle."""
    settled = {each.path for each in upgrade.engines if each.in_command or (each.fix and not each.fix.snippet)}
    return [each for each in upgrade.findings if not (each.rule.cured_by_rebuild and each.path in settled)]


def remarks(result: UpgradeResult) -> Iterator[str]:
    for each in result.left_out:
        yield f"Left out: {each.target}. {each.reason}" if each.target else f"Left out: {each.reason}"
    if result.builds.is_missing:
        yield "No build was found. Whatever makes the engines must move to the new TensorRT too."
    if result.builds.held_against:
        yield f"No target was moved, so the builds and Python files are held against {result.builds.held_against}."
    standing = _standing(result)
    errors = [finding for finding in standing if finding.severity == "error"]
    doubts = [finding for finding in standing if finding.severity != "error"]
    for noun, findings in (("error", errors), ("unknown", doubts)):
        if findings:
            rules = short_list(sorted({finding.rule.id for finding in findings}))
            yield f"With or without the move: {counted(len(findings), noun)} ({rules}). Run `trtcheck check` to see."


def _standing(result: UpgradeResult) -> list[Finding]:
    return [*(finding for upgrade in result.upgrades for finding in upgrade.standing), *result.builds.standing]


def summary(result: UpgradeResult) -> str:
    upgrades = result.upgrades
    engines = {engine.path for upgrade in upgrades for engine in upgrade.engines if engine.in_command}
    files = {engine.path for upgrade in upgrades for engine in upgrade.engines} - engines
    errors = sum(each.severity == "error" for upgrade in upgrades for each in other_findings(upgrade))
    parts = []
    if engines:
        parts.append(f"{counted(len(engines), 'engine')} to rebuild")
    if files:
        parts.append(f"{counted(len(files), 'file')} to make again")
    if builders := result.builds.builders:
        parts.append(f"{counted(len(builders), 'builder')} to move")
    if lines := {(each.path, each.line) for each in build_findings(result)}:
        parts.append(f"{counted(len(lines), 'line')} with a removed option or name")
    if models := {each.path for upgrade in upgrades for each in upgrade.python_models if each.python_after}:
        parts.append(f"{counted(len(models), 'Python model')} to prepare again")
    if errors:
        parts.append(counted(errors, "other error" if parts else "error"))
    if not parts:
        parts.append("Nothing is known to break" if result.is_uncertain else "The move breaks nothing")
        if standing := sum(each.severity == "error" for each in _standing(result)):
            parts.append(f"{counted(standing, 'error')} with or without the move")
    if ignored := result.builds.ignored + sum(upgrade.ignored for upgrade in upgrades):
        parts.append(f"{counted(ignored, 'finding')} ignored")
    if skipped := sum(not isinstance(each, Idle) for each in result.skipped):
        parts.append(f"{skipped:,} skipped, which `trtcheck check --show-targets` lists")
    return "; ".join(parts)

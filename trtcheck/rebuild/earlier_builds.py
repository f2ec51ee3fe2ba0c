"""What the project's own build command, or the recipe in its lock, says about how to build an engine."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from trtcheck.checker.build_findings import consumers_of
from trtcheck.checker.builds import PlacedBuild
from trtcheck.checker.evaluate import Evaluation
from trtcheck.checker.project import Project
from trtcheck.checker.targets import Targets
from trtcheck.formats.build_calls import BuildCall
from trtcheck.formats.plan.facts import Profile, Range, Shape
from trtcheck.rebuild.profiles import parse_shapes
from trtcheck.settings import ModelSettings
from trtcheck.storage.paths import normalized, parent, path_key
from trtcheck.storage.stores import Storage
from trtcheck.text import listed, printable

LOCK = "the lock"
HARDWARE_LEVELS = {"ampere-plus": "ampere+", "same-compute-capability": "sameComputeCapability"}

_PRECISIONS = {"--int8": "int8", "--best": "int8", "--fp8": "fp8", "--fp16": "fp16", "--bf16": "bf16"}  # lowest first
_FLAGS = {"--refit": ("refit", True), "--allowWeightStreaming": ("weight_streaming", True), "--noTF32": ("tf32", False)}
_BOUNDS = ("--minShapes", "--optShapes", "--maxShapes")
_PLUGINS = ("--plugins", "--staticPlugins", "--dynamicPlugins", "--setPluginsToSerialize")
_COMPATIBLE = ("--versionCompatible", "--vc")
_UNDERSTOOD = {*_PRECISIONS, *_FLAGS, *_BOUNDS, *_PLUGINS, *_COMPATIBLE}
_UNDERSTOOD |= {"--shapes", "--profile", "--calib", "--hardwareCompatibilityLevel"}
# Options that a rebuild writes itself, and those that only measure the engine or report on it.
_WITHOUT_EFFECT = re.compile(
    r"--(onnx|uff|uffInput|output|deploy|model|saveEngine|explicitBatch|maxBatch|batch|buildOnly|skipInference|device"
    r"|verbose|timingCacheFile|tempdir|monitorMemory|dump\w+|export\w+|load\w+|time[A-Z]\w+|save\w*DebugTensors"
    r"|avgRuns|duration|iterations|warmUp|idleTime|sleepTime|percentile|streams|infStreams|threads|exposeDMA"
    r"|(use|no)(CudaGraph|SpinWait)|(no|include)DataTransfers|useManagedMemory|useProfile|useRuntime"
    r"|separateProfileRun|persistentCacheRatio|allocationStrategy|weightStreamingBudget)"
)
_POLYGRAPHY = {
    **{name: name for name in ("--fp16", "--bf16", "--int8", "--fp8")},
    "--calibration-cache": "--calib",
    "--plugins": "--plugins",
    "--refittable": "--refit",
    "--weight-streaming": "--allowWeightStreaming",
    "--version-compatible": "--versionCompatible",
    "--strongly-typed": "--stronglyTyped",
    "--builder-optimization-level": "--builderOptimizationLevel",
    **{f"--trt-{bound}-shapes": f"--{bound}Shapes" for bound in ("min", "opt", "max")},
}
_POLYGRAPHY_WITHOUT_EFFECT = ("-o", "--output", "--convert-to", "--model-type", "-v", "--verbose")
_MAY_BE_A_PRECISION = re.compile(r"\$.*(prec|fp16|half|int8|dtype)|^--\$", re.IGNORECASE)


@dataclass(frozen=True)
class EarlierBuild:
    """How an engine was built before, in terms that hold for any builder and any release."""

    origin: str
    settings: ModelSettings = field(default_factory=ModelSettings)
    profiles: tuple[Profile, ...] = ()
    also_fp16: bool = False
    open_precision: str | None = None  # a word that may or may not lower the precision
    flags: Mapping[str, bool] = field(default_factory=dict)
    version_compatible: bool = False
    hardware_compatibility: str | None = None
    embeds_plugins: bool = False
    warnings: tuple[str, ...] = ()


def builds_by_engine(evaluation: Evaluation, targets: Targets, project: Project) -> Mapping[str, PlacedBuild]:
    """The project's own build of each engine, by the engine's path."""
    if not targets.builds.builds:
        return {}
    consumers = consumers_of(evaluation, targets, project)
    writing, reaching = defaultdict(list), defaultdict(list)
    for placed in targets.builds.builds:
        for output in placed.build.outputs:
            writing[path_key(output)].append(placed)
            reaching[path_key(parent(output))].append(placed)
        for each in (load for consumer in consumers[placed.build] if consumer.is_followed for load in consumer.loads):
            # A build of another version of the model tells how to build this one, but not from what.
            is_other_version = placed.build.outputs and each.load.slot.presence == "present"
            build = placed.build._replace(source=None) if is_other_version else placed.build
            reaching[path_key(each.load.slot.path)].append(placed._replace(build=build))
    found = {}
    for slot in (each.load.slot for each in evaluation.loads):
        candidates = writing.get(path_key(slot.path)) or reaching.get(path_key(slot.path))
        if not candidates and slot.presence == "pending":  # nothing has settled the file's name yet
            candidates = reaching.get(path_key(parent(slot.path)))
        if candidates:
            found[slot.path] = _agreed([each for each in candidates if not each.build.is_from_readme] or candidates)
    return found


def _agreed(candidates: Sequence[PlacedBuild]) -> PlacedBuild:
    """One build for several that make the same file. What they differ in is optional."""
    first = candidates[0].build
    calls = [each.build.call for each in candidates if each.build.call.tool == first.call.tool]
    words = {word: None for call in calls for word in call.args}
    shared = set.intersection(*(set(call.args) - call.optional for call in calls))
    args = (*first.call.args, *(word for word in words if word not in first.call.args))
    source = first.source if all(each.build.source == first.source for each in candidates) else None
    call = first.call._replace(args=args, optional=frozenset(words.keys() - shared))
    return candidates[0]._replace(build=first._replace(call=call, source=source))


def from_project(placed: PlacedBuild, storage: Storage) -> EarlierBuild:
    """Reads what is certain of a build command. The rest is named in a warning."""
    build, origin = placed.build, str(placed.build.origin)
    certain: list[str] = []
    unclear: list[str] = []
    for word, is_optional in _as_trtexec(build.call):
        if not _WITHOUT_EFFECT.fullmatch(option_name(word)):
            has_variable = "$" in word and option_name(word) not in (*_BOUNDS, "--shapes", "--calib")
            (unclear if is_optional or has_variable or not word.startswith("--") else certain).append(word)
    earlier = _from_options(certain, origin)
    unclear += [word for word in certain if "$" in word]
    lowering = (word for word in unclear if word in _PRECISIONS or _MAY_BE_A_PRECISION.search(word))
    warnings = []
    if unclear:
        names = listed(dict.fromkeys(printable(option_name(word)) for word in unclear))
        warnings.append(f"{origin} may also pass {names}, which cannot be carried over. Give what matters as options.")
    source = build.source if build.source and build.source.endswith((".onnx", ".etlt", ".uff")) else None
    if source and not storage.is_file(source):
        warnings += [] if "$" in source else [f"{origin} builds from {printable(source)}, which is not here."]
        source = None
    cache, plugins = earlier.settings.calibration, earlier.settings.plugins
    settings = earlier.settings._replace(
        source=source,
        calibration=_in_project(cache, placed, storage) if cache and "$" not in cache else None,
        plugins=tuple(_in_project(path, placed, storage) for path in plugins),
    )
    return replace(earlier, settings=settings, open_precision=next(lowering, None), warnings=tuple(warnings))


def from_lock(recipe: ModelSettings) -> EarlierBuild:
    """Reads the lock's recipe. A command in it is never run: only the settings and the options give one."""
    is_for_trtexec = not (recipe.source or "").endswith(".etlt")
    earlier = _from_options(recipe.args, LOCK) if is_for_trtexec else EarlierBuild(LOCK, recipe)
    return replace(
        earlier,
        settings=recipe._replace(args=earlier.settings.args, shapes=(), command=()),
        profiles=(parse_shapes(recipe.shapes),) if recipe.shapes else (),
        warnings=("The locked engine was built by a command, and none is set now.",) if recipe.command else (),
    )


def option_name(word: str) -> str:
    return word.partition("=")[0]


def _from_options(words: Sequence[str], origin: str) -> EarlierBuild:
    values = {name: value for name, _, value in (word.partition("=") for word in words)}
    precision = next((name for option, name in _PRECISIONS.items() if option in values), None)
    levels = {written: level for level, written in HARDWARE_LEVELS.items()}
    settings = ModelSettings(
        precision=precision,
        calibration=values.get("--calib") if precision == "int8" else None,  # trtexec passes over it otherwise
        plugins=tuple(dict.fromkeys(word.partition("=")[2] for word in words if option_name(word) in _PLUGINS)),
        args=tuple(word for word in words if option_name(word) not in _UNDERSTOOD),
    )
    return EarlierBuild(
        origin,
        settings,
        profiles=_profiles(words),
        also_fp16="--fp16" in values or "--best" in values,
        flags=dict(flag for option, flag in _FLAGS.items() if option in values),
        version_compatible=any(option in values for option in _COMPATIBLE),
        hardware_compatibility=levels.get(values.get("--hardwareCompatibilityLevel", "")),
        embeds_plugins="--setPluginsToSerialize" in values,
    )


def _profiles(words: Sequence[str]) -> tuple[Profile, ...]:
    """The shapes of each profile. An input is left out unless all of its dims are written out."""
    groups: dict[str, dict[str, dict[str, Shape | None]]] = defaultdict(lambda: defaultdict(dict))
    number = "0"
    for option, _, value in (word.partition("=") for word in words):
        number = value if option == "--profile" else number
        for item in re.sub(r"\$\{[^}]*\}", "$", value).split(",") if option in (*_BOUNDS, "--shapes") else ():
            name, _, dims = item.rpartition(":")
            is_literal = re.fullmatch(r"[0-9]{1,10}(x[0-9]{1,10})*", dims)
            groups[number][name.strip("'\"")][option] = tuple(map(int, dims.split("x"))) if is_literal else None
    profiles = []
    for _, inputs in sorted(groups.items(), key=lambda group: group[0].zfill(10)):
        profile = {}
        for name, given in inputs.items():
            # One shape alone stands for all three.
            best = given.get("--optShapes", given.get("--shapes"))
            low, high = given.get("--minShapes", best), given.get("--maxShapes", best)
            if low and best and high and len(low) == len(best) == len(high):
                profile[name] = Range(low, best, high)
        profiles.append(profile)
    return tuple(profiles)


def _as_trtexec(call: BuildCall) -> Iterator[tuple[str, bool]]:
    """Yields a call's options as trtexec spells them, each with whether it is optional. Some have no such spelling."""
    if call.tool in ("trtexec", "python"):
        yield from ((word, word in call.optional) for word in call.args)
    elif call.tool == "ultralytics":
        for word in call.args:
            name, _, value = word.partition("=")
            if name in ("half", "int8") and value.lower() not in ("false", "0", "none"):
                is_certain = value.lower() in ("true", "1", "") and word not in call.optional
                yield "--fp16" if name == "half" else "--int8", not is_certain
    else:
        translate = _of_polygraphy if call.tool == "polygraphy" else _of_tao_converter
        for index, word in enumerate(call.args):
            if word.startswith("-"):
                name, equals, value = word.partition("=")
                following = takewhile(lambda each: not each.startswith("-"), call.args[index + 1 :])
                values = [value] if equals else list(following)
                yield from ((each, bool(call.optional & {word, *values})) for each in translate(name, values))


def _of_polygraphy(name: str, values: list[str]) -> list[str]:
    option = _POLYGRAPHY.get(name)
    if option in _BOUNDS:
        return [f"{option}=" + ",".join(re.sub(r"[\[\] ]", "", each).replace(",", "x") for each in values)]
    if option in ("--calib", "--plugins", "--builderOptimizationLevel"):
        return [f"{option}={each}" for each in values if not each.endswith(".onnx")]
    return [option] if option else [] if name in _POLYGRAPHY_WITHOUT_EFFECT else [f"Polygraphy's {name}"]


def _of_tao_converter(name: str, values: list[str]) -> list[str]:
    value = values[0] if values else ""
    if name == "-p":
        tensor, *shapes = value.split(",")
        return [f"{option}={tensor}:{shape}" for option, shape in zip(_BOUNDS, shapes, strict=False)]
    known = {"-t": [] if value == "fp32" else [f"--{value}"], "-c": [f"--calib={value}"]}
    # A rebuild writes the others itself, and the key must never be shown.
    return known.get(name, [] if name in ("-k", "-e", "-d", "-o", "-m") else [f"tao-converter's {name}"])


def _in_project(written: str, placed: PlacedBuild, storage: Storage) -> str:
    """The project's file for a path as the builder sees it. One that only its image has stays as it is written."""
    build = placed.build
    places = [placed.environment.deployment.host_path(written, storage)] if placed.environment else []
    for seen, own in ((build.call.source, build.source), (build.call.output, next(iter(build.outputs), None))):
        if seen and own and posixpath.isabs(seen) == posixpath.isabs(written):
            step = posixpath.relpath(written, posixpath.dirname(seen) or ".")
            places.append(normalized(parent(own), step))
    return next((path for path in places if path and storage.is_file(path)), written)

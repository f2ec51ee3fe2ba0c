"""How to build an engine, with the origin of each value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from compat_matrix.features import first_version_with, lowest_capability_for, tensorrt_has
from compat_matrix.plugins import is_runtime_plugin, is_system_library
from compat_matrix.removals import trtexec_has, trtexec_options
from compat_matrix.runtimes import TENSORRT, TENSORRT_RTX
from compat_matrix.versions import dotted, parse_version
from trtcheck.checker.builds import PlacedBuild
from trtcheck.checker.project import Project
from trtcheck.findings import Fix
from trtcheck.formats.plan.facts import Plan, Profile
from trtcheck.origin import FROM_OPTIONS
from trtcheck.rebuild.conversion import Conversion, conversion_of
from trtcheck.rebuild.earlier_builds import LOCK, EarlierBuild, from_lock, from_project, option_name
from trtcheck.rebuild.jobs import BlockedError, Job, is_for_jetson
from trtcheck.rebuild.precision import (
    STRONGLY_TYPED,
    Precision,
    feasible_precision,
    find_precision,
    fp8_warning,
    io_types,
    quantization_flag,
    quantized_to,
    read_header,
    release_warning,
)
from trtcheck.rebuild.profiles import choose_profiles, joined, old_profiles, parse_shapes, shape_texts
from trtcheck.rebuild.sources import (
    OLD_ENGINE,
    Interface,
    Source,
    choose_source,
    wanted_interface,
)
from trtcheck.rules.removed import option_conversion, removed_options
from trtcheck.secrets import MASK
from trtcheck.settings import ModelSettings
from trtcheck.storage.paths import REGISTRY, store_of
from trtcheck.storage.stores import Storage
from trtcheck.text import listed, printable, quoted, shape_text, shell_line

DEFAULT_KEY_VARIABLE = "TAO_KEY"
_DLA_CORE = "--useDLACore"
_RTX_DEFAULT_GPUS = {"8.0", "8.6", "8.9", "12.0", "12.1"}  # and all later ones
_PREFIX_IS_DROPPED = "The new file has no Ultralytics metadata, such as the class names."
# Without these, or without one of their values, trtexec builds the same model.
_DISPENSABLE = ("--explicitBatch", "--explicitPrecision", "--minTiming", "--tacticSources", "--preview")


@dataclass(frozen=True)
class Ingredient:
    """One value of a recipe as it is shown, with its origin."""

    name: str
    value: str
    origin: str


@dataclass(frozen=True)
class Recipe:
    """Everything that a builder needs to know, whichever builder it is."""

    source: Source | None  # the user's own command may need none
    interface: Interface
    profiles: tuple[Profile, ...] = ()
    precision: str = "fp32"
    also_fp16: bool = False  # beside INT8 or FP8
    quantization: str | None = None  # the precision of the source's quantization nodes
    conversion: Conversion | None = None  # what gives the source that precision, where the builder cannot
    calibration: str | None = None
    calibration_algorithm: str | None = None
    io_types: Mapping[str, str] = field(default_factory=dict)
    version_compatible: bool = False
    hardware_compatibility: str = "none"
    compute_capabilities: tuple[str, ...] = ()  # for TensorRT-RTX; none leaves it at its default
    flags: Mapping[str, bool] = field(default_factory=dict)  # builder flags that differ from their defaults
    plugins: tuple[str, ...] = ()
    embeds_plugins: bool = False
    image: str | None = None  # to build in, in the place of the target's
    needs_own_image: bool = False  # only an image that has no known name, or is yet to be made, has the plugins
    args: tuple[str, ...] = ()
    key_env: str = DEFAULT_KEY_VARIABLE
    command: tuple[str, ...] = ()
    reshaped: bool = False
    ingredients: tuple[Ingredient, ...] = ()
    warnings: tuple[str, ...] = ()
    settings: ModelSettings = field(default_factory=ModelSettings)  # those that give this recipe with no old engine

    @property
    def reduced_precisions(self) -> list[str]:
        """The precisions that a builder must be allowed to use."""
        precisions = [] if self.precision == "fp32" else [self.precision]
        if self.quantization and self.quantization != self.precision:
            precisions.append(self.quantization)
        if self.also_fp16:
            precisions.append("fp16")
        return precisions


@dataclass(frozen=True)
class BuildSettings:
    """What the user has said: the options replace the settings."""

    from_file: ModelSettings
    options: ModelSettings

    @property
    def merged(self) -> ModelSettings:
        return self.from_file._replace(**{name: value for name, value in self.options._asdict().items() if value})

    def origin(self, name: str) -> str:
        return "the options" if getattr(self.options, name) else "the settings"


@dataclass(frozen=True)
class _Choices:
    """Each setting as the first to give it has it: the options, the settings, the project's build, or the lock."""

    user: BuildSettings
    earlier: tuple[EarlierBuild, ...]

    @cached_property
    def merged(self) -> ModelSettings:
        layers = (self.user.merged, *(each.settings for each in self.earlier))
        return ModelSettings._make(next(filter(None, values), values[0]) for values in zip(*layers, strict=True))

    def origin(self, name: str) -> str:
        giving = (each.origin for each in self.earlier if getattr(each.settings, name))
        return self.user.origin(name) if getattr(self.user.merged, name) else next(giving, "")

    def giving(self, has: Callable[[EarlierBuild], object]) -> EarlierBuild:
        """The first earlier build that has something, or else an empty one that stands for the old engine."""
        return next(filter(has, self.earlier), EarlierBuild(OLD_ENGINE))


def _own_command(job: Job, wanted: Interface, settings: BuildSettings, project: Project) -> Recipe:
    """The command knows how to build. What it writes is verified like any other engine."""
    chosen = settings.merged
    source = None
    if chosen.source:
        source = Source(chosen.source.replace("{model}", job.name), "onnx", settings.origin("source"))
    elif any("{source}" in word for word in chosen.command):
        source = choose_source(job, wanted, None, "", project)
    ingredients = [Ingredient("source", source.path, source.origin)] if source else []
    ingredients.append(Ingredient("command", shell_line(chosen.command), settings.origin("command")))
    return Recipe(
        source=source,
        interface=wanted,
        key_env=chosen.key_env or DEFAULT_KEY_VARIABLE,
        command=chosen.command,
        reshaped=bool(chosen.shapes),
        ingredients=tuple(ingredients),
        warnings=source.warnings if source else (),
        settings=chosen._replace(source=source.path if source else None),
    )


def write_recipe(
    job: Job, settings: BuildSettings, project: Project, *, own_command: bool, build: PlacedBuild | None = None
) -> Recipe:
    wanted, provenance = wanted_interface(job), job.load.engine.provenance
    if own_command:
        return _own_command(job, wanted, settings, project)
    earlier = [from_project(build, project.storage)] if build else []
    earlier += [from_lock(provenance.recipe)] if provenance and provenance.recipe else []
    choices = _Choices(settings, tuple(earlier))
    doubts_of_earlier = [text for each in earlier for text in each.warnings]
    try:
        source = choose_source(job, wanted, choices.merged.source, choices.origin("source"), project)
    except BlockedError as error:  # the project's build may tell which file is lacking
        error.finding = error.finding._replace(details=(*error.finding.details, *doubts_of_earlier))
        raise
    arg_origins, translations = _args(job, source, choices)
    chosen = choices.merged._replace(args=tuple(word for words in arg_origins.values() for word in words))
    version_compatible = bool(job.old.version_compatible or any(each.version_compatible for each in earlier))
    _refuse_silent_changes(job, wanted, chosen, version_compatible=version_compatible)
    precision, given_cache, mixed_with_fp16, warning = _precision(job, wanted, source, choices)
    calibration = None if job.strongly_typed else given_cache
    cache = read_header(calibration, project.storage.real) if calibration else None
    given_shapes, shaped = parse_shapes(chosen.shapes), choices.giving(lambda each: any(each.profiles))
    profiles = choose_profiles(job, wanted, source, given_shapes, shaped.profiles)
    conversion = precision.conversion
    if conversion and source.outline:  # it follows the recipe, which may know more than the old engine
        like = job.old._replace(profiles=profiles, inner_dtypes=("FP16",) if mixed_with_fp16 else ())
        conversion = conversion_of(source.outline, precision.name, given_cache, like)
    other_shapes = _other_shapes(job, profiles, shaped, given_shapes)
    types = io_types(job, wanted, source)
    level = choices.giving(lambda each: each.hardware_compatibility).hardware_compatibility
    hardware, dropped = _hardware_compatibility(job, level or job.old.hardware_compatibility or "none")
    capabilities, lost_gpus = _rtx_capabilities(job)
    plugins, in_image = _plugins(job, chosen, project.storage)
    image, elsewhere = _own_image(job, build) if in_image else (None, None)
    other_release = release_warning(cache, job) if cache else None
    doubts = (warning, dropped, other_release, fp8_warning(job, source), other_shapes, lost_gpus, elsewhere)
    warnings = [*filter(None, doubts), *translations, *source.warnings, *doubts_of_earlier]
    if job.old.prefix_bytes:
        warnings.append(_PREFIX_IS_DROPPED)
    if job.old.stripped and "--stripWeights" not in chosen.args:
        warnings.append("The old engine is stripped. The new one has the source's weights, and can be refitted.")
    recipe = Recipe(
        source=source,
        interface=wanted,
        profiles=profiles,
        precision=precision.name,
        conversion=conversion,
        also_fp16=precision.name != "fp16" and ("FP16" in types.values() or mixed_with_fp16),
        quantization=quantization_flag(job, source, chosen.args),
        calibration=calibration,
        calibration_algorithm=cache.algorithm if cache else None,
        io_types=types,
        version_compatible=version_compatible,
        hardware_compatibility=hardware,
        compute_capabilities=capabilities,
        flags=_builder_flags(job.old, choices.giving(lambda each: each.flags).flags),
        plugins=plugins,
        embeds_plugins=bool(job.load.engine.embedded) or any(each.embeds_plugins for each in earlier),
        image=image,
        needs_own_image=bool(elsewhere),
        args=chosen.args,
        key_env=chosen.key_env or DEFAULT_KEY_VARIABLE,
        reshaped=bool(given_shapes or other_shapes),
        warnings=tuple(warnings),
    )
    repeatable = chosen._replace(
        source=source.path,
        precision=precision.name,
        shapes=shape_texts(profiles),
        calibration=given_cache,
        plugins=plugins,
        args=(*chosen.args, *["--fp16"] * (mixed_with_fp16 and source.kind == "onnx" and "--fp16" not in chosen.args)),
        command=(),
    )
    ingredients = _ingredients(recipe, source, precision, job, choices)
    ingredients += (Ingredient("args", shell_line(words), origin) for origin, words in arg_origins.items() if words)
    return replace(recipe, ingredients=tuple(ingredients), settings=repeatable)


def _precision(
    job: Job, wanted: Interface, source: Source, choices: _Choices
) -> tuple[Precision, str | None, bool, str | None]:
    """The precision, its calibration cache, whether FP16 goes with it, and a warning."""
    chosen, user, nvinfer = choices.merged, choices.user.merged, job.load.slot.nvinfer
    cache = chosen.calibration.replace("{model}", job.name) if chosen.calibration else None
    cache = cache or (nvinfer.file("int8-calib-file") if nvinfer and nvinfer.precision == "int8" else None)
    if chosen.precision and (user.precision or not user.calibration):
        precision = Precision(chosen.precision, choices.origin("precision"))
    else:
        precision = Precision("int8", "the calibration cache") if cache else find_precision(job, wanted, source)
    is_chosen, old_types = bool(user.precision or user.calibration), job.old.inner_dtypes or ()
    stated = choices.giving(lambda each: each.settings.precision or each.open_precision)
    if not is_chosen and stated.open_precision and precision.name == "fp32" and precision.assumed:
        raise BlockedError(
            f"{stated.origin} may pass {printable(stated.open_precision)}, and no engine shows whether it did.",
            "Choose the precision with --precision.",
        )
    is_lowered = is_chosen or precision.name == "int8" or quantized_to(source) or precision.origin == LOCK
    if "INT8" in old_types and chosen.precision and not is_lowered:
        raise BlockedError(
            f"The old engine has INT8 tensors, but {precision.origin} builds in {precision.name.upper()}.",
            Fix("To keep INT8, give its cache with --calibration.").otherwise("choose another with --precision"),
        )
    with_fp16 = precision.name in ("int8", "fp8") and "FP16" in old_types
    with_fp16 |= (
        precision.name not in ("fp32", "fp16") and precision.name == stated.settings.precision and stated.also_fp16
    )
    precision, warning = feasible_precision(precision, job, source, cache)
    cache = cache if precision.name == "int8" else None
    weights = source.outline.weight_dtypes if source.outline else ()
    if with_fp16 and job.strongly_typed and quantized_to(source) and "FP16" not in weights:
        warning = (
            f"The engine had FP16 beside {precision.name.upper()}, but {job.environment.library_version} takes "
            "precision from the model, where the layers that are not quantized are FP32."
        )
        if not is_chosen:
            fix = Fix("Quantize the model again with FP16 for the other layers, and give that with --source.")
            raise BlockedError(warning, fix.otherwise(f"accept FP32 for them with --precision {precision.name}"))
    return precision, cache, with_fp16, warning


def _other_shapes(job: Job, profiles: Sequence[Profile], shaped: EarlierBuild, given: Profile) -> str | None:
    """Warns where an earlier build's shapes take the place of the old engine's."""
    for new, old, built in zip(profiles, old_profiles(job), shaped.profiles, strict=False):
        for name in sorted((new.keys() & old.keys() & built.keys()) - given.keys()):
            now, was = (each[name].values or each[name] for each in (new, old))
            if (now.min, now.max) != (was.min, was.max):
                return (
                    f"The old engine takes {quoted(name)} from {shape_text(was.min)} to {shape_text(was.max)}, and "
                    f"{shaped.origin} builds for other shapes. Give the old ones with --shapes to keep them."
                )
    return None


def _args(job: Job, source: Source, choices: _Choices) -> tuple[dict[str, tuple[str, ...]], list[str]]:
    """The further options by their origin, and a warning for each change. Of two with one name, the first holds."""
    own, warnings = _translated(choices.user.merged.args, job, source)
    found = {choices.user.origin("args"): own}
    is_tao, nvinfer = source.kind.startswith("etlt"), job.load.slot.nvinfer
    # The lock's are those of the last rebuild, so it has nothing to add to any that are given now.
    for each in [each for each in choices.earlier if each.settings.args and not (own and each.origin == LOCK)][:1]:
        names = set(map(option_name, own))
        words = [word for word in each.settings.args if option_name(word) not in names]
        found[each.origin], changes = (tuple(words), []) if is_tao else _carried_over(words, job, each.origin)
        warnings += changes
    values = dict(word.partition("=")[::2] for words in found.values() for word in words)
    if nvinfer and nvinfer.number("enable-dla") and not values.keys() & {"-u", _DLA_CORE}:
        core = values[_DLA_CORE] = str(nvinfer.number("use-dla-core"))
        # DeepStream lets the GPU run the layers that the DLA cannot.
        found[nvinfer.path] = ("-u", core) if is_tao else (f"{_DLA_CORE}={core}", "--allowGPUFallback")
    is_inherited = _DLA_CORE in values and _DLA_CORE not in map(option_name, own)
    if is_inherited and values[_DLA_CORE] != "-1" and not is_for_jetson(job):
        raise BlockedError(
            f"{list(found)[-1]} builds for a DLA, which only a Jetson has.",
            "Name the Jetson with --jetpack and --gpu, or take the DLA out of that file.",
        )
    return found, warnings


def _carried_over(words: Sequence[str], job: Job, origin: str) -> tuple[tuple[str, ...], list[str]]:
    """An earlier build's options as the target takes them. One that has no successor is left out."""
    removed = {each.word: each.rewritten for each in removed_options(words, job.version)}
    kept, warnings = [], []
    for word in words:
        new, name = removed.get(word, word), option_name(word)
        is_too_new = name in trtexec_options() and word not in removed and not trtexec_has(job.version, name)
        if job.is_rtx or is_too_new:  # only the Python API builds for TensorRT-RTX, and it takes no such options
            new = None
        if new != word and not (name == STRONGLY_TYPED and job.strongly_typed):
            change = f"becomes {printable(new)}" if new else "is left out"
            warnings.append(f"For {job.environment.library_version}, {printable(word)} of {origin} {change}.")
        kept += [new] if new else []
    return tuple(kept), warnings


def _translated(args: tuple[str, ...], job: Job, source: Source) -> tuple[tuple[str, ...], list[str]]:
    """The args as the target's trtexec takes them, and a warning for each change. One that has no successor blocks."""
    version = job.version if job.runtime.product == TENSORRT else first_version_with("always-strongly-typed")
    removed = {each.word: each for each in removed_options(args, version)}
    library = job.environment.library_version
    lost = [each for word, each in removed.items() if not (each.rewritten or word.startswith(_DISPENSABLE))]
    if lost:
        names = listed(dict.fromkeys(printable(each.name) for each in lost), "or")
        fix = option_conversion(lost, source.path) or Fix()
        text = f"Remove {'them' if lost[1:] else 'it'} from args. {fix.text}"
        raise BlockedError(f"{library} has no {names}.", fix._replace(text=text.strip()))
    warnings = [
        f"{library} has no {printable(each.name)}, so "
        + (f"{printable(each.rewritten)} is passed." if each.rewritten else "it is left out.")
        for each in removed.values()
    ]
    return tuple(filter(None, (removed[word].rewritten if word in removed else word for word in args))), warnings


def _refuse_silent_changes(job: Job, wanted: Interface, chosen: ModelSettings, *, version_compatible: bool) -> None:
    if hidden := [option_name(word) for word in chosen.args if MASK in word]:
        raise BlockedError(
            f"The value of {printable(hidden[0])} may be a secret, so it was not recorded.", "Give it with --arg."
        )
    if not all(tensor.linear for tensor in wanted.tensors) and not any("IOFormats" in word for word in chosen.args):
        example = "hwc8" if job.strongly_typed else "fp16:hwc8"
        raise BlockedError(
            "The old engine has tensors in a vectorized format, and a new one would take plain ones.",
            Fix(
                "Give the formats, as in:",
                snippet=(f"--arg=--inputIOFormats={example} --arg=--outputIOFormats={example}",),
            ),
        )
    if version_compatible and not job.has("version-compatible"):
        needed = dotted(first_version_with("version-compatible"))
        raise BlockedError(
            f"The old engine is version-compatible, which needs TensorRT {needed}.", "Choose a later target."
        )


def _hardware_compatibility(job: Job, level: str) -> tuple[str, str | None]:
    oldest_gpu = min(parse_version(gpu.compute_capability) for gpu in job.gpus)
    # JetPack has no hardware compatibility at all.
    if level == "none" or (job.has(level) and oldest_gpu >= lowest_capability_for(level) and not is_for_jetson(job)):
        return level, None
    return (
        "none",
        f"The target does not allow the old engine's hardware compatibility ({level}), so the new one has none.",
    )


def _builder_flags(old: Plan, earlier: Mapping[str, bool]) -> dict[str, bool]:
    """A plan does not say which single weights are refittable, so all of them become so."""
    flags = dict(earlier)
    if old.refit == "identical" and "refit" not in flags:
        flags["refit_identical"] = True
    elif old.refit in ("all", "individual") or any(is_runtime_plugin(each.name) for each in old.plugins or ()):
        flags["refit"] = True
    if old.weight_streaming:
        flags["weight_streaming"] = True
    if old.tf32 is False:
        flags["tf32"] = False
    return flags


def _rtx_capabilities(job: Job) -> tuple[tuple[str, ...], str | None]:
    """The GPUs that a TensorRT-RTX plan must name, and a warning. It keeps those that the old one served.

    No list can say "and all later GPUs", which only the builder's default has.
    """
    if not job.is_rtx:
        return (), None
    old, is_same_product = job.old, job.old.product == TENSORRT_RTX
    wanted = {gpu.compute_capability for gpu in job.gpus}
    wanted.update(old.compute_capabilities or () if is_same_product else ())
    had_later = is_same_product and (
        old.unnamed_gpus
        or ("12.1" in (old.compute_capabilities or ()) and not tensorrt_has(old.version, "names-12.1", TENSORRT_RTX))
    )
    is_unnameable = "12.1" in wanted and not job.has("names-12.1")
    if (had_later or is_unnameable) and wanted <= _RTX_DEFAULT_GPUS:
        return (), None
    if is_unnameable:
        if any(gpu.compute_capability == "12.1" for gpu in job.gpus):
            others = listed(sorted(wanted - _RTX_DEFAULT_GPUS))
            raise BlockedError(
                f"{job.environment.library_version} cannot build one plan for 12.1 and {others}.",
                "Choose a later TensorRT-RTX.",
            )
        wanted.remove("12.1")
    lost = "A plan that names its GPUs cannot also serve all later ones, as the old engine did."
    return tuple(sorted(wanted, key=parse_version)), lost if had_later or is_unnameable else None


def _own_image(job: Job, build: PlacedBuild | None) -> tuple[str | None, str | None]:
    """The image to build in when only an image has the plugins, or else a warning that it must be made first."""
    address = job.runtime.image or ""
    if address.startswith(REGISTRY):
        return address.removeprefix(REGISTRY), None
    builder = build.environment if build and not build.is_guessed else None
    changed = [each for each in (builder, job.target) if each and each.deployment.custom_image]
    for each in changed:
        # An option that moves the target to another release does not move the image that was built from the old one.
        is_current = each.library_version == job.environment.library_version and not (
            each.target.origins.get("triton") or each.target.origins.get("image") == FROM_OPTIONS
        )
        if each.deployment.image_tag and is_current:
            return each.deployment.image_tag, None
    if not changed:
        return None, None
    return None, (
        f"Only the project's own image has the plugins. Build that image with {job.environment.library_version}, "
        "and run this inside it."
    )


def _plugins(job: Job, chosen: ModelSettings, storage: Storage) -> tuple[tuple[str, ...], bool]:
    """The plugin libraries, and whether one of them exists only inside an image."""
    declared = [
        each.library.path if each.library and store_of(each.library.path) != "image" else each.written
        for each in job.load.libraries.declared
    ]
    declared = [path for path in declared if not is_system_library(path)]
    plugins = chosen.plugins or tuple(dict.fromkeys(declared if job.old.plugins != () else ()))
    if job.load.engine.embedded and not plugins:
        raise BlockedError(
            "The old engine carries a plugin library, which must be compiled for the new TensorRT.",
            "Compile it, and give it with --plugin.",
        )
    return plugins, not all(map(storage.real.is_file, plugins))


def _ingredients(recipe: Recipe, source: Source, precision: Precision, job: Job, choices: _Choices) -> list[Ingredient]:
    given, shaped = parse_shapes(choices.merged.shapes), choices.giving(lambda each: any(each.profiles))
    gpu_origin = "the target" if job.target.gpus else f"assumed, as in {OLD_ENGINE}"
    found = [
        Ingredient("source", source.path, source.origin),
        Ingredient("for", f"{job.environment.library_version}, {', '.join(map(str, job.gpus))}", gpu_origin),
        Ingredient("precision", precision.name, precision.origin),
    ]
    for number, profile in enumerate(recipe.profiles):
        for name, bounds in profile.items():
            label = f"{name} values" if bounds.values else name
            value = f"{label} {' / '.join(map(joined, (bounds.values or bounds)[:3]))}"
            is_earlier = any(name in each for each in shaped.profiles[number : number + 1])
            origin = shaped.origin if is_earlier else recipe.interface.origin or "the source"
            origin = choices.origin("shapes") if name in given else origin
            found.append(Ingredient(f"profile {number}", value, origin))
    flagged = choices.giving(lambda each: each.flags)
    optional = (
        ("weights", source.weights, OLD_ENGINE),
        (
            "calibration",
            recipe.calibration,
            choices.origin("calibration") or "the DeepStream config",
        ),
        ("types", ", ".join(f"{name} {dtype}" for name, dtype in recipe.io_types.items()), recipe.interface.origin),
        (
            "compatible",
            "across versions" if recipe.version_compatible else "",
            choices.giving(lambda each: each.version_compatible).origin,
        ),
        (
            "hardware",
            recipe.hardware_compatibility.replace("none", ""),
            choices.giving(lambda each: each.hardware_compatibility).origin,
        ),
        *(
            ("flags", name if is_set else f"no {name}", flagged.origin if name in flagged.flags else OLD_ENGINE)
            for name, is_set in recipe.flags.items()
        ),
        ("plugins", ", ".join(recipe.plugins), choices.origin("plugins") or "the target"),
        ("image", recipe.image, "the project, since only it has the plugins"),
    )
    return found + [Ingredient(name, value, origin) for name, value, origin in optional if value]

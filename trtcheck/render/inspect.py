"""What `inspect` found, as text and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from compat_matrix.plugins import is_runtime_plugin
from compat_matrix.runtimes import PRODUCT_NAMES, TENSORRT
from compat_matrix.versions import dotted
from trtcheck.formats.carriers.member import Wrapper
from trtcheck.formats.engines import Engine
from trtcheck.formats.image import ImageContents, ImageFacts, ImageRepository, OtherCopy
from trtcheck.formats.libraries.facts import Library, apparent_plugins
from trtcheck.formats.plan.envelope import LEAN_RUNTIME
from trtcheck.formats.plan.facts import ABSENT, ENGINE, UNREADABLE, Plan, Plugin, Profile, Range, Shape, Tensor
from trtcheck.render.page import Line, Page, fields, table
from trtcheck.rules.containers import Fit, image_variant
from trtcheck.rules.files import describe_kind
from trtcheck.rules.gpu import built_for
from trtcheck.rules.load import Load
from trtcheck.rules.way_out import wheel_pins
from trtcheck.text import counted, shape_text, size_text


@dataclass(frozen=True)
class Inspected:
    """A file or a plan inside one, with where it loads."""

    load: Load
    fit: Fit
    stacks: tuple[str, ...] = ()
    library: Library | None = None
    carried: tuple["Inspected", ...] = ()
    is_for_python: bool = False  # it lies in a project that pins TensorRT, and in no model of Triton's


def image_page(address: str, facts: ImageFacts, contents: ImageContents) -> Page:
    def sourced(name: str, text: str | None) -> str | None:
        return f"{text} (from {facts.origins[name]})" if text and name in facts.origins else text

    rows = [
        ("digest", facts.digest),
        ("platform", facts.platform),
        (PRODUCT_NAMES[facts.product], sourced("tensorrt", facts.tensorrt) or f"unknown. {facts.why_unknown}"),
        ("loaded by", facts.loaded_by),
        *(("other copy", _copy_text(copy)) for copy in facts.other_copies),
        ("CUDA", sourced("cuda", facts.cuda)),
        ("Triton", sourced("triton", facts.triton)),
        ("release", sourced("release", facts.release)),
        ("backends", sourced("backends", _backends_text(facts))),
        ("arguments", sourced("triton_args", facts.triton_args)),
        ("preloads", sourced("preload", ", ".join(facts.preload))),
        ("library path", sourced("library_path", ":".join(facts.library_path))),
        *(("repository", _repository_text(repository)) for repository in contents.repositories),
        *(("plan", path) for path in contents.plans),
        *(("library", path) for path in contents.libraries),
        *(("doubt", doubt) for doubt in facts.doubts),
    ]
    return [Line(address, style="bold", wraps=False), *fields(rows)]


def _copy_text(copy: OtherCopy) -> str:
    loader = f", which {copy.loaded_by} loads" if copy.loaded_by else ""
    return f"{copy.version} in {copy.location}{loader}"


def _backends_text(facts: ImageFacts) -> str | None:
    if not (facts.triton or facts.release or facts.backends):
        return None
    if facts.backends is None:
        return ", ".join([*facts.added_backends, "those of the layers that were not read"])
    return ", ".join(facts.backends) or "none"


def _repository_text(repository: ImageRepository) -> str:
    if repository.models is None:
        return f"{repository.path}, which is not in the layers that were read"
    return f"{repository.path}: {', '.join(repository.models) or 'no models'}"


def image_entry(address: str, facts: ImageFacts, contents: ImageContents) -> dict[str, Any]:
    return {
        "address": address,
        "digest": facts.digest,
        "platform": facts.platform or None,
        "product": facts.product if facts.tensorrt else None,
        "tensorrt": facts.tensorrt,
        "loaded_by": facts.loaded_by or None,
        "why_unknown": facts.why_unknown,
        "other_copies": [
            {"version": copy.version, "location": copy.location, "loaded_by": copy.loaded_by or None}
            for copy in facts.other_copies
        ],
        "cuda": facts.cuda,
        "triton": facts.triton,
        "release": facts.release,
        "backends": facts.backends,
        "added_backends": facts.added_backends,
        "triton_args": facts.triton_args,
        "preload": facts.preload,
        "library_path": facts.library_path,
        "working_directory": facts.working_directory,
        "doubts": facts.doubts,
        "origins": dict(facts.origins),
        "repositories": [{"path": each.path, "models": each.models} for each in contents.repositories],
        "plans": contents.plans,
        "libraries": contents.libraries,
    }


def inspect_document(
    files: Sequence[Inspected], images: Sequence[tuple[str, ImageFacts, ImageContents]] = ()
) -> dict[str, Any]:
    return {
        "files": [{**_entry(file), "plans": [_carried_entry(plan) for plan in file.carried]} for file in files],
        "images": [image_entry(address, facts, contents) for address, facts, contents in images],
    }


def _carried_entry(carried: Inspected) -> dict[str, Any]:
    plan = carried.load.plan
    return {**_entry(carried), "member": plan.member, "carrier": plan.carrier}


def _entry(inspected: Inspected) -> dict[str, Any]:
    load, fit, library = inspected.load, inspected.fit, inspected.library
    plan = load.plan
    return {
        "path": plan.path,
        "kind": plan.kind,
        "size": plan.size,
        "product": plan.product,
        "tensorrt": plan.tensorrt,
        "serialization_tag": plan.serialization_tag,
        "compute_capabilities": plan.compute_capabilities,
        "multiprocessors": plan.multiprocessors,
        "integrated_gpu": plan.integrated_gpu,
        "platform": plan.platform,
        "version_compatible": plan.version_compatible,
        "hardware_compatibility": plan.hardware_compatibility,
        "refit": plan.refit,
        "weight_streaming": plan.weight_streaming,
        "tf32": plan.tf32,
        "stripped": plan.stripped,
        "weights_memory": plan.weights_memory,
        "context_memory": plan.context_memory,
        "plugins": None if plan.plugins is None else [_plugin_entry(plugin) for plugin in plan.plugins],
        "tensors": None if plan.tensors is None else [_tensor_entry(tensor) for tensor in plan.tensors],
        "profiles": None if plan.profiles is None else [_profile_entry(profile) for profile in plan.profiles],
        "max_batch_size": plan.max_batch_size,
        "prefix_bytes": plan.prefix_bytes,
        "metadata": plan.metadata,
        "etlt_input": plan.etlt_input,
        "damage": plan.damage,
        "unread": plan.unread,
        "embedded_libraries": _embedded_entries(load.engine),
        "containers": fit.containers if plan.is_sound_engine else None,
        "possible_containers": fit.possible if plan.is_sound_engine else None,
        "library": _library_entry(library) if library else None,
    }


def _plugin_entry(plugin: Plugin) -> dict[str, Any]:
    return {"name": plugin.name, "version": plugin.version, "namespace": plugin.namespace}


def _tensor_entry(tensor: Tensor) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "mode": tensor.mode,
        "dtype": tensor.dtype,
        "shape": tensor.shape,
        "linear": tensor.linear,
        "is_shape_tensor": tensor.is_shape_tensor,
    }


def _profile_entry(profile: Profile) -> dict[str, Any]:
    return {name: _range_entry(bounds) for name, bounds in profile.items()}


def _range_entry(bounds: Range) -> dict[str, Any]:
    return {
        "min": bounds.min,
        "opt": bounds.opt,
        "max": bounds.max,
        "values": _range_entry(bounds.values) if bounds.values else None,
    }


def _embedded_entries(engine: Engine) -> list[dict[str, Any]] | None:
    if engine.plan.embedded_libraries is None:
        return None
    plugin_libraries = iter(engine.embedded)
    entries = []
    for section in engine.plan.embedded_libraries:
        is_runtime = section.name == LEAN_RUNTIME
        library = None if is_runtime else next(plugin_libraries, None)
        entries.append(
            {
                "kind": "lean-runtime" if is_runtime else "plugin-library",
                "offset": section.offset,
                "size": section.size,
                "library": _library_entry(library) if library else None,
            }
        )
    return entries


def _library_entry(library: Library) -> dict[str, Any]:
    details = {
        "cpu": library.cpu,
        "soname": library.soname,
        "needed": library.needed,
        "run_paths": library.run_paths,
        "symbol_versions": {family: dotted(version) for family, version in sorted(library.symbol_versions.items())},
        "undefined_symbols": sorted(library.undefined),
        "gpu_code": None if library.gpu_code is None else [str(code) for code in library.gpu_code],
        "plugin_names": apparent_plugins(library),
    }
    if library.problem or library.opaque:
        return {"problem": library.problem, **dict.fromkeys(details)}
    return {"problem": None, **details}


def file_page(file: Inspected) -> Page:
    page = [Line(file.load.plan.path, style="bold", wraps=False)]
    if (provenance := file.load.engine.provenance) and provenance.state != "agrees":
        page += fields([("read from", f"{provenance.lock}, since the file is not here")])
    if file.library:
        return page + _library_fields(file.library)
    if not file.carried:
        return page + _plan_page(file)
    page += fields([("holds", counted(len(file.carried), "plan"))])
    for carried in file.carried:
        page += [Line(), Line(carried.load.plan.member or "", "  ", "bold", wraps=False), *_plan_page(carried)]
    return page


def _wrapper_fields(wrapper: Wrapper | None) -> list[tuple[str, str | None]]:
    if wrapper is None:
        return []
    device = [wrapper.gpu, wrapper.compute_capability and f"compute capability {wrapper.compute_capability}"]
    if wrapper.hardware_compatible:
        device.append("hardware-compatible")
    return [
        ("carrier", wrapper.carrier),
        ("ABI", wrapper.abi),
        ("device", ", ".join(filter(None, device))),
        ("saved for", wrapper.platform),
        ("names", wrapper.names_file),
    ]


def _plan_page(inspected: Inspected) -> Page:
    load, plan = inspected.load, inspected.load.plan
    recorded = _wrapper_fields(load.engine.wrapper)
    if plan.damage or plan.kind == "empty":
        label = "unreadable" if plan.kind == UNREADABLE else "damaged"
        damage = plan.damage or "The file is empty."
        return fields([*recorded, (label, damage), ("built with", plan.tensorrt and plan.builder)])
    if plan.kind == ABSENT:
        return fields([*recorded, ("not read", "The file is missing, or its path is absolute or has '..' in it.")])
    if plan.kind != ENGINE:
        return fields([*recorded, ("not a plan", f"It is {describe_kind(plan)[0]}."), ("holds", _etlt_contents(plan))])
    page = fields([*recorded, *_engine_fields(inspected)])
    if plan.tensors:
        page += [Line(), *_tensor_table(plan)]
    for inner in load.engine.embedded:
        page += [Line(), Line("Embedded plugin library", "  ", "bold"), *_library_fields(inner)]
    return page


def _etlt_contents(plan: Plan) -> str | None:
    if plan.etlt_input is None:
        return None
    if not plan.etlt_input:
        return "an ONNX model, so tao-converter takes -p"
    return f"a UFF model with the input {plan.etlt_input}, so tao-converter takes -d"


def _gpu_text(plan: Plan) -> str:
    parts = [built_for(plan) if plan.compute_capabilities else "unknown"]
    if plan.multiprocessors:
        parts.append(counted(plan.multiprocessors, "multiprocessor"))
    if plan.integrated_gpu:
        parts.append("integrated")
    if plan.unnamed_gpus:
        parts.append("and GPUs that trtcheck cannot name")
    return ", ".join(parts)


def _compatibility_text(plan: Plan) -> str:
    parts = []
    if plan.version_compatible:
        parts.append("version-compatible (it carries a lean runtime)")
    if plan.hardware_compatibility not in (None, "none"):
        parts.append(f"hardware: {plan.hardware_compatibility}")
    return ", ".join(parts)


def _settings_text(plan: Plan) -> str:
    """Spells the build settings that differ from the builder's defaults."""
    refit = plan.refit not in (None, "none") and f"refittable ({plan.refit})"
    settings = (refit, plan.weight_streaming and "weight streaming", plan.tf32 is False and "no TF32")
    return ", ".join(setting for setting in settings if setting)


def _memory_text(plan: Plan) -> str:
    parts = [f"{size_text(plan.weights_memory)} of weights"] if plan.weights_memory else []
    if plan.context_memory and any(plan.context_memory):
        parts.append(f"{size_text(max(plan.context_memory))} for each context")
    return f"at least {' and '.join(parts)}" if parts else ""


def _plugin_text(plugin: Plugin) -> str:
    name = f"{plugin.namespace}::{plugin.name}" if plugin.namespace else plugin.name
    origin = " (part of the runtime)" if is_runtime_plugin(plugin.name, plugin.namespace) else ""
    return f"{name} v{plugin.version}{origin}"


def _engine_fields(inspected: Inspected) -> list[tuple[str, str | None]]:
    load, plan, fit = inspected.load, inspected.load.plan, inspected.fit
    containers = (
        f"tritonserver {fit.describe()} ({image_variant(load)})" if fit else "no Triton container in the matrix"
    )
    has_no_server = inspected.is_for_python or bool(plan.prefix_bytes)  # none loads an export of Ultralytics' as it is
    jetpacks = [each for each in inspected.stacks if each.startswith("JetPack")]
    pins = [] if plan.integrated_gpu else wheel_pins(plan.version, plan.product or TENSORRT)
    return [
        (
            "built with",
            plan.builder + (f", serialization tag {plan.serialization_tag}" if plan.serialization_tag else ""),
        ),
        ("built for", _gpu_text(plan)),
        ("platform", plan.platform or (f"unknown (tag {plan.platform_tag})" if plan.platform_tag else "not recorded")),
        ("compatible", _compatibility_text(plan)),
        ("settings", _settings_text(plan)),
        ("weights", "stripped: it computes nonsense until it is refitted" if plan.stripped else None),
        ("memory", _memory_text(plan)),
        ("batch", f"implicit, up to {plan.max_batch_size}" if plan.max_batch_size else None),
        ("plugins", "unknown" if plan.plugins is None else ", ".join(map(_plugin_text, plan.plugins)) or "none"),
        ("prefix", f"{plan.prefix_bytes:,} bytes of Ultralytics metadata" if plan.prefix_bytes else None),
        ("not read", plan.unread),
        ("loads in", ", ".join(jetpacks) if has_no_server else containers),
        ("also in", None if has_no_server else ", ".join(inspected.stacks)),
        ("wheel", f"pip install {' '.join(pins[0])}" if len(pins) == 1 else None),
    ]


def _range_text(bounds: Range | None, shape: Shape) -> str:
    """Spells an input's range. Empty where the profile says no more than the tensor's shape."""
    if bounds is None or (bounds.values is None and bounds.min == bounds.max == shape):
        return ""
    shown = bounds.values or bounds
    text = " / ".join(map(shape_text, (shown.min, shown.opt, shown.max)))
    return f"values {text}" if bounds.values else text


def _tensor_table(plan: Plan) -> Page:
    # Users copy a profile's number into instance_group, so it must be the engine's own.
    profiles = {
        number: profile
        for number, profile in enumerate(plan.profiles or ())
        if any(_range_text(profile.get(tensor.name), tensor.shape) for tensor in plan.inputs)
    }
    header = ["", "name", "type", "shape", *(f"profile {number}: min / opt / max" for number in profiles)]
    rows = [
        [
            t.mode,
            t.name,
            t.dtype,
            shape_text(t.shape),
            *(_range_text(profile.get(t.name), t.shape) for profile in profiles.values()),
        ]
        for t in plan.tensors or ()
    ]
    return table([header, *rows], "  ")


def _library_fields(library: Library) -> Page:
    if library.problem:
        return fields([("damaged", library.problem)])
    undefined = counted(len(library.undefined), "symbol")
    if library.unversioned:
        undefined += f", such as {', '.join(sorted(library.unversioned)[:5])}"
    versions = [f"{family}_{dotted(version)}" for family, version in sorted(library.symbol_versions.items())]
    plugins = None if library.opaque else apparent_plugins(library)
    return fields(
        [
            ("library for", library.cpu),
            ("soname", library.soname),
            ("needs", ", ".join(library.needed)),
            ("run paths", ", ".join(library.run_paths)),
            ("symbol versions", None if library.opaque else ", ".join(versions)),
            ("undefined", undefined),
            ("GPU code", "unknown" if library.gpu_code is None else ", ".join(map(str, library.gpu_code)) or "none"),
            ("likely plugins", ", ".join(plugins or ()) or "none recognised"),
        ]
    )

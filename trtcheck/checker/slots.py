"""The paths at which a Triton model or a DeepStream config expects its engines."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from compat_matrix.features import tensorrt_has
from compat_matrix.gpus import Gpu
from compat_matrix.triton import has_feature
from trtcheck.formats.deepstream import ENGINE_KEY, NvinferConfig, NvinferEntry, Obstacle, SourceModel
from trtcheck.formats.plan.facts import LFS_POINTER
from trtcheck.formats.plan.recognise import Recognised, recognise
from trtcheck.formats.triton.arguments import TRUE
from trtcheck.formats.triton.llm import awaits_engines, engine_parameters
from trtcheck.formats.triton.repository import LLM_BACKEND, PLAN_FILE, Backend, Model, detect_backend, parameter
from trtcheck.formats.triton.templates import template_file, unfilled_config, written_string
from trtcheck.rules.config.model import GPU_KEY, is_multi_device
from trtcheck.rules.layout import awaits_version, awaits_weights, usual_file
from trtcheck.rules.load import Slot
from trtcheck.storage.paths import beside, is_address, join, parent
from trtcheck.storage.source import Listing
from trtcheck.storage.stores import Storage
from trtcheck.targets.environment import Environment, PluginPath, deployment_of, server_of
from trtcheck.targets.target import Deployment
from trtcheck.text import printable, quoted, shape_text

CARRIER_BACKENDS = ("pytorch", "onnxruntime", "tensorflow")

_PARSER_FEATURES = {"UFF": "uff-parser", "Caffe": "caffe-parser"}
_EXPORT = "Export the model to ONNX, and name that with onnx-file."


def model_slots(model: Model, environment: Environment | None, storage: Storage) -> Iterator[Slot]:
    template = model.config_path if unfilled_config(model) else template_file(model)
    if template:
        yield from _template_slots(model, template, environment, storage)
        return
    if _awaits_engine(model):
        yield _pending_slot(model)
        return
    # With a config that cannot be read, a model.plan is still worth checking.
    if model.is_tensorrt or not model.backend.name:
        for version in model.versions:
            yield from _version_slots(model, version, environment, storage)
    for key, written in engine_parameters(model).items():
        yield from _llm_slots(model, key, written, deployment_of(environment), storage)


def _awaits_engine(model: Model) -> bool:
    if model.backend == Backend():  # the file that is yet to come decides, and it may be a plan
        return not model.syntax_error and (awaits_version(model) or awaits_weights(model))
    return awaits_engines(model) or (model.is_tensorrt and awaits_version(model))


def _pending_slot(model: Model) -> Slot:
    """An engine that is made at deploy time has a verdict too, even where nothing names its file yet."""
    if model.backend.name == LLM_BACKEND:
        return Slot(model.path, presence="pending", model=model)
    return Slot(usual_file(model, max(model.versions, default=1)), presence="pending", model=model)


def _template_slots(model: Model, template: str, environment: Environment | None, storage: Storage) -> list[Slot]:
    """The engines that are there are judged, but not against a config that is still to be filled in."""
    try:
        text = storage.read_text(template)
    except OSError:
        text = ""
    written = Backend(*(written_string(text, key) for key in ("backend", "platform", "default_model_filename")))
    backend = detect_backend(model.name, written, next(iter(model.contents.values()), Listing([], [])))
    model = model._replace(config=None, backend=backend)
    if backend.name == LLM_BACKEND:
        return [_pending_slot(model)]
    if not model.is_tensorrt and (backend.name or backend.platform):
        return []
    slots = (slot for version in model.versions for slot in _version_slots(model, version, environment, storage))
    return [slot for slot in slots if slot.presence == "present"] or [_pending_slot(model)]


def _version_slots(model: Model, version: int, environment: Environment | None, storage: Storage) -> Iterator[Slot]:
    listing = model.contents.get(str(version))
    for name, gpus in _plan_files(model, environment).items():
        slot = Slot(join(model.path, str(version), name), model=model, version=version, gpus=gpus or ())
        if (listing and name in listing.files) or ("/" in name and storage.exists(slot.path)):
            yield slot
        elif model.is_tensorrt and gpus is not None and not model.syntax_error:
            yield slot._replace(presence="absent")


def carrier_slots(model: Model, environment: Environment | None, storage: Storage) -> Iterator[Slot]:
    """The files in which another backend would find plans. Most have none, and an absent one is not our concern."""
    if model.backend.name not in CARRIER_BACKENDS:
        return
    for version in model.versions:
        listing = model.contents.get(str(version), Listing([], []))
        for name, gpus in _plan_files(model, environment).items():
            path = join(model.path, str(version), name)
            slot = Slot(path, model=model, version=version, gpus=gpus or (), backend=model.backend.name)
            if name in listing.directories:
                yield from (slot._replace(path=file) for file in _files_of_directory(path, storage))
            elif name in listing.files or ("/" in name and storage.is_file(path)):
                yield slot


def _files_of_directory(path: str, storage: Storage) -> Iterator[str]:
    """The files that a backend opens in a SavedModel, or in an ONNX model that is a directory."""
    for directory, pattern in ((path, r"saved_model\.pb|model\.onnx"), (join(path, "assets"), "trt-serialized-.*")):
        with suppress(OSError):
            names = sorted(storage.listing(directory).files)
            yield from (join(directory, name) for name in names if re.fullmatch(pattern, name))


def _plan_files(model: Model, environment: Environment | None) -> dict[str, tuple[Gpu, ...] | None]:
    """Lists each file with the GPUs that open it; None for a file that no GPU may need."""
    by_gpu = {key: name for key, name in model.filenames_by_gpu.items() if GPU_KEY.fullmatch(key)}
    default = model.default_filename if model.backend.name else PLAN_FILE
    if environment is None or not environment.gpus:
        names = [*by_gpu.values(), default]
        has_one = any(name in listing.files for listing in model.contents.values() for name in names)
        return dict.fromkeys(names) if by_gpu and has_one else {names[0]: ()}
    opened: dict[str, tuple[Gpu, ...]] = defaultdict(tuple)
    for gpu in environment.gpus:
        opened[by_gpu.get(gpu.compute_capability, default)] += (gpu,)
    if model.backend.name in CARRIER_BACKENDS:
        return {**opened}
    server = server_of(environment)
    if by_gpu and server.auto_completes and not has_feature(server.release, "auto-complete-reads-cc-filenames"):
        opened[default] = opened[default] or environment.gpus[:1]
    if is_multi_device(model, server.release) and parameter(model, "multi_device_per_rank_engines").lower() in TRUE:
        ranks = range(len(parameter(model, "multi_device_gpus").split(",")))
        return {f"{name}.rank{rank}": gpus for name, gpus in opened.items() for rank in ranks}
    return {**opened}


def _engine_directory(model: Model, written: str, deployment: Deployment, storage: Storage) -> tuple[str, bool]:
    """The project's directory for a path that the server sees, and whether it is certain to be that one."""
    if mapped := deployment.host_path(written, storage):
        return mapped, not deployment.makes_files
    parts = [part for part in written.split("/") if part]
    if model.name in parts:
        inside = join(model.path, *parts[parts.index(model.name) + 1 :], "")
        if storage.is_directory(inside):
            return inside.rstrip("/"), True
    starts = [] if is_address(model.path) else [parent(model.path), parent(parent(model.path))]
    guesses = [join(start, *parts[cut:]) for cut in range(len(parts[:20])) for start in starts]
    for path in (written, *(guess for guess in guesses if storage.exists(join(guess, "config.json")))):
        if storage.is_directory(path):
            return path, True
    return written, not written.startswith("/")


def _llm_slots(model: Model, key: str, written: str, deployment: Deployment, storage: Storage) -> Iterator[Slot]:
    from trtcheck.formats.triton.llm_engines import read_engine_directory  # few models need it, or its JSON parser

    directory, is_certain = _engine_directory(model, written.replace("\0", ""), deployment, storage)
    slot = Slot(directory, model=model, llm_parameter=key)
    needs_engines = model.backend.name == LLM_BACKEND
    try:
        found = read_engine_directory(directory, storage)
    except OSError:
        if needs_engines:
            yield slot._replace(presence="no-directory" if is_certain else "on-server")
        return
    for path in found.engines:
        yield slot._replace(path=path)
    if needs_engines or found.engines:
        for path in found.missing:
            yield slot._replace(path=path, presence="incomplete" if found.engines else "absent")


def nvinfer_slot(config: NvinferConfig, environment: Environment | None, storage: Storage) -> Slot:
    engine = config.entries[ENGINE_KEY]
    path = _in_project(engine, environment, storage)
    sources = [_source_model(config, key, environment, storage) for key in _source_keys(config)]
    best = min(sources, key=lambda source: (not source.is_usable, bool(source.obstacle)), default=None)
    slot = Slot(path or engine.file, nvinfer=config._replace(source_model=best))
    if library := config.entries.get("custom-lib-path"):
        found = _in_project(library, environment, storage)
        slot = slot._replace(plugins=(PluginPath(found, "plugin") if found else PluginPath(library.file, "flag"),))
    if path is None:
        return slot._replace(presence="on-server")
    is_there = storage.exists(path) and "\\" not in engine.value  # DeepStream runs on Linux, where that parts no names
    return slot if is_there else slot._replace(presence="absent")


def _in_project(entry: NvinferEntry, environment: Environment | None, storage: Storage) -> str | None:
    """Finds the file that a config names. None for a path of the container that no mount ties to the project."""
    if entry.is_absolute and not storage.exists(entry.file):
        return deployment_of(environment).host_path(entry.file, storage)
    return entry.file


def _source_keys(config: NvinferConfig) -> list[str]:
    if "tlt-encoded-model" in config.entries:  # DeepStream then tries no other
        return ["tlt-encoded-model"]
    keys = [key for key in ("onnx-file", "uff-file", "model-file") if key in config.entries]
    if not keys and "custom-network-config" in config.entries:
        return ["custom-network-config"]
    return keys


def _source_model(config: NvinferConfig, key: str, environment: Environment | None, storage: Storage) -> SourceModel:
    source, content = _located(config.entries[key], environment, storage)
    form, runtime = _old_format(config, key, content), environment.runtime if environment else None
    if form and runtime and not tensorrt_has(runtime.nearest_version, _PARSER_FEATURES[form], runtime.product):
        return source._replace(obstacle=Obstacle(f"the target's TensorRT has no {form} parser", _EXPORT))
    if key == "onnx-file" and source.presence == "present":
        return source._replace(obstacle=_onnx_obstacle(config, source.path, storage))
    if key == "model-file" and source.is_usable:  # the weights, whose network is in a second file
        networks = [config.entries[each] for each in ("proto-file", "custom-network-config") if each in config.entries]
        if networks and not (network := _located(networks[0], environment, storage)[0]).is_usable:
            return network
    return source._replace(obstacle=_missing_key(config, key, content))


def _located(
    entry: NvinferEntry, environment: Environment | None, storage: Storage
) -> tuple[SourceModel, Recognised | None]:
    path = _in_project(entry, environment, storage)
    if path is None:
        return SourceModel(entry, entry.file, "on-server"), None
    content = _recognised(path, storage)
    if content is None:
        return SourceModel(entry, path, "absent"), None
    return SourceModel(entry, path, "lfs-pointer" if content.kind == LFS_POINTER else "present"), content


def _missing_key(config: NvinferConfig, key: str, content: Recognised | None) -> Obstacle | None:
    """The key that the config lacks, and that DeepStream needs to read a model of this kind."""
    if key == "tlt-encoded-model" and content and content.kind == "etlt" and "tlt-model-key" not in config.entries:
        return Obstacle("it is encrypted, and the config has no key", "Add tlt-model-key.", is_certain=False)
    has_reader = "custom-lib-path" in config.entries or (key == "model-file" and "proto-file" in config.entries)
    if key in ("model-file", "custom-network-config") and not has_reader:
        return Obstacle("the config names no library that reads it", "Name that library with custom-lib-path.")
    return None


def _onnx_obstacle(config: NvinferConfig, path: str, storage: Storage) -> Obstacle | None:
    from trtcheck.formats.onnx import OnnxError, read_outline  # most runs have no DeepStream config

    try:
        with storage.open(path) as file:
            outline = read_outline(file, reads_nodes=False)
    except OnnxError as error:
        return Obstacle(str(error), "Fetch or export the model again.")
    except OSError:
        return None
    for name in sorted(outline.weight_files):
        if not storage.is_file(beside(path, name)):
            return Obstacle(f"its weights in {printable(name)} are absent", "Put that file beside the model.")
    shapes = {each.name: each.shape for each in outline.tensors if each.mode == "input" and each.shape}
    for shape in shapes.values():
        # DeepStream's own builder frees the input's batch, but exporters write a fixed one into the layers too.
        if 0 < shape[0] < config.batch_size:
            why = f"its batch is fixed at {shape[0]}, and batch-size is {config.batch_size}"
            return Obstacle(why, "Export the model with a dynamic batch.", is_certain=False)
    if "engine-create-func-name" in config.entries:  # the project's own library sets the dims
        return None
    asked = config.input_shapes
    for name, (_, *dims) in shapes.items():
        has = f"its input {quoted(name)} has the dims {shape_text(tuple(dims))}"
        if asked and not any(_agree(dims, shape) for shape in asked):
            return Obstacle(f"{has}, and the config asks for {shape_text(asked[0])}", f"Correct {config.dims_key}.")
        if not asked and -1 in dims:
            cure = "Export the model with fixed dims, or give those of its first input with infer-dims."
            return Obstacle(f"{has}, which the config does not settle", cure)
        asked = []  # they are those of the first input
    return None


def _agree(dims: list[int], asked: tuple[int, ...]) -> bool:
    return len(dims) == len(asked) and all(dim in (-1, size) for dim, size in zip(dims, asked, strict=True))


def _recognised(path: str, storage: Storage) -> Recognised | None:
    try:
        with storage.open(path) as file:
            return recognise(file)
    except OSError:
        return None


def _old_format(config: NvinferConfig, key: str, content: Recognised | None) -> str | None:
    """The source's format, if only a parser that TensorRT has since dropped reads it."""
    if "engine-create-func-name" in config.entries:  # the project's own library reads the model
        return None
    if key == "uff-file" or (content and content.etlt_input):
        return "UFF"
    return "Caffe" if key == "model-file" and "proto-file" in config.entries else None

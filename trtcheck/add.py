"""Putting engines, or a model that is yet to be built, into a model repository."""

import glob
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import tomli

from compat_matrix.features import tensorrt_has
from compat_matrix.triton import has_feature
from trtcheck.checker.pipeline import check_project
from trtcheck.checker.project import Project, Request, open_project
from trtcheck.errors import TrtcheckError, reason
from trtcheck.findings import Fix
from trtcheck.formats.engines import read_engine
from trtcheck.formats.onnx import OnnxError, read_outline
from trtcheck.formats.plan.facts import ENGINE, Plan, Range, Tensor
from trtcheck.formats.triton.completion import checks_io_format
from trtcheck.formats.triton.repository import CONFIG_FILE, Model, read_model, version_number
from trtcheck.formats.triton.writer import plan_name_for, with_filenames, write_config
from trtcheck.lock.update import refresh_entries
from trtcheck.render.documents import as_finding
from trtcheck.results import CheckResult
from trtcheck.rules.config.engine import unservable
from trtcheck.rules.files import check_file
from trtcheck.rules.gpu import built_for, runs_on
from trtcheck.rules.layout import ENGINE_SUFFIXES
from trtcheck.rules.load import loose
from trtcheck.rules.loaders import LOADERS
from trtcheck.settings import FILE_NAME
from trtcheck.storage.paths import base_name, is_address, join, parent, path_from, relative, within
from trtcheck.storage.stores import Storage
from trtcheck.storage.writing import STAGING_GLOB, StagedVersion, replace_content
from trtcheck.targets.environment import Environment
from trtcheck.text import quoted, shell_line

DEFAULT_BATCH_SIZE = 8


@dataclass(frozen=True)
class Added:
    """The version that `add` has written, or has withheld because it fails its check."""

    model: str
    version: int
    files: list[str]  # empty if it was withheld
    config: str | None  # None if the model had one, and it needed no change
    lock: str | None
    report: CheckResult
    source: str | None = None  # the ONNX file of a model that has no engine yet
    settings: str | None = None  # the file that now names that source


def read_engines(paths: Sequence[str], storage: Storage) -> list[Plan]:
    engines = [read_engine(path, storage) for path in paths]
    plans = [engine.plan for engine in engines]
    for engine in engines:
        plan = engine.plan
        if engine.wrapper and engine.location.member is not None:
            loader = LOADERS[engine.wrapper.carrier].name
            raise TrtcheckError(
                f"{plan.path} is a file for {loader}, and Triton's TensorRT backend loads only bare "
                "plans. Add a bare plan, or copy this file into a model of its own loader's backend."
            )
        for finding in check_file(loose(engine)._replace(rebuild=Fix("build it again"))):
            public = as_finding(finding)
            raise TrtcheckError(f"{plan.path}: {public.message}\n{public.fix}")
        for tensor, why, fix in unservable(plan, None):
            raise TrtcheckError(f"{plan.path}: the {tensor.mode} {quoted(tensor.name)} {why}. {fix}")
        if plan.tensors != plans[0].tensors:
            raise TrtcheckError(f"{plan.path} and {plans[0].path} have different tensors, so they are not one model.")
    return plans


def is_onnx(path: str, storage: Storage) -> bool:
    """Whether it is a plain ONNX model, and not one that carries a plan."""
    return read_engine(path, storage).plan.kind == "onnx"


def config_from_onnx(source: str, model_path: str | None, environments: Sequence[Environment], storage: Storage) -> str:
    """The config of the engine that the model will give. It batches if every tensor leaves its first dim open."""
    try:
        with storage.open(source) as file:
            outline = read_outline(file, reads_nodes=False)
    except (OSError, OnnxError) as error:
        why = reason(error) if isinstance(error, OSError) else error
        raise TrtcheckError(f"{source} cannot be read: {why}.") from error
    runtimes = filter(None, (environment.runtime for environment in environments))
    has_int64 = all(tensorrt_has(each.nearest_version, "type-INT64", each.product) for each in runtimes)
    tensors = []
    for each in outline.tensors:
        if each.dtype is None:
            raise TrtcheckError(
                f"{source}: the {each.mode} {quoted(each.name)} has no type that Triton's TensorRT backend serves. "
                "Export the model with a cast to float or to an integer."
            )
        if each.shape is None:
            raise TrtcheckError(
                f"{source} does not give the rank of the {each.mode} {quoted(each.name)}. "
                "Run ONNX's shape inference on it, or build the engine and add that."
            )
        dtype = "INT32" if each.dtype == "INT64" and not has_int64 else each.dtype
        tensors.append(Tensor(each.name, each.mode, dtype, each.shape))
    if {tensor.mode for tensor in tensors} != {"input", "output"}:
        raise TrtcheckError(f"{source} has no input or no output, so Triton cannot serve it.")
    batch = Range((1,), (DEFAULT_BATCH_SIZE,), (DEFAULT_BATCH_SIZE,))
    profile = {tensor.name: batch for tensor in tensors if tensor.mode == "input"}
    plan = Plan(source, ENGINE, tensors=tuple(tensors), profiles=(profile,))
    return write_config(base_name(model_path) if model_path else "", plan, {}, states_format=False)


def add_source(
    source: str, model_path: str, environments: Sequence[Environment], request: Request, storage: Storage
) -> Added:
    """Starts a model with its config. The source stays where it is, so that retraining it is noticed."""
    request = request._replace(paths=[model_path])
    project = open_project(request, storage, search=False)
    model = _existing_model(model_path, project.storage)
    if model.config_path or _is_model(model_path, project.storage):
        command = shell_line(("trtcheck", "rebuild", "--force", model_path, "--source", source))
        raise TrtcheckError(f"{model_path} is a model already. To build it from this file, run: {command}")
    if is_address(source):
        raise TrtcheckError(f"{source}: `rebuild` reads a source from a disk only. Download it first.")
    config, config_path = config_from_onnx(source, model_path, environments, storage), join(model_path, CONFIG_FILE)
    try:
        os.makedirs(join(model_path, "1"), exist_ok=True)
        replace_content(config_path, config.encode())
    except OSError as error:
        raise TrtcheckError(f"Nothing was added to {model_path}: {reason(error)}.") from error
    settings = _name_source(source, model, project)
    report = check_project(open_project(request._replace(ignore=[*request.ignore, "engine-missing"]), Storage()))
    return Added(model_path, 1, [], config_path, lock=None, report=report, source=source, settings=settings)


def _name_source(source: str, model: Model, project: Project) -> str | None:
    """Appends the source to the settings, and returns their path. None where `rebuild` needs --source instead."""
    import tomli_w

    path = project.settings.path or join(parent(project.lock_path), FILE_NAME)
    if not all(within(each, parent(path)) for each in (source, model.path)) or within(path, model.path):
        return None
    table = {"models": {glob.escape(model.name): {"source": relative(source, parent(path))}}}
    added = tomli_w.dumps({"tool": {"trtcheck": table}} if base_name(path) == "pyproject.toml" else table).encode()
    with suppress(OSError, ValueError):  # the settings may be read-only, or have the table already
        old = project.storage.real.read_bytes(path) if project.settings.path else b""
        added = b"\n" * (bool(old) + (old[-1:] not in b"\n")) + added
        content = old + (added.replace(b"\n", b"\r\n") if b"\r\n" in old else added)
        tomli.loads(content.decode("utf-8-sig"))
        replace_content(path, content)
        return path_from(path)
    return None


def _by_capability(plans: list[Plan], environments: Sequence[Environment], model: Model) -> dict[str, Plan]:
    """Assigns the plans to compute capabilities. Empty where one file serves every GPU."""
    fleet = {gpu.compute_capability for environment in environments for gpu in environment.gpus}
    fleet |= model.filenames_by_gpu.keys()
    if (
        len(plans) == 1
        and not model.filenames_by_gpu
        and (len(fleet) < 2 or all(runs_on(plans[0], gpu) for gpu in fleet))
    ):
        return {}
    chosen: dict[str, Plan] = {}
    for plan in plans:
        for capability in plan.compute_capabilities or ():
            if chosen.setdefault(capability, plan) is not plan:
                raise TrtcheckError(
                    f"{plan.path} and {chosen[capability].path} are both for compute capability {capability}."
                )
    others = sorted(gpu for gpu in fleet - chosen.keys() if gpu.replace(".", "", 1).isdigit())
    return chosen | {gpu: plan for gpu in others for plan in plans if runs_on(plan, gpu)}


def _filenames(chosen: Mapping[str, Plan], model: Model) -> dict[str, str]:
    names: dict[str, str] = {}
    for capability, plan in chosen.items():
        written = model.filenames_by_gpu.get(capability)
        shared = [
            gpu for gpu, name in model.filenames_by_gpu.items() if name == written and chosen.get(gpu) is not plan
        ]
        if shared:
            raise TrtcheckError(
                f"{model.config_path} gives {shared[0]} and {capability} one file, which this engine cannot be."
            )
        names[capability] = written or plan_name_for((plan.compute_capabilities or (capability,))[0])
    return names


def config_for(plans: list[Plan], model_path: str | None, environments: Sequence[Environment]) -> str:
    model = Model(base_name(model_path) if model_path else "", model_path or "")
    # Older releases cannot parse the field, and newer ones have TensorRT 10.3 or later.
    states_format = checks_io_format(plans[0], None)
    states_format &= all(has_feature(environment.release, "io-format-check") for environment in environments)
    filenames = _filenames(_by_capability(plans, environments, model), model)
    return write_config(model.name, plans[0], filenames, states_format=states_format)


def _is_model(path: str, storage: Storage) -> bool:
    if not storage.is_directory(path):
        return False
    model = read_model(path, storage)
    versions = [listing for name, listing in model.contents.items() if name.isdigit()]
    if any(CONFIG_FILE in listing.files and listing.directories for listing in versions):
        return bool(model.config_path)  # otherwise a repository, with a model whose name is a number
    return bool(model.config_path) or any(name.endswith(ENGINE_SUFFIXES) for each in versions for name in each.files)


def _refuse_place_inside_model(path: str, storage: Storage) -> None:
    """A model made there would be the outer model's newest version, with no engine where Triton looks."""
    real = storage.real_path(path)
    if real.endswith(ENGINE_SUFFIXES) and not storage.is_directory(real):
        raise TrtcheckError(
            f"{path} is a file's name. Give the model's directory; `add` names the version and the file."
        )
    above = parent(real)
    is_number = base_name(real).isdigit()
    if _is_model(above, storage) and (is_number or storage.exists(join(above, CONFIG_FILE))):
        model = above
    elif base_name(above).isdigit() and _is_model(parent(above), storage):
        model = parent(above)
    elif is_number and not _is_model(real, storage) and not _holds_models(above, storage):
        model = above
    else:
        return
    raise TrtcheckError(
        f"{path} is a version's directory, or lies inside a model. `add` chooses the version: "
        f"give it the model's directory, {path_from(model)}."
    )


def _holds_models(path: str, storage: Storage) -> bool:
    names = storage.listing(path).directories if storage.is_directory(path) else []
    return any(storage.exists(join(path, name, CONFIG_FILE)) for name in names)


def _existing_model(path: str, storage: Storage) -> Model:
    if is_address(path):
        raise TrtcheckError(f"{path}: `add` writes to a disk only.")
    _refuse_place_inside_model(path, storage)
    if not storage.has_entry(path):
        return Model(base_name(path), path)
    model = read_model(path, storage)
    if model.unreadable or model.syntax_error:
        raise TrtcheckError(f"{model.config_path or path} cannot be read: {model.unreadable or model.syntax_error}")
    if (
        model.is_ensemble
        or (model.backend.filename and not model.is_tensorrt)
        or (model.config and model.config.message.backend not in ("", "tensorrt"))
    ):
        raise TrtcheckError(f"{path} is a model of another backend. Choose a new directory.")
    inner = next((name for name, listing in model.contents.items() if CONFIG_FILE in listing.files), None)
    if inner and not model.config_path:
        raise TrtcheckError(
            f"{path} is a repository, not a model. Name the model too, as in {join(path, 'classifier')}."
        )
    return model


def add_engines(
    plans: list[Plan], model_path: str, environments: Sequence[Environment], request: Request, storage: Storage
) -> Added:
    """The new version also follows those that only the lock knows."""
    request = request._replace(paths=[model_path], exclude=[STAGING_GLOB])  # another run may be copying
    project = open_project(request, storage, search=False)
    storage = project.storage
    model = _existing_model(model_path, storage)
    chosen = _by_capability(plans, environments, model)
    filenames = _filenames(chosen, model)
    contents = {filenames[gpu]: plan for gpu, plan in chosen.items()} or {model.default_filename: plans[0]}
    if any(os.path.basename(name) != name or is_address(plan.path) for name, plan in contents.items()):
        raise TrtcheckError("`add` copies engines from a disk, to plain file names in a version directory.")
    latest = max([0, *filter(None, map(version_number, model.listing.directories))])
    sources = {name: (plan.path, plan.prefix_bytes) for name, plan in contents.items()}
    # The other GPUs' plans come along, or the new version would fail on those GPUs.
    previous = model.contents[str(latest)].files if chosen and str(latest) in model.contents else []
    carried = {model.default_filename, *model.filenames_by_gpu.values()}.intersection(previous) - sources.keys()
    sources |= {name: (join(model_path, str(latest), name), 0) for name in sorted(carried)}
    _require_fetched([*filter(None, [model.config_path]), *(path for path, _ in sources.values())], storage)
    for plan in plans:
        if plan.stripped:
            raise TrtcheckError(
                f"{plan.path} is stripped of its weights, so Triton would serve nonsense. Refit it and add the result."
            )
    if latest and not any(environment.runtime and environment.gpus for environment in environments):
        _require_like_served(contents, join(model_path, str(latest)), model, environments, project)
    staged = StagedVersion(model_path, latest + 1, CONFIG_FILE)
    try:
        config = _new_config(model, plans, environments, filenames, storage)
        # All versions share the config, so a new file name in it can break those that are served beside the new one.
        earlier = _errors(check_project(open_project(request, storage))) if latest and config else None
        with staged.written(sources, config):
            report = _check_staged(staged, request)
            older = [join(model_path, name) for name in model.listing.directories]
            if _has_errors(report, older) or (earlier is not None and _errors(report) - earlier):
                return Added(model_path, latest + 1, files=[], config=None, lock=None, report=report)
            with staged.published():
                lock = refresh_entries([model_path], request)
    except OSError as error:
        raise TrtcheckError(f"Nothing was added to {model_path}: {reason(error)}.") from error
    return Added(
        model_path,
        latest + 1,
        files=[join(model_path, str(latest + 1), name) for name in sources],
        config=None if config is None else join(model_path, CONFIG_FILE),
        lock=lock,
        report=check_project(open_project(request, storage)),
    )


def _require_like_served(
    contents: Mapping[str, Plan], version: str, model: Model, environments: Sequence[Environment], project: Project
) -> None:
    """Refuses a plan that differs from the served one.

    Where no target names the TensorRT or the GPU, the engine that is served now is the only evidence of it.
    """
    knows_runtime = any(environment.runtime for environment in environments)
    knows_gpus = any(environment.gpus for environment in environments)
    for name, new in contents.items():
        paths = (join(version, each) for each in (name, model.default_filename, *model.filenames_by_gpu.values()))
        path = next(filter(project.storage.is_file, paths), None)
        if path is None:
            continue
        old = next(project.reader.engines([path]))[0].plan
        if not old.is_sound_engine:
            continue
        its_gpus = (old.compute_capabilities or ()) if base_name(path) == name else ()
        if not knows_runtime and new.builder != old.builder:
            difference, option = f"with {new.builder}, and {path} with {old.builder}", "--triton"
        elif not knows_gpus and not all(runs_on(new, gpu) for gpu in its_gpus):
            difference, option = f"for {built_for(new)}, and {path} for {built_for(old)}", "--gpu"
        else:
            continue
        raise TrtcheckError(
            f"{new.path} was built {difference}. It would be served in that one's place, and no target says "
            f"whether it loads. Name the target, as with {option}."
        )


def _check_staged(staged: StagedVersion, request: Request) -> CheckResult:
    # The lock cannot know the version yet.
    return check_project(open_project(request._replace(ignore=["lock-stale"]), Storage(disk=staged)))


def _errors(report: CheckResult) -> set[tuple[str, str | None]]:
    return {(finding.rule.id, finding.path) for finding in report.findings if finding.severity == "error"}


def _has_errors(report: CheckResult, older: Sequence[str]) -> bool:
    """Whether there is a fault outside the older versions."""
    # The faults of an engine that is not served yet are only notes, but a request or a new policy will load it.
    waiting = {engine.path for engine in report.engines if engine.verdict == "fails" and not engine.served}
    paths = (finding.path for finding in report.findings if finding.severity == "error" or finding.path in waiting)
    return any(path is None or not any(within(path, directory) for directory in older) for path in paths)


def _require_fetched(paths: Sequence[str], storage: Storage) -> None:
    for path in paths:
        if not storage.real.exists(path):
            raise TrtcheckError(f"The new version needs {path}, which is known only from the lock. Fetch it first.")


def _new_config(
    model: Model, plans: list[Plan], environments: Sequence[Environment], filenames: dict[str, str], storage: Storage
) -> bytes | None:
    if model.config_path is None:
        return config_for(plans, model.path, environments).encode()
    added = {gpu: name for gpu, name in filenames.items() if gpu not in model.filenames_by_gpu}
    return with_filenames(storage.read_bytes(model.config_path), added) if added else None

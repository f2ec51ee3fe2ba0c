"""The tensors that a new engine must have, and the source model that has them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

from trtcheck.checker.project import Project
from trtcheck.errors import reason
from trtcheck.findings import Fix
from trtcheck.formats.onnx import OnnxError, OnnxOutline, OnnxTensor, read_outline
from trtcheck.formats.plan.facts import Plan, Shape, Tensor
from trtcheck.formats.plan.recognise import recognise
from trtcheck.formats.triton.config import enum_name, shape_of
from trtcheck.formats.weights import WeightsMatch, WeightsSearch, find_weights
from trtcheck.rebuild.jobs import BlockedError, Job
from trtcheck.rules.files import describe_kind
from trtcheck.storage.paths import PathSet, base_name, join, parent, path_key, within
from trtcheck.storage.stores import Storage
from trtcheck.text import listed, printable, quoted, shape_text

OLD_ENGINE, CONFIG = "the old engine", "config.pbtxt"

MAX_CANDIDATES = 50  # whose weights are looked for in one plan
_BY_TENSORS = 3  # the closeness of a file that neither its name nor its place ties to the engine
_BACKEND_WORDS = ("onnx", "ort", "onnxruntime", "trt", "tensorrt", "plan", "engine")
_USERS_OWN = ("the options", "the settings")
_NAME_IT = 'Name it with --source, or with source = "..." under [models] in trtcheck.toml.'


@dataclass(frozen=True)
class Interface:
    """Shapes always hold the batch dim here, also those of an implicit-batch engine."""

    tensors: tuple[Tensor, ...] = ()
    batch_size: int = 0  # where no profile states it
    origin: str = ""
    complete: bool = False


def of_plan(plan: Plan) -> Interface:
    batch = (-1,) if plan.max_batch_size else ()
    tensors = tuple(tensor._replace(shape=batch + tensor.shape) for tensor in plan.tensors or ())
    return Interface(tensors, plan.max_batch_size or 0, OLD_ENGINE, complete=True)


def wanted_interface(job: Job) -> Interface:
    if job.old.is_sound_engine and job.old.tensors:
        return of_plan(job.old)
    if nvinfer := job.load.slot.nvinfer:
        return Interface(batch_size=nvinfer.batch_size, origin=nvinfer.path)
    if job.model is None or job.model.config is None:
        return Interface()
    config = job.model.config.message
    batch = (-1,) if config.max_batch_size else ()
    sides: tuple[Literal["input", "output"], ...] = ("input", "output")
    tensors = tuple(
        Tensor(
            entry.name,
            side,
            enum_name(entry, "data_type").removeprefix("TYPE_") if entry.data_type else "",
            batch + shape_of(entry),
        )
        for side in sides
        for entry in getattr(config, side)
        if entry.dims
    )
    return Interface(tensors, config.max_batch_size, CONFIG)


def fits(shape: Shape, other: Shape) -> bool:
    return len(shape) == len(other) and all(-1 in pair or pair[0] == pair[1] for pair in zip(shape, other, strict=True))


def differences(wanted: Interface, actual: Sequence[Tensor | OnnxTensor]) -> Iterator[str]:
    """Yields the differences in names and shapes. Each completes the sentence "It ..."."""
    for side in ("input", "output"):
        ours = {tensor.name: tensor for tensor in wanted.tensors if tensor.mode == side}
        its = {tensor.name: tensor for tensor in actual if tensor.mode == side}
        if ours.keys() - its.keys() or (wanted.complete and its.keys() - ours.keys()):
            has, should_have = (listed(map(quoted, names)) or "none" for names in (its, ours))
            yield f"has the {side}s {has}; {wanted.origin} has {should_have}"
        for name, tensor in ours.items():
            shape = its[name].shape if name in its else None
            # What an ONNX file says of its outputs' shapes is only a hint, and often wrong.
            is_binding = side == "input" or isinstance(its.get(name), Tensor)
            if shape is not None and is_binding and not fits(shape, tensor.shape):
                yield f"has {quoted(name)} as {shape_text(shape)}; {wanted.origin} has {shape_text(tensor.shape)}"


@dataclass(frozen=True)
class Source:
    """A model from which an engine can be built, and how it was found."""

    path: str
    kind: Literal["onnx", "etlt-onnx", "etlt-uff", "uff"]
    origin: str
    outline: OnnxOutline | None = None
    weights: str = ""  # what a search of the old plan for its weights has shown
    warnings: tuple[str, ...] = ()
    first_input: str = ""
    agrees: bool | None = None  # whether the old plan has its weights
    halved_to: str | None = None  # the 16-bit type in which it has them


class OtherModelError(BlockedError):
    """The sources that were found are not the model that the old engine was built from."""

    def __init__(self, sources: Sequence[Source], cause: str, fix: Fix | str) -> None:
        super().__init__(cause, fix)
        self.sources = sources

    def holds_for(self, plan: Plan, storage: Storage) -> bool:
        """Whether a plan was built from one of them."""
        return any(each.outline and find_weights(each.path, plan, storage).agrees for each in self.sources)


def read_source(path: str, origin: str, storage: Storage) -> Source:
    try:
        with storage.open(path) as file:
            found = recognise(file)
            if found.kind == "etlt":
                return Source(
                    path, "etlt-uff" if found.etlt_input else "etlt-onnx", origin, first_input=found.etlt_input or ""
                )
            if found.kind in ("onnx", "unknown"):
                if path.endswith(".uff"):
                    return Source(path, "uff", origin)
                return Source(path, "onnx", origin, outline=read_outline(file))
    except OSError as error:
        raise BlockedError(f"The source {printable(path)} cannot be read: {reason(error)}.", _NAME_IT) from error
    except OnnxError as error:
        raise BlockedError(f"The source {printable(path)} cannot be used: {error}.", _NAME_IT) from error
    what, advice = ("an engine", _NAME_IT) if found.kind == "engine" else describe_kind(Plan(path, found.kind))
    raise BlockedError(f"The source {printable(path)} is {what}, not an ONNX or .etlt model.", advice)


def _difference(source: Source, wanted: Interface) -> str | None:
    inputs = [tensor.name for tensor in wanted.tensors if tensor.mode == "input"]
    if source.first_input and inputs and source.first_input not in inputs:
        return f"has the input {quoted(source.first_input)}; {wanted.origin} has {listed(map(quoted, inputs))}"
    return next(differences(wanted, source.outline.tensors), None) if source.outline else None


def checked(source: Source, wanted: Interface) -> Source:
    if difference := _difference(source, wanted):
        raise BlockedError(f"{printable(source.path)} is another model: it {difference}.", _NAME_IT)
    return source


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _stem(path: str) -> str:
    return _plain(base_name(path).rpartition(".")[0])


def _family(model: str) -> str:
    """What net_onnx and net_trt have in common."""
    return "".join(word for word in re.split(r"[-_. ]", model.lower()) if word not in _BACKEND_WORDS)


def _is_in_version(path: str) -> bool:
    return base_name(parent(path)).isdigit()


def _closeness(path: str, job: Job, storage: Storage) -> int | None:
    """0 is closest. None for a file that belongs to another version or model, unless its weights say otherwise."""
    engine = job.load.slot.path
    named = _stem(path) == _plain(job.name) or base_name(engine).startswith(base_name(path))
    if path_key(parent(engine)) == path_key(parent(path)):
        return 0 if named or job.model else _BY_TENSORS
    if job.model and within(path, job.model.path):
        return None if _is_in_version(path) else 1
    if job.model and within(parent(parent(path)), parent(job.model.path)) and _is_in_version(path):
        family = _family(base_name(parent(parent(path))))
        return 2 if family and family == _family(job.name) else None
    if named or (base_name(parent(path)) == job.name and job.name != "model"):
        return 2
    if job.model and storage.is_directory(join(parent(job.model.path), base_name(path).rpartition(".")[0])):
        return None
    return _BY_TENSORS


class _Candidates:
    """A project's possible sources, indexed so that no model needs a pass over all. Each is read at most once."""

    def __init__(self, paths: Sequence[str], storage: Storage) -> None:
        self._paths, self._storage = PathSet(paths), storage
        self._read: dict[str, Source | BlockedError] = {}
        self._fitting: dict[Interface, list[Source]] = {}
        self._by_key: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path in paths:
            keys = [("stem", _stem(path)), ("name", base_name(path)), ("directory", base_name(parent(path)))]
            if _is_in_version(path):
                keys.append(("family", _family(base_name(parent(parent(path))))))
            for key in keys:
                self._by_key[key].append(path)

    def near(self, job: Job) -> dict[str, int]:
        """The closeness of each file that its name or place ties to the engine."""
        engine = base_name(job.load.slot.path)
        keys = [("stem", _plain(job.name)), ("directory", job.name), ("family", _family(job.name))]
        keys += (("name", engine[: found.end()]) for found in re.finditer(r"\.(onnx|etlt|uff)", engine, re.IGNORECASE))
        home = job.model.path if job.model else parent(job.load.slot.path)
        paths = {path for key in keys for path in self._by_key.get(key, ())}
        if job.model:
            paths.update(self._paths.below(home))
        if len(paths) > MAX_CANDIDATES:  # as when each of many directories has its model.onnx
            paths = paths.intersection(self._paths.below(home)) or paths
        ranks = {path: _closeness(path, job, self._storage) for path in sorted(paths)}
        return {path: rank for path, rank in ranks.items() if rank is not None and rank < _BY_TENSORS}

    def read(self, path: str) -> Source | BlockedError:
        if path not in self._read:
            try:
                self._read[path] = read_source(path, "found by its name or place", self._storage)
            except BlockedError as refusal:
                self._read[path] = refusal
        return self._read[path]

    @cached_property
    def _by_tensor(self) -> dict[str, list[Source]]:
        """The sources that have a tensor of some name. Under "" are those that tell only their first input."""
        index = defaultdict(list)
        for source in map(self.read, sorted(self._paths)):
            if isinstance(source, Source) and source.outline:
                for name in {tensor.name for tensor in source.outline.tensors}:
                    index[name].append(source)
            elif isinstance(source, Source) and source.first_input:
                index[""].append(source)
        return index

    def fitting(self, wanted: Interface) -> list[Source]:
        """The sources anywhere that have these tensors."""
        if wanted.tensors and wanted not in self._fitting:
            fewest = min((self._by_tensor.get(tensor.name, []) for tensor in wanted.tensors), key=len)
            sources = (*fewest, *self._by_tensor.get("", ()))
            self._fitting[wanted] = [source for source in sources if not _difference(source, wanted)]
        return self._fitting.get(wanted, [])


# A run's jobs come one after another, with the same storage and often the same files.
_candidates = lru_cache(maxsize=1)(_Candidates)
_search = lru_cache(maxsize=2)(WeightsSearch)


def _weigh(sources: Sequence[Source], job: Job, storage: Storage) -> dict[str, WeightsMatch]:
    """Searches the old plan, once, for the weights of all the sources."""
    old, nvinfer = job.old, job.load.slot.nvinfer
    if nvinfer and nvinfer.precision == "int8":
        old = old._replace(inner_dtypes=("INT8",))
    matches = dict.fromkeys((each.path for each in sources), WeightsMatch(None, doubt="only ONNX files can be read"))
    return matches | _search(tuple(each.path for each in sources if each.outline), storage).matches(old)


def _with_weights(source: Source, match: WeightsMatch) -> Source:
    path, warnings = printable(source.path), []
    if match.agrees is False:
        warnings.append(f"None of the weights sampled from {path} is in the old engine, so the outputs will change.")
    elif match.missing:
        warnings.append(
            f"The old engine does not show these weights of {path}: {match.missing_text}. "
            "If they were retrained, the outputs will change."
        )
    return replace(
        source,
        weights=str(match),
        warnings=(*source.warnings, *warnings),
        agrees=match.agrees,
        halved_to=match.halved_to,
    )


def _other_weights(sources: Sequence[Source]) -> BlockedError:
    return OtherModelError(
        sources,
        f"The old engine has other weights than {listed(printable(source.path) for source in sources)}.",
        "Name the model that it was built from with --source. To serve these weights instead, name their file.",
    )


def _several(sources: Sequence[Source], why: str) -> BlockedError:
    paths = [printable(source.path) for source in sources]
    shown = paths if len(paths) <= 10 else [*paths[:9], f"{len(paths) - 9} more"]
    return BlockedError(f"Several sources fit: {listed(shown)}.", _NAME_IT, details=[why])


def _by_weights(sources: Sequence[Source], matches: dict[str, WeightsMatch], near: dict[str, int]) -> Source | None:
    """The source whose weights agree best, and of equals the closest."""
    ranks = {
        path: (len(match.missing), -match.found / match.sampled, near.get(path, _BY_TENSORS))
        for path, match in matches.items()
        if match.agrees
    }
    lowest = min(ranks.values(), default=None)
    best = [source for source in sources if lowest and ranks.get(source.path) == lowest]
    if len(best) > 1:
        raise _several(best, "Their weights agree equally with the old engine's.")
    if not best:
        return None
    source = best[0] if best[0].path in near else replace(best[0], origin="found by its weights")
    return _with_weights(source, matches[source.path])


def _without_proof(sources: Sequence[Source], matches: dict[str, WeightsMatch], *, is_near: bool) -> Source:
    """Of sources whose weights were not seen to agree, only a lone one that its name or place vouches for."""
    if not sources:
        raise BlockedError(
            "No source was found, and a plan cannot be converted: it must be built from the model.", _NAME_IT
        )
    sources = [source for source in sources if source.kind == "onnx"] or sources
    if len(sources) > MAX_CANDIDATES:
        raise _several(sources, f"trtcheck compares the weights of at most {MAX_CANDIDATES}.")
    possible = [source for source in sources if matches[source.path].agrees is not False]
    if not possible:
        raise _other_weights(sources)
    match = matches[possible[0].path]
    if len(possible) > 1:
        raise _several(possible, f"The weights {match}.")
    if not is_near:
        raise BlockedError(
            f"{printable(possible[0].path)} has the right tensors, but nothing shows that it is the same model.",
            f"If it is, {_NAME_IT[0].lower()}{_NAME_IT[1:]}",
            details=[f"The weights {match}."],
        )
    return _with_weights(possible[0], match)


def find_source(job: Job, wanted: Interface, candidates: Sequence[str], storage: Storage) -> Source:
    """The candidate whose weights are in the old plan, or else the one that its name or place vouches for."""
    index = _candidates(tuple(candidates), storage)
    near = index.near(job)
    read = {path: index.read(path) for path in near}
    sources = [each for each in read.values() if isinstance(each, Source) and not _difference(each, wanted)]
    matches = _weigh(sorted(sources, key=lambda source: near[source.path])[:MAX_CANDIDATES], job, storage)
    is_settled = any(match.agrees and not match.missing for match in matches.values())
    anywhere = [] if is_settled or (near and not job.old.is_sound_engine) else index.fitting(wanted)
    if len(anywhere) <= MAX_CANDIDATES and (further := [each for each in anywhere if each.path not in near]):
        matches |= _weigh(anywhere, job, storage)
        sources += further
    if source := _by_weights(sources, matches, near):
        return source
    if not near:
        if len(anywhere) <= MAX_CANDIDATES:
            anywhere = [each for each in anywhere if _closeness(each.path, job, storage) is not None]
        return _without_proof(anywhere, matches, is_near=False)
    closest = min(near.values())
    sources = [source for source in sources if near.get(source.path) == closest]
    if not sources:
        first = read[min(near, key=near.__getitem__)]
        if isinstance(first, BlockedError):
            raise first
        checked(first, wanted)
    return _without_proof(sources, matches, is_near=True)


@lru_cache(maxsize=1)
def _name_counts(models: PathSet, plans: tuple[str, ...], sources: PathSet, storage: Storage) -> Counter[str]:
    """How many loose engines, and models with no source of their own, go by each name."""
    loose = {(parent(path), os.path.splitext(base_name(path))[0]) for path in plans if not models.above(path)}
    wanting = (base_name(path) for path in models if not sources.any_below(path) and _may_be_tensorrt(path, storage))
    return Counter(map(_family, (*wanting, *(name for _, name in loose))))


def _may_be_tensorrt(model: str, storage: Storage) -> bool:
    try:
        return b"tensorrt" in storage.read_bytes(join(model, CONFIG))
    except OSError:
        return True


def _refuse_shared(source: Source, job: Job, project: Project) -> None:
    """A name proves nothing if another model or a later version has it too."""
    engine, plans = job.load.slot.path, tuple(project.inventory.plans)
    if source.agrees or path_key(parent(source.path)) == path_key(parent(engine)):
        return
    if job.model and _is_in_version(engine) and int(base_name(parent(engine))) < max(job.model.versions, default=0):
        rival = "a later version of this model"
    elif job.model and within(source.path, job.model.path):
        return
    elif _name_counts(project.own_models, plans, project.sources, project.storage)[_family(job.name)] > 1:
        rival = "another model of the same name"
    else:
        return
    raise BlockedError(
        f"{printable(source.path)} would also serve {rival}.", _NAME_IT, details=[f"The weights {source.weights}."]
    )


def choose_source(job: Job, wanted: Interface, named: str | None, origin: str, project: Project) -> Source:
    """The source that `origin` has named, or else the one that is found."""
    nvinfer, storage = job.load.slot.nvinfer, project.storage
    if named:
        source = read_source(named.replace("{model}", job.name), origin, storage)
    elif nvinfer and nvinfer.source:
        source = read_source(nvinfer.source, nvinfer.path, storage)
    else:
        source = find_source(job, wanted, list(project.sources), storage)
        _refuse_shared(source, job, project)
    if source.kind in ("uff", "etlt-uff") and not job.has("uff-parser"):
        raise BlockedError(
            f"{printable(source.path)} is a UFF model, and {job.environment.library_version} has no UFF parser.",
            Fix("Export the model to ONNX, and give that with --source.").otherwise(
                "serve it from tritonserver 24.04 or earlier"
            ),
        )
    provenance = job.load.engine.provenance
    recorded = provenance.recipe.source if provenance and provenance.recipe else None
    if recorded and path_key(recorded) == path_key(source.path) and project.compared:
        changed = f"{printable(source.path)} has changed since the locked engine was built, so it is another model."
        if not project.compared.changed_sources(job.load.slot.path):
            if not storage.real.is_file(job.old.path):
                return replace(checked(source, wanted), weights="agree: the file matches the lock")
        elif origin in _USERS_OWN:
            source = replace(source, warnings=(*source.warnings, changed))
        else:
            fix = Fix("To serve the new model, name it with --source.").otherwise("restore the file")
            raise OtherModelError([source], changed, fix)
    if not source.weights:
        source = _with_weights(source, _weigh([checked(source, wanted)], job, storage)[source.path])
    if named and origin not in _USERS_OWN and source.agrees is False:
        raise _other_weights([source])
    return source

"""An engine as DeepStream's nvinfer uses it."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from trtcheck.findings import Finding, Fix
from trtcheck.formats.deepstream import ENGINE_KEY, NvinferConfig, NvinferEntry, SourceModel, is_yaml
from trtcheck.formats.plan.facts import Plan, Shape, Tensor
from trtcheck.formats.triton.completion import batch_range, input_range
from trtcheck.rules.config.engine import CONFIG_MISMATCH
from trtcheck.rules.faults import CONFIG_INVALID
from trtcheck.rules.files import BUILD_OR_FETCH, ENGINE_MISSING
from trtcheck.rules.libraries import LIBRARY_MISSING, answers_to, file_name, may_hold_parser
from trtcheck.rules.load import Libraries, Slot
from trtcheck.storage.paths import is_address, parent, path_from
from trtcheck.text import listed, printable, quoted, shape_text

_MAX_PARSERS = 5
_TAKES_MINUTES = "when it starts, which takes minutes."


def check_nvinfer(config: NvinferConfig, plan: Plan) -> Iterator[Finding]:
    if plan.tensors is None or not plan.inputs:
        return
    yield from _check_batch_size(config, plan)
    yield from _check_dims(config, plan)
    if names := config.entries.get("output-blob-names"):
        outputs = {tensor.name for tensor in plan.outputs}
        for name in filter(None, names.value.split(";")):
            if name not in outputs:
                message = f"The engine has no output {quoted(name)}."
                yield CONFIG_MISMATCH.warning(
                    message, "Correct the name.", path=names.path, line=names.line, tensor=name
                )


def check_spelling(config: NvinferConfig) -> Iterator[Finding]:
    """DeepStream knows its groups and keys in lower case only."""
    for path, group in dict.fromkeys((each.path, each.group) for each in config.miscased if not each.group.islower()):
        message = f"DeepStream does not know the group {quoted(group)}, so it reads none of its keys."
        yield CONFIG_INVALID.error(message, f"Write {quoted(group.lower())}.", path=path)
    for entry in config.miscased:
        if entry.key != (key := entry.key.lower()):
            outcome = ", so it opens no engine" if key == ENGINE_KEY else ""
            yield CONFIG_MISMATCH.finding(
                "error" if key == ENGINE_KEY else "warning",
                f"DeepStream passes over a key with capitals{outcome}.",
                "Write the key in lower case.",
                path=entry.path,
                line=entry.line,
            )


def check_parser(config: NvinferConfig, slot: Slot, libraries: Libraries) -> Iterator[Finding]:
    """DeepStream looks the parser's function up in the config's library when it starts."""
    entry = config.parser
    library = next((each.library for each in libraries.declared if (each.written, each.route) in slot.plugins), None)
    if entry is None or library is None or library.problem or library.opaque:
        return
    name, file = entry.value, printable(file_name(library))
    linked = [other for other in libraries.nearby if any(answers_to(other, needed) for needed in library.needed)]
    if any(name in each.exported for each in (library, *linked)):
        return
    facts: dict[str, Any] = {"path": entry.path, "line": entry.line, "library": file_name(library)}
    message = f"{entry.key} names {quoted(name)}, which {file} does not export."
    unread = [each for each in library.needed if may_hold_parser(each) and not any(answers_to(o, each) for o in linked)]
    if library.provenance and library.provenance.state == "stands-in":
        message = f"{entry.key} names {quoted(name)}, and the lock does not say that {file} exports it."
        yield LIBRARY_MISSING.unknown(message, "Run `trtcheck lock` where the library is present.", **facts)
    elif any(f"{len(name)}{name}" in each for each in library.exported if each.startswith("_Z")):
        fix = 'Declare the function extern "C", and compile the library again.'
        yield LIBRARY_MISSING.error(message, fix, details=["It has that function under a C++ name only."], **facts)
    elif unread or not library.strings_complete:
        where = f"It may come from {listed(map(printable, unread), 'or')}." if unread else None
        fix = "Look for it on the target, with `nm -D`."
        yield LIBRARY_MISSING.warning(message, fix, details=[where], doubt=True, undecided=True, **facts)
    else:
        parsers = sorted(each for each in library.exported if "parse" in each.lower() and not each.startswith("_"))
        has = f"It has {listed(map(quoted, parsers[:_MAX_PARSERS]))}." if parsers else None
        correct = _write(entry.key, parsers[0], entry) if len(parsers) == 1 else Fix("Correct the name.")
        other = "name the library that has it with custom-lib-path"
        yield LIBRARY_MISSING.error(message, correct.otherwise(other), details=[has], **facts)


def _write(key: str, value: object, entry: NvinferEntry) -> Fix:
    separator = ": " if is_yaml(entry.path) else "="
    return Fix("Write:", snippet=(f"{key}{separator}{printable(str(value))}",))


def _check_batch_size(config: NvinferConfig, plan: Plan) -> Iterator[Finding]:
    limit, entry = plan.max_batch_size or batch_range(plan, 0)[1], config.entries.get("batch-size")
    if entry and config.batch_size > limit:
        yield CONFIG_MISMATCH.error(
            f"batch-size is {config.batch_size}; the engine takes at most {limit}.",
            _write("batch-size", limit, entry).otherwise("build it with a larger profile"),
            path=entry.path,
            line=entry.line,
            config_max_batch=config.batch_size,
            engine_max_batch=limit,
        )


def _check_dims(config: NvinferConfig, plan: Plan) -> Iterator[Finding]:
    key, shapes = config.dims_key, config.input_shapes
    if key is None or not shapes:
        return
    entry = config.entries[key]
    if any(_takes(plan, tensor, shape) for tensor in plan.inputs for shape in shapes):
        return
    tensor = plan.inputs[0]
    smallest, largest = _bounds(plan, tensor)
    taken = shape_text(smallest) if smallest == largest else f"{shape_text(smallest)} to {shape_text(largest)}"
    yield CONFIG_MISMATCH.error(
        f"{key} asks for {shape_text(shapes[0])}; the engine's input {quoted(tensor.name)} takes {taken}.",
        Fix(f"Correct {key}, or remove it so that the engine's own dims count.").otherwise("build it for these dims"),
        path=entry.path,
        line=entry.line,
        tensor=tensor.name,
    )


def _bounds(plan: Plan, tensor: Tensor) -> tuple[Shape, Shape]:
    """The smallest and the largest shape of a tensor.

    Without the batch dim, which an engine with an implicit batch does not have.
    """
    bounds = input_range(plan, tensor, 0)
    start = 1 if plan.max_batch_size is None else 0
    return bounds.min[start:], bounds.max[start:]


def _takes(plan: Plan, tensor: Tensor, shape: Shape) -> bool:
    smallest, largest = _bounds(plan, tensor)
    if len(largest) != len(shape):
        return False
    return all(high < 0 or low <= size <= high for low, size, high in zip(smallest, shape, largest, strict=True))


def missing_nvinfer_engine(slot: Slot, config: NvinferConfig) -> Finding:
    """The names of files stay in the first line, so that a report can say the rest once for many configs."""
    if slot.presence == "on-server":
        return ENGINE_MISSING.unknown(
            f"{ENGINE_KEY} names this path on the server, and trtcheck cannot find it in the project.",
            "Give trtcheck the engines' own path as well, or run it on the server.",
        )
    if config.unread:
        return ENGINE_MISSING.unknown(
            f"This file does not exist, and {printable(config.unread)}, which may name a model to build it from, "
            "cannot be read.",
            "Run trtcheck where that config is present.",
        )
    source = config.source_model
    if source is None:
        message = "DeepStream opens this file, which does not exist, and the config names no model to build it from."
        fix = BUILD_OR_FETCH.otherwise("name the model with onnx-file")
    elif source.is_usable:
        message = f"This file does not exist, so DeepStream builds it from {printable(source.path)} {_TAKES_MINUTES}"
        fix = Fix("Let it build, or build ahead with `trtcheck rebuild` for a quick start.")
    else:
        message = f"This file does not exist. {_obstacle(source)}"
        fix = _remedy(source)
    url_note = "DeepStream does not fetch a URL." if is_address(config.value(ENGINE_KEY)) else None
    return ENGINE_MISSING.error(message, fix, details=[url_note], absent=True, missing_file=_file_to_fetch(source))


def _file_to_fetch(source: SourceModel | None) -> str | None:
    """The file whose absence keeps DeepStream from building.

    None if that is the engine, and empty if fetching is not the cure.
    """
    if source is None:
        return None
    return "" if source.is_usable or source.obstacle else source.path


def _obstacle(source: SourceModel) -> str:
    path = printable(source.path)
    if obstacle := source.obstacle:
        cannot = "cannot" if obstacle.is_certain else "likely cannot"
        return f"DeepStream {cannot} build an engine from {path}: {obstacle.why}."
    state = "is a Git LFS pointer" if source.presence == "lfs-pointer" else "is absent"
    return f"DeepStream would build an engine from {path}, but that {state}."


def _remedy(source: SourceModel) -> Fix:
    if source.obstacle:
        return Fix(source.obstacle.cure)
    if source.presence == "lfs-pointer":
        return Fix(command=("git", "lfs", "pull"))
    return Fix("Fetch or export the model, and DeepStream builds the engine.")


def allowing_for_rebuild(config: NvinferConfig, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Softens the findings of an engine that will be replaced.

    With a source model at hand, DeepStream builds an engine in place of one that it cannot use.
    """
    source, rebuilds = config.source_model, False
    for finding in findings:
        is_curable = finding.rule.cured_by_rebuild or finding.rule == CONFIG_MISMATCH
        if not (source and finding.severity == "error" and is_curable):
            yield finding
            continue
        explained = finding if finding.rule == ENGINE_MISSING else finding.with_detail(_consequence(source))
        if source.obstacle and finding.rule != ENGINE_MISSING:
            cure = source.obstacle.cure[0].lower() + source.obstacle.cure[1:].removesuffix(".")
            explained = explained._replace(fix=finding.fix and finding.fix.otherwise(cure))
        if source.obstacle and not source.obstacle.is_certain:
            explained = explained._replace(confidence="likely")
        rebuilds = source.is_usable
        yield explained._replace(severity="warning") if rebuilds else explained
    if source and rebuilds and (saved_as := _saved_as(config, source)):
        engine = config.entries[ENGINE_KEY]
        yield CONFIG_MISMATCH.warning(
            "DeepStream saves the engine that it builds under another name, so it builds again at every start.",
            _write(ENGINE_KEY, saved_as, engine),
            path=engine.path,
            line=engine.line,
        )


def _consequence(source: SourceModel) -> str:
    if source.is_usable and source.presence == "on-server":
        return f"If the server has {printable(source.path)}, DeepStream builds a new engine from it {_TAKES_MINUTES}"
    if source.is_usable:
        return f"DeepStream builds a new engine from {printable(source.path)} {_TAKES_MINUTES}"
    return _obstacle(source)


def _saved_as(config: NvinferConfig, source: SourceModel) -> str | None:
    """The name under which DeepStream saves an engine.

    As it would be written in the file that names the engine. None if that is the name there.
    """
    if config.precision is None or config.number("enable-dla"):
        return None
    ending = f"_b{config.batch_size}_gpu{config.number('gpu-id')}_{config.precision}.engine"
    engine = config.entries[ENGINE_KEY]
    if "engine-create-func-name" in config.entries:
        return None if os.path.basename(engine.value) == f"model{ending}" else f"model{ending}"
    saved = source.entry.file + ending
    if saved == engine.file:
        return None
    if source.entry.is_absolute or source.entry.path == engine.path:
        return source.entry.value + ending
    return path_from(saved, parent(engine.path))

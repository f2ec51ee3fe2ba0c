"""Options of trtexec and names of the Python API that a TensorRT no longer has."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from compat_matrix.removals import (
    NOT_NEEDED,
    TYPED_FORMAT,
    Lifetime,
    removed_python_names,
    trtexec_options,
    value_lifetime,
)
from compat_matrix.runtimes import TENSORRT, Runtime
from compat_matrix.versions import Version, dotted
from trtcheck.findings import Finding, Fix, Rule
from trtcheck.formats.build_calls import BuildCall
from trtcheck.origin import Origin
from trtcheck.text import listed, printable

if TYPE_CHECKING:
    from trtcheck.formats.python import NameUse

API_REMOVED = Rule(
    "api-removed",
    "A build or a program uses an option or a name that its TensorRT or framework does not have.",
    "TensorRT 10 removed the binding API, the implicit batch and `--workspace`, and 11 removed the precision flags and "
    "INT8 calibration. trtexec stops at an option that it does not know, so one that is certainly passed is an error. "
    "A Python name is a warning, because its line may never run. A use behind a version test, `hasattr` or `try` is "
    "not reported. The engine is not at fault.",
    "Write the replacement that the finding gives, or stay on the TensorRT that the code was written for. From "
    "TensorRT 11 on, precision comes from the ONNX file, which NVIDIA's ModelOpt converts.",
)
_QUANTIZED = ("int8", "fp8", "int4")
_KEEP_IO_TYPES = "--keep_io_types"
_TO_ONNX = "Export the model to ONNX, and build from that."
# For names that the table's replacement does not settle, by the start of the name.
_ADVICE = {
    "IExecutionContext.execute_async": "Call set_tensor_address for each tensor, then execute_async_v3.",
    "IBuilderConfig.max_workspace_size": "Call set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, size).",
    "Builder.max_batch_size": "Give the batch size in an optimization profile.",
    "ICudaEngine.max_batch_size": "Take the batch from the input's first dim, with get_tensor_shape.",
    "Builder.platform_has_": "Remove the test: precision now comes from the ONNX file.",
    "NetworkDefinitionCreationFlag.EXPLICIT_": "Call create_network() without the flag.",
    "UffParser": _TO_ONNX,
    "CaffeParser": _TO_ONNX,
}


class RemovedOption(NamedTuple):
    """A word of trtexec's command line that a TensorRT refuses."""

    word: str
    name: str  # the option, with the values at fault if the option itself remains
    lifetime: Lifetime
    rewritten: str | None  # the word that does the same there, if there is one


def removed_options(args: Sequence[str], version: Version) -> Iterator[RemovedOption]:
    for word in dict.fromkeys(args):
        option, equals, value = word.partition("=")
        lifetime = trtexec_options().get(option)
        if lifetime and lifetime.is_removed_in(version):
            yield RemovedOption(word, option, lifetime, _successor(lifetime, equals + value))
        elif lifetime:
            items = [(item, value_lifetime(option, item)) for item in value.split(",")]
            gone = {item: each for item, each in items if each and each.is_removed_in(version)}
            if gone:
                first = next(iter(gone.values()))
                kept = [item for item, _ in items if item not in gone]
                if first.name == TYPED_FORMAT:
                    kept = [item.rpartition(":")[2] for item, _ in items]
                rewritten = f"{option}={','.join(kept)}" if kept else None
                yield RemovedOption(word, f"{option}={','.join(gone)}", first, rewritten)


def _successor(option: Lifetime, value: str) -> str | None:
    if option.replacement == "--memPoolSize":
        return f"--memPoolSize=workspace:{value[1:] or 'MIB'}"  # both count in MiB
    if option.replacement == "--builderOptimizationLevel":
        return "--builderOptimizationLevel=2"  # the highest level that uses the heuristics
    return option.replacement + value if option.replacement else None


def modelopt_arguments(precision: str, source: str, output: str, cache: str | None) -> tuple[str, ...]:
    """The arguments with which Python runs ModelOpt. Inputs and outputs keep their types."""
    files = ("--onnx_path", source, "--output_path", output)
    if precision not in _QUANTIZED:
        return ("-m", "modelopt.onnx.autocast", *files, "--low_precision_type", precision, _KEEP_IO_TYPES)
    has_cache = precision == "int8" and cache
    data = ("--calibration_cache_path", cache or "") if has_cache else ("--calibration_data_path", "SAMPLES.npy")
    return ("-m", "modelopt.onnx.quantization", *files, "--quantize_mode", precision, *data)


def conversion(precisions: Collection[str], source: str | None = None, cache: str | None = None) -> Fix | None:
    """The ModelOpt command that puts into an ONNX file the precision that flags used to ask for."""
    name = next((each for each in (*_QUANTIZED, "fp16", "bf16") if each in precisions), None)
    if name is None:
        return None
    source = source if source and source.endswith(".onnx") and "$" not in source else "MODEL.onnx"
    output = f"{posixpath.splitext(source)[0]}.{name}.onnx"
    arguments = modelopt_arguments(name, source, output, cache if cache and "$" not in cache else None)
    text = f"For {name.upper()}, convert the ONNX file with NVIDIA's ModelOpt, and build from the new file:"
    return Fix(text, ("python", *arguments))


def check_options(call: BuildCall, origin: Origin, runtime: Runtime, *, is_certain: bool) -> Iterator[Finding]:
    """Reports the removed options of a call of trtexec: one error for those that must stop it, and one warning."""
    if call.tool != "trtexec":
        return
    groups: dict[bool, list[RemovedOption]] = {True: [], False: []}
    for each in removed_options(call.args, _newest(runtime)):
        groups[is_certain and each.word not in call.optional and _is_proven(each.lifetime, runtime)].append(each)
    for is_error, options in groups.items():
        if not options:
            continue
        options.sort(key=lambda each: call.lines.get(each.word, origin.line) or 0)
        names = list(dict.fromkeys(printable(each.name) for each in options))
        is_proven = all(_is_proven(each.lifetime, runtime) for each in options)
        verb = "may be given" if all(each.word in call.optional for each in options) else "is given"
        since = listed(sorted({dotted(each.lifetime.removed_in) for each in options}, key=float))
        yield API_REMOVED.finding(
            "error" if is_error else "warning",
            f"trtexec {verb} {listed(names)}, which {_lacks(runtime, is_proven=is_proven)}.",
            option_fix(options, call.source),
            details=[f"{'They' if names[1:] else 'It'} went with TensorRT {since}. trtexec stops at such an option."],
            doubt=not (is_proven and is_certain),
            path=origin.file,
            line=call.lines.get(options[0].word, origin.line),
            removed=names,
            replacements={printable(each.name): each.rewritten for each in options if each.rewritten} or None,
        )


def option_fix(options: Sequence[RemovedOption], source: str | None = None) -> Fix:
    steps = [f"Write {printable(each.rewritten)} for {printable(each.word)}." for each in options if each.rewritten]
    if dropped := [printable(each.name) for each in options if not each.rewritten]:
        steps.append(f"Remove {listed(dict.fromkeys(dropped))}.")
    if any(each.name in ("--batch", "--maxBatch") for each in options):
        steps.append("Give a batch size with --shapes, or with --minShapes, --optShapes and --maxShapes.")
    if any(each.name in ("--uff", "--deploy") for each in options):
        steps.append(_TO_ONNX)
    fix = option_conversion(options, source) or Fix()
    typed = dict(each.name.split("=", 1) for each in options if each.lifetime.name == TYPED_FORMAT)
    types = {item.partition(":")[0] for value in typed.values() for item in value.split(",")}
    if len(typed) == 2 and types == {"fp16"} and {"fp16", _KEEP_IO_TYPES}.issubset(fix.command):
        fix = fix._replace(command=fix.command[:-1])  # the conversion then makes the inputs and outputs FP16 too
    elif typed:
        steps.append("The inputs and outputs then have the ONNX file's types, so cast them there if need be.")
    return fix._replace(text=" ".join([*steps, fix.text]).strip())


def option_conversion(options: Sequence[RemovedOption], source: str | None) -> Fix | None:
    """What takes the place of the precision options among these."""
    cache = next((each.word.partition("=")[2] for each in options if each.name == "--calib"), None)
    return conversion({each.lifetime.precision for each in options}, source, cache)


def check_names(path: str, uses: Sequence["NameUse"], runtime: Runtime) -> Iterator[Finding]:
    """Warns of each removed name of the Python API, at its first line."""
    lines: dict[str, list[int]] = {}
    for use in sorted(set(uses), key=lambda use: (use.line, use.name)):
        lines.setdefault(use.name, []).append(use.line)
    for name, (first, *others) in lines.items():
        lifetime = removed_python_names().get(name)
        if lifetime and lifetime.is_removed_in(_newest(runtime)):
            is_proven = _is_proven(lifetime, runtime)
            also = f" It is also used on line{'s' if others[1:] else ''} {listed(map(str, others))}." if others else ""
            yield API_REMOVED.warning(
                f"The code uses {name}, which {_lacks(runtime, is_proven=is_proven)}.",
                name_fix(lifetime),
                details=[f"It went with TensorRT {dotted(lifetime.removed_in)}.{also}"],
                doubt=not is_proven,
                path=path,
                line=first,
                removed=[name],
                replacements={name: lifetime.replacement} if lifetime.replacement not in ("", NOT_NEEDED) else None,
            )


def name_fix(name: Lifetime) -> Fix:
    if fix := conversion({name.precision}):
        return fix._replace(text=f"Remove it. {fix.text}")
    if advice := next((text for start, text in _ADVICE.items() if name.name.startswith(start)), None):
        return Fix(advice)
    if name.replacement == NOT_NEEDED:
        return Fix("Remove it: nothing is needed in its place.")
    if name.replacement:
        return Fix(f"Use {name.replacement}.")
    return Fix(f"Do without it, or stay on a TensorRT before {dotted(name.removed_in)}.")


def _newest(runtime: Runtime) -> Version:
    """The newest TensorRT that a runtime is known to reach. The tables say nothing of TensorRT-RTX."""
    if runtime.product != TENSORRT:
        return ()
    return runtime.tensorrt.version or (runtime.bounds and (runtime.bounds.highest or runtime.bounds.lowest)) or ()


def _is_proven(lifetime: Lifetime, runtime: Runtime) -> bool:
    claim, bounds = runtime.tensorrt, runtime.bounds
    if claim.version or not bounds:
        return lifetime.is_removed_in(claim.version[: claim.sourced_parts])
    return not bounds.doubtful and lifetime.is_removed_in(bounds.lowest)


def _lacks(runtime: Runtime, *, is_proven: bool) -> str:
    return f"TensorRT {runtime.library} {'no longer has' if is_proven else 'may no longer have'}"

"""Choosing the fix that works in a log's setting. The advice is in advice.toml."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli

from compat_matrix.gpus import capability_of
from compat_matrix.plugins import stock_plugin
from compat_matrix.runtimes import TENSORRT_RTX
from compat_matrix.tensorrt import known_versions, versions_with_tag
from compat_matrix.versions import agree, dotted, parse_version
from trtcheck.explainer.server_runs import Run
from trtcheck.explainer.signatures import ENGINE_WORD, fix_from
from trtcheck.findings import REBUILD, Finding, Fix, Rule
from trtcheck.formats.engines import Engine
from trtcheck.results import LogSetting
from trtcheck.rules.catalog import find_rule
from trtcheck.rules.version import VERSION_MISMATCH
from trtcheck.rules.way_out import Supplier, way_out
from trtcheck.text import path_argument

_NO_ONNX = ("tensorrt-llm", "torch-tensorrt", "torch2trt", "tf-trt")  # they build from their framework's own model
_VENDOR_LIBRARY = re.compile(
    r"lib(nv(infer|onnx|parsers|caffe|rtc|jitlink|dla|media|idia|buf|dsgst|ds_(?!infercustom))|nccl|npp|tensorrt"
    r"|cu(da|dnn|dla|blas|fft|rand|sparse|solver|pti)|triton(server|_(tensorrt|onnx|py))|torch|c10|onnxruntime)"
    r"|tensorrt(_\w+)?\.(so|cpython)",
    re.IGNORECASE,
)
_RUNTIME_OPTIONS = {"--triton", "--image", "--tensorrt", "--tensorrt-rtx", "--jetpack", "--deepstream", "--local"}


@dataclass(frozen=True)
class Advice:
    """An entry of advice.toml, which describes the keys."""

    rules: tuple[Rule, ...]
    fix: Fix
    programs: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    library: str = ""
    symbol: str = ""
    without_fact: str = ""
    plugins: tuple[str, ...] = ()
    rebuild: bool = False

    def fits(self, finding: Finding, setting: LogSetting) -> bool:
        return (
            finding.rule in self.rules
            and _is_possible(self.fix, _circumstances(finding, setting))
            and (not self.programs or (setting.program or "unknown") in self.programs)
            and (not self.platforms or setting.platform in self.platforms)
            and re.match(self.library, finding.facts.get("library", "")) is not None
            and re.search(self.symbol, finding.facts.get("symbol", "")) is not None
            and self.without_fact not in finding.facts
            and (not self.plugins or _kind_of_plugin(finding) in self.plugins)
        )


def _circumstances(finding: Finding, setting: LogSetting, engines: Sequence[Engine] = ()) -> set[str]:
    """The words that a fix's `needs` are held against."""
    words = {setting.program or "unknown", setting.platform or ""}
    if _is_vendor_library(finding):
        words.add("vendor-library")
    if engines or setting.program not in _NO_ONNX:
        words.add("source")
    return words


def _is_vendor_library(finding: Finding) -> bool:
    """Whether the library at fault came ready-made, from NVIDIA or in a wheel, so that its user cannot build it."""
    evidence = finding.facts.get("evidence", "")
    named = re.search(r"\(required by ([^\s)]+)|(\S+): undefined symbol", evidence)
    path = (named[1] or named[2]) if named else finding.facts.get("library", "")
    return "-packages/" in path or _VENDOR_LIBRARY.match(path.rpartition("/")[2]) is not None


def _is_possible(fix: Fix, circumstances: set[str]) -> bool:
    needs = (*fix.needs, "source") if fix.command[:2] == REBUILD else fix.needs
    return all((need.removeprefix("not ") in circumstances) != need.startswith("not ") for need in needs)


def _possible_ways(fix: Fix, circumstances: set[str]) -> Fix | None:
    """The fix without the ways that cannot be carried out. The first that is left leads."""
    ways = [way for way in (fix, *fix.alternatives) if _is_possible(way, circumstances)]
    if not ways:
        return None
    first, *others = ways
    text = first.text if first is fix else first.text[:1].upper() + first.text[1:]
    if first is not fix and not text.endswith((".", ":")):
        text += ":" if first.command or first.snippet else "."
    return first._replace(text=text, alternatives=tuple(others))


def _kind_of_plugin(finding: Finding) -> str:
    name = finding.facts.get("plugin")
    if name is None:
        return "unnamed"
    if "operator" in finding.facts:
        return "operator"
    return "stock" if stock_plugin(name, finding.facts.get("plugin_version", "1")) else "custom"


def _advice(entry: dict[str, Any]) -> Advice:
    fields: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in entry.items()}
    fields |= {"rules": tuple(map(find_rule, entry["rules"])), "fix": fix_from(entry["fix"])}
    return Advice(**fields)


ADVICE = tuple(map(_advice, tomli.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["advice"]))


def with_advice(finding: Finding, run: Run, setting: LogSetting, engines: Sequence[Engine] = ()) -> Finding:
    """A carrier that the user gave says best how it is made again, so its fix stands."""
    fix = finding.fix
    advice = next((each for each in ADVICE if each.fits(finding, setting)), None)
    if advice and not _has_own_fix(finding, run) and not any(engine.wrapper for engine in engines):
        path = path_argument(engines[0].plan.path) if engines else ENGINE_WORD
        command = fix.command if fix and fix.command[:2] == REBUILD else (*REBUILD, path)
        fix = advice.fix._replace(command=command) if advice.rebuild else advice.fix
    elif fix and _is_inspected_guess(finding) and not engines:
        fix = fix.otherwise(_cure_for_most_guesses(finding, setting))
    if fix and not engines:
        fix = fix.otherwise(_engines_tensorrt(finding, setting))
    fix = _possible_ways(fix, _circumstances(finding, setting, engines)) if fix else None
    return finding._replace(fix=_with_target(fix, finding, run, setting) if fix else None)


def _engines_tensorrt(finding: Finding, setting: LogSetting) -> Fix | None:
    """How somebody without Triton gets the TensorRT that built the engine. A framework dictates its own."""
    versions = finding.facts.get("engine_tensorrt", ())
    if finding.rule != VERSION_MISMATCH or not versions or setting.program in ("triton", "onnxruntime", *_NO_ONNX):
        return None
    if len(versions) > 1:
        return Fix("load it with the TensorRT that built it; `trtcheck inspect ENGINE` tells which, and how to get it")
    supplier: Supplier = "system" if setting.program in ("cpp", "trtexec") else "pip"
    if setting.platform == "jetson":
        supplier = "jetpack"
    elif setting.program == "deepstream":
        supplier = "deepstream"
    return way_out(parse_version(versions[0]), supplier)


def _is_inspected_guess(finding: Finding) -> bool:
    return bool(finding.alternatives and finding.fix and finding.fix.command[:2] == ("trtcheck", "inspect"))


def _cure_for_most_guesses(finding: Finding, setting: LogSetting) -> Fix | None:
    """A new engine cures most of what a refused one can have, so it is worth a try before the cause is known."""
    if VERSION_MISMATCH not in (finding.rule, *finding.alternatives):
        return None
    mismatch = finding._replace(rule=VERSION_MISMATCH)
    advice = next((each for each in ADVICE if each.fits(mismatch, setting) and not each.rebuild), None)
    if advice is None:
        return Fix("build the engine again from its model, with the TensorRT that loads it; that cures most of these")
    return advice.fix._replace(alternatives=())


def _has_own_fix(finding: Finding, run: Run) -> bool:
    """A guess keeps its fix too, because that is the way to settle it."""
    if _is_inspected_guess(finding):
        return True
    return any(
        cause.signature.own_fix and cause.signature.rule == finding.rule and cause.hit.line == finding.line
        for cause in run.causes
    )


def _with_target(fix: Fix, finding: Finding, run: Run, setting: LogSetting) -> Fix:
    """Adds the target's options to a fix.

    `rebuild` must be told what to build for. What the log does not show, or the matrix lacks, is a placeholder.
    """
    alternatives = tuple(_with_target(other, finding, run, setting) for other in fix.alternatives)
    words = list(fix.command)
    if fix.command[:2] == REBUILD:
        if _RUNTIME_OPTIONS.isdisjoint(words):
            words[3:3] = _runtime_option(finding, run, setting)
        if "--gpu" in words:
            position = words.index("--gpu") + 1
            words[position] = _gpu_word(words[position])
        elif run.gpu:
            words += ["--gpu", run.gpu.name or run.gpu.compute_capability]
        else:
            words += ["--gpu", _gpu_word(finding.facts.get("gpu_sm"))]
    elif "MODEL_REPOSITORY" in words and run.container:  # another release may accept what this one refused
        words += ["--triton", run.container]
    return fix._replace(command=tuple(words), alternatives=alternatives)


def _runtime_option(finding: Finding, run: Run, setting: LogSetting) -> list[str]:
    stated = finding.facts.get("runtime_tensorrt", ())
    version = parse_version(stated[0]) if len(stated) == 1 else run.version
    tag = finding.facts.get("runtime_tag")
    if tag and versions_with_tag(tag, TENSORRT_RTX) and not versions_with_tag(tag):
        return ["--tensorrt-rtx", "RTX_VERSION"]
    if run.runtime and run.container and agree(run.runtime.tensorrt.version, version):
        return ["--triton", run.container]
    if version and any(agree(version[:2], known) for known in known_versions()):
        return ["--tensorrt", dotted(version)]
    if setting.platform == "jetson":
        return ["--jetpack", "JETPACK"]
    if setting.program == "triton" and setting.platform != "windows":
        return ["--triton", "RELEASE"]
    return ["--tensorrt", "VERSION"]


def _gpu_word(gpu: str | None) -> str:
    return gpu if gpu and capability_of(gpu) else "GPU"

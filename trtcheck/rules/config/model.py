"""What Triton refuses in a config, whatever the engine."""

import re
from collections.abc import Iterator
from typing import Any

from compat_matrix.triton import config_fields_after, has_feature
from trtcheck.findings import Finding, Fix
from trtcheck.formats.triton.completion import profile_index
from trtcheck.formats.triton.config import FILL_IN, Config, comments, enum_name
from trtcheck.formats.triton.llm import awaits_engines, lacks_engines
from trtcheck.formats.triton.repository import CONFIG_FILE, Model, parameter
from trtcheck.formats.triton.templates import template_file, unfilled_config
from trtcheck.formats.triton.writer import string_literal
from trtcheck.report import Severity
from trtcheck.rules.arguments import check_model_address
from trtcheck.rules.config.backends import backend_faults
from trtcheck.rules.config.scheduling import graph_faults, scheduling_faults
from trtcheck.rules.config.tensors import batch_tensor_faults, tensor_faults
from trtcheck.rules.config.warmup import warmup_faults
from trtcheck.rules.faults import CONFIG_INVALID, Fault
from trtcheck.rules.layout import awaits_version
from trtcheck.storage.paths import join
from trtcheck.targets.environment import Server
from trtcheck.text import quoted

GPU_KEY = re.compile(r"[1-9][0-9]?\.[0-9]")


def check_config(model: Model, server: Server) -> Iterator[Finding]:
    yield from check_model_address(model, server)
    if finding := _unusable_config(model, server):
        yield finding
        return
    if model.unreadable:
        return
    automatic = server.auto_completes
    faults = list(backend_faults(model, server))
    if model.config:
        yield from _newer_fields(model, server.release)
        yield from _swallowed_lines(model.config)
        faults += _general_faults(model, model.config.message, server)
        faults += scheduling_faults(model, model.config.message)
        faults += _instance_faults(model, model.config.message, server.release)
        faults += _multi_device_faults(model, model.config.message, server.release)
        faults += completion_faults(model, model.config.message, is_final=model.is_ensemble or not automatic)
    elif not automatic:
        fix = Fix(
            "Write one. For an engine, this prints it:",
            command=("trtcheck", "add", "--config-only", "ENGINE", "MODEL_DIR"),
        )
        message = "It has no config.pbtxt, and the target does not auto-complete one."
        faults.append(Fault((), message, fix, missing_file=join(model.path, CONFIG_FILE)))
    yield from (fault.as_finding(CONFIG_INVALID, model) for fault in faults)


def _swallowed_lines(config: Config) -> Iterator[Finding]:
    """Only a line feed ends a comment, whatever an editor shows."""
    if "\r" in config.text and any(re.search(r"\r[ \t]*[^\s#]", comment) for comment in comments(config.text)):
        message = "Its lines end in carriage returns alone, so Triton takes everything after a # for one comment."
        yield CONFIG_INVALID.warning(message, "Save it with LF or CRLF line ends.", path=config.path, line=1)


def completion_faults(model: Model, config: Any, *, is_final: bool) -> Iterator[Fault]:
    """What Triton checks after auto-complete. Until the config `is_final`, what it leaves out is no fault."""
    yield from tensor_faults(model, config, is_final=is_final)
    yield from batch_tensor_faults(config, is_final=is_final)
    if not model.is_ensemble:
        yield from warmup_faults(model, config)
    if model.is_tensorrt:
        yield from graph_faults(config, is_final=is_final)


def _unusable_config(model: Model, server: Server) -> Finding | None:
    """A config that does not parse, or is still a template, says nothing reliable."""
    if error := model.syntax_error or unfilled_config(model):
        return CONFIG_INVALID.error(
            f"Triton cannot {'parse' if model.syntax_error else 'use'} this file. {error.cause}",
            error.fix,
            path=model.config_path,
            line=error.line,
            absent=error.template,
            model=model.name,
            syntax=bool(model.syntax_error) or None,
            template=error.template or None,
        )
    template = template_file(model)
    if template is None:
        return None
    message = "The model has this template, and no config.pbtxt yet."
    if server.auto_completes and model.backend.name:
        return CONFIG_INVALID.unknown(message, FILL_IN, path=template, model=model.name, template=True)
    return CONFIG_INVALID.error(message, FILL_IN, path=template, absent=True, model=model.name, template=True)


def _newer_fields(model: Model, release: str | None) -> Iterator[Finding]:
    newer = config_fields_after(release) if release else {}
    if model.config and any(name.rpartition(".")[2] in model.config.text for name in newer):
        for name, line in {name: line for name, line in model.config.written_names() if name in newer}.items():
            yield CONFIG_INVALID.error(
                f"Triton {release} cannot parse this file: {quoted(name.rpartition('.')[2])} came with {newer[name]}.",
                Fix("Remove it.").otherwise(f"move to Triton {newer[name]} or later"),
                path=model.config_path,
                line=line,
                model=model.name,
                syntax=True,
            )


def _general_faults(model: Model, config: Any, server: Server) -> Iterator[Fault]:
    if config.name and config.name != model.name:
        message = f"The name {quoted(config.name)} is not the directory's, {quoted(model.name)}."
        fix = Fix("Remove the line, or write:", snippet=(f"name: {string_literal(model.name)}",))
        # With no version, and no target or among a project's sources, it likely waits to be copied elsewhere.
        among_sources = any(name.endswith((".py", ".ipynb", ".md")) for name in model.listing.files)
        yield Fault(("name",), message, fix, absent=awaits_version(model) and (among_sources or not server.runtime))
    if lacks_engines(model):
        message = "Neither gpt_model_path nor encoder_model_path is filled in."
        yield Fault(("parameters",), message, "Name the engines.", absent=awaits_engines(model))
    for index in model.missing_labels:
        name, place = config.output[index].label_filename, ("output", index, "label_filename")
        message = f"The label file {quoted(name)} is not in the model's directory."
        yield Fault(place, message, "Put it there, or remove the line.", missing_file=join(model.path, name))
    for key in config.cc_model_filenames:
        if not GPU_KEY.fullmatch(key):
            digits = re.sub(r"\D", "", key)
            meant = f"{digits[:-1]}.{digits[-1]}" if len(digits) > 1 else f"{digits or 7}.0"
            message = f"The key {quoted(key)} never matches a GPU, and Triton does not say so."
            yield Fault(("cc_model_filenames",), message, f'Write it as major.minor, such as "{meant}".', "warning")
    if config.response_cache.enable and (
        config.HasField("sequence_batching") or config.model_transaction_policy.decoupled
    ):
        yield Fault(("response_cache",), "A sequence or decoupled model cannot use the response cache.", "Turn it off.")


def is_multi_device(model: Model, release: str | None) -> bool:
    return has_feature(release, "multi-device") and parameter(model, "enable_multi_device").lower() in ("true", "1")


def _multi_device_faults(model: Model, config: Any, release: str | None) -> Iterator[Fault]:
    if not (model.is_tensorrt and is_multi_device(model, release)):
        return
    severity: Severity = "error" if release else "warning"  # earlier releases ignore the parameter
    kinds = [enum_name(group, "kind") for group in config.instance_group] or ["KIND_AUTO"]
    for index, kind in enumerate(kinds):
        if kind in ("KIND_AUTO", "KIND_GPU"):
            fix = Fix("Write:", snippet=("instance_group { kind: KIND_MODEL }",))
            yield Fault(("instance_group", index, "kind"), "enable_multi_device needs KIND_MODEL.", fix, severity)
    gpus = [word for word in parameter(model, "multi_device_gpus").split(",") if word.strip()]
    if len(gpus) < 2 or any(profile_index(word) is None for word in gpus):
        line = 'parameters { key: "multi_device_gpus" value { string_value: "0,1" } }'
        message = "enable_multi_device needs the ids of two or more GPUs in multi_device_gpus."
        yield Fault(("parameters",), message, Fix("Write them as in:", snippet=(line,)), severity)


def _instance_faults(model: Model, config: Any, release: str | None) -> Iterator[Fault]:
    for index, group in enumerate(config.instance_group):
        kind, place = enum_name(group, "kind"), ("instance_group", index)
        if kind in ("KIND_CPU", "KIND_MODEL") and group.gpus:
            yield Fault(
                (*place, "gpus"), f"An instance group of {kind} cannot list GPUs.", "Write KIND_GPU, or drop them."
            )
        elif model.is_tensorrt and (
            kind == "KIND_CPU" or (kind == "KIND_MODEL" and not is_multi_device(model, release))
        ):
            yield Fault((*place, "kind"), f"A plan cannot run as {kind}.", "Write KIND_GPU.")
        if group.profile and not model.is_tensorrt:
            yield Fault((*place, "profile"), "Only a TensorRT model has profiles.", "Remove the line.")
        elif not all(profile_index(text) is not None for text in group.profile):
            yield Fault(
                (*place, "profile"), "A profile is named by its index, from 0.", 'Write it as in profile: ["0"].'
            )
        if model.is_tensorrt and len(group.secondary_devices) > 1:
            yield Fault((*place, "secondary_devices"), "A plan can use one secondary device at most.", "Keep one.")
    strategy = parameter(model, "execution_context_allocation_strategy") or "STATIC"
    if (
        model.is_tensorrt
        and has_feature(release, "allocation-strategy")
        and strategy not in ("STATIC", "ON_PROFILE_CHANGE")
    ):
        yield Fault(
            ("parameters",), f"{quoted(strategy)} is no allocation strategy.", "Write STATIC or ON_PROFILE_CHANGE."
        )

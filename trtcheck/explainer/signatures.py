"""Every failure message that trtcheck knows, read from the files in messages/. templates.py describes the notation."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from trtcheck.explainer.markers import HarmlessMessage
from trtcheck.findings import REBUILD, Fix, Rule
from trtcheck.report import Severity
from trtcheck.rules.catalog import find_rule

MESSAGES = Path(__file__).with_name("messages")


class Weight(IntEnum):
    """How much a message tells."""

    CAUSE = 0
    HINT = 1  # names the kind of fault, and gives way to a message with the details
    FOLLOW_ON = 2  # only follows from another line, and counts only if the log lacks that


class Signature(NamedTuple):
    """`cause` and `fix` may name the template's values in braces. A `decoder` from decoders.py refines them."""

    template: str
    rule: Rule
    source: str
    confidence: str  # as a row of the matrix has it
    cause: str = ""
    fix: Fix | None = None
    alternatives: tuple[Rule, ...] = ()
    weight: Weight = Weight.CAUSE
    severity: Severity = "error"
    decoder: str = ""
    cuda_error: int = 0  # the code that the message stands for, where it may print none
    needed_gpu: bool = False  # so a server that carries on without a GPU is not a healthy one
    general: bool = False  # any program may print it and carry on, so it counts only where the log ends with it
    program: str = ""  # the only one that prints it
    platform: str = ""  # the only one on which it is printed
    own_fix: bool = False  # the fix is particular to this message, so the advice for the setting does not replace it


NEWER_DRIVER = Fix("Upgrade the driver.", needs=("not jetson",)).otherwise(
    "take an older image; `trtcheck matrix` lists the driver that each needs"
)
SEES_NO_GPU = "The process sees no GPU."
PASS_THE_GPU = "Check that nvidia-smi works, and start the container with --gpus all."
ENGINE_WORD = "ENGINE"  # stands in a command for the file, which a log does not name
INSPECT_ENGINE = Fix("This shows what the file is:", command=("trtcheck", "inspect", ENGINE_WORD))
REBUILD_ENGINE = (*REBUILD, ENGINE_WORD)


def fix_from(table: Mapping[str, Any]) -> Fix:
    """An entry of `otherwise` is a sentence, or a table like the fix itself."""
    lists: dict[str, Any] = {key: tuple(table.get(key, ())) for key in ("command", "snippet", "needs")}
    others = (other if isinstance(other, str) else fix_from(other) for other in table.get("otherwise", ()))
    return Fix(table.get("text", ""), **lists).otherwise(*others)


def _signatures(entry: dict[str, Any]) -> Iterator[Signature]:
    templates = entry.pop("messages")
    entry["rule"] = find_rule(entry["rule"])
    entry["fix"] = fix_from(entry["fix"]) if "fix" in entry else None
    entry["alternatives"] = tuple(map(find_rule, entry.get("alternatives", ())))
    entry["weight"] = Weight[entry.get("weight", "cause").upper().replace("-", "_")]
    return (Signature(template, **entry) for template in templates)


# The keys at the top of a file hold for all its signatures.
_FILES = [tomli.loads(file.read_text(encoding="utf-8")) for file in sorted(MESSAGES.glob("*.toml"))]
HARMLESS_IN_PROGRAMS = tuple(HarmlessMessage(**entry) for file in _FILES for entry in file.pop("harmless", ()))
SIGNATURES = tuple(each for file in _FILES for entry in file.pop("signature") for each in _signatures(file | entry))

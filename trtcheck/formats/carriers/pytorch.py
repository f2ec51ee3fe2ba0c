"""PyTorch's files, in which torch2trt and Torch-TensorRT keep plans: zips of pickles, or pickles alone."""

import errno
import re
import zipfile
from collections import deque
from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from trtcheck.formats.carriers import torch_tensorrt
from trtcheck.formats.carriers.member import (
    TORCH2TRT,
    TORCH_TENSORRT,
    TORCH_TENSORRT_CACHE,
    Member,
    Wrapper,
    has_magic,
    is_plan,
)
from trtcheck.formats.carriers.pickles import MAX_TEXT_LENGTH, Pickles, String
from trtcheck.formats.plan.recognise import PLAN_MAGICS
from trtcheck.storage import decoding as zips
from trtcheck.storage.decoding import BLOCK, Base64, Latin1
from trtcheck.storage.source import ByteSource, EncodingError, Memory

MAX_NESTING = 3

_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_LEGACY_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46"
_LEGACY_PICKLES = 4  # the magic, a version, the system, and then the object
_HOLDER = re.compile(r"(^|/)(data\.pkl|constants\.pkl|(custom|opaque)_obj_\d+|serialized_constants\.pt)$")
_GRAPH = re.compile(r"(^|/)(models/[^/]+|serialized_exported_program)\.json$")
_MAGICS = (*PLAN_MAGICS, *torch_tensorrt.BASE64_MAGICS)
_PLAN_WORDS = BytesAhoCorasick([*_MAGICS, b"engine"], MatchKind.LeftmostFirst)  # TensorRT 5 has a key but no magic
_TRACE = re.compile(rb"[XB\x96].{4}(?:.{4})?(?:[fpv]trt.{0,11}\0|ZnRyd|cHRyd|dnRyd)|\"ZnRyd", re.DOTALL)
_AROUND_BYTES = ("builtins", "bytearray", "latin1", "latin-1")  # what a pickle adds to make bytes from a string
_SMALL_PICKLE = 4 * 1024 * 1024
_SMALL_ZIP = 64 * 1024
_COMPRESSED_ENTRY = re.compile(rb"PK\x03\x04....[^\0]", re.DOTALL)


def members(source: ByteSource, depth: int = 0) -> Iterator[Member]:
    head = source.read(0, 32)
    if head.startswith(zips.MAGIC):
        if depth == MAX_NESTING:
            raise OSError(errno.EFBIG, f"Its zips are nested deeper than the {MAX_NESTING} levels that trtcheck opens")
        yield from _in_zip(source, depth)
    elif _PICKLE_START.match(head):
        yield from _in_pickles(source, _LEGACY_PICKLES if _LEGACY_MAGIC in head else 1)


def _in_zip(source: ByteSource, depth: int) -> Iterator[Member]:
    if source.size <= _SMALL_ZIP:  # a data set of tensors ends here
        data = source.read(0, source.size)
        if not _mentions_plan(data) and not _COMPRESSED_ENTRY.search(data):
            return
    try:
        found = [member for entry in zips.zip_entries(source) for member in _in_entry(source, entry, depth)]
    except EncodingError as error:
        found = list(_remains(source, f"{error.strerror}."))
    yield from found


def _in_entry(archive: ByteSource, entry: zipfile.ZipInfo, depth: int) -> list[Member]:
    is_graph = _GRAPH.search(entry.filename)
    if not is_graph and not _HOLDER.search(entry.filename):
        return []
    source = zips.open_entry(archive, entry)
    found = list(torch_tensorrt.graph_members(source) if is_graph else members(source, depth + 1))
    if found and zips.fails_checksum(source, entry):
        return [member._replace(damage="The zip's checksum shows that its bytes were changed.") for member in found]
    return found


def _remains(source: ByteSource, damage: str) -> Iterator[Member]:
    """A broken checkpoint is none of our business, unless a plan begins in it."""
    for offset in range(0, source.size, BLOCK):
        block = source.read(offset, BLOCK + 32)
        if any(magic in block for magic in _MAGICS) and _TRACE.search(block):
            is_base64 = any(magic in block for magic in torch_tensorrt.BASE64_MAGICS)
            wrapper = Wrapper(TORCH_TENSORRT if is_base64 else TORCH2TRT)
            yield Member(Memory(b""), "engine", wrapper=wrapper, damage=damage)
            return


def _mentions_plan(data: bytes) -> bool:
    return bool(_PLAN_WORDS.find_matches_as_indexes(data))


def _in_pickles(source: ByteSource, count: int) -> Iterator[Member]:
    # Most checkpoints end here, many times sooner than a walk would.
    if source.size <= _SMALL_PICKLE and not _mentions_plan(source.read(0, source.size)):
        return
    pickles = Pickles(source)
    found = [member for _ in range(count) if not pickles.is_cut for member in _among(pickles.strings())]
    for member in found:
        yield member._replace(damage="Its pickle is cut short or damaged.") if pickles.is_cut else member


def _among(strings: Iterator[String]) -> Iterator[Member]:
    """Finds the plans among a pickle's strings. Each plan is known by the few strings on either side of it."""
    before: deque[str] = deque(maxlen=torch_tensorrt.FIELDS_BEFORE)
    found: list[tuple[ByteSource, list[str], list[str]]] = []
    for string in strings:
        if string.text in _AROUND_BYTES:
            continue
        if found and len(found[-1][2]) < torch_tensorrt.FIELDS_AFTER:
            found[-1][2].append(string.text)
        is_candidate = string.source.size > MAX_TEXT_LENGTH and not string.is_repeat
        if is_candidate and (plan := _plan_in(string, before[-1] if before else "")):
            found.append((plan, list(before), []))
        before.append(string.text)
    for plan, earlier, later in found:
        yield torch_tensorrt.listed_member(plan, earlier, later) or _keyed_member(plan, earlier[-1] if earlier else "")


def _keyed_member(plan: ByteSource, key: str) -> Member:
    if key == "serialized_engine":
        return Member(plan, key, wrapper=Wrapper(TORCH_TENSORRT_CACHE))
    # Before it had a list, Torch-TensorRT saved the plan alone, under an attribute that is named after the module.
    is_compiled = key.startswith(("__torch__", "trt_engine"))
    return Member(plan, key or "engine", wrapper=Wrapper(TORCH_TENSORRT if is_compiled else TORCH2TRT))


def _plan_in(string: String, key: str) -> ByteSource | None:
    head = string.source.read(0, 4096)
    if head.startswith(torch_tensorrt.BASE64_MAGICS):
        return Base64(string.source)
    if not has_magic(head) and not (key.endswith("engine") and b"\0" in head[:16]):
        return None
    # TorchScript puts raw bytes into the opcode for text. They are no UTF-8, and so tell themselves apart.
    plan = Latin1(string.source) if string.is_unicode and _is_latin_1(head) else string.source
    return plan if is_plan(plan) else None


def _is_latin_1(head: bytes) -> bool:
    try:
        Latin1(Memory(head))
    except EncodingError:
        return False
    return True

"""Passing over a large project's source files with one read of each."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from trtcheck.discovery.file_names import NEVER_A_PLAN, TELLING_WORDS, may_name_an_image
from trtcheck.formats.plan.recognise import PLAN_MAGICS
from trtcheck.storage.local import read_small_file
from trtcheck.storage.paths import join

MAX_SIFTED_BYTES = 64 * 1024

_MANIFEST_WORDS = ("kind", "apiversion", "services", ".values")
_TELLING_NAME = re.compile(
    r"^(\.|model\.|readme|chart\.)|(docker|container|make)file|compose|kustomization|values|trt|tensorrt|engine|ctx"
)
_CODE = "py pyi js jsx ts tsx c cc cpp cu h hpp go rs java cs rb xml sh bash ps1 bat cmd txt".split()
_YAML = ("yaml", "yml")
_UNREAD = frozenset(each for each in NEVER_A_PLAN if not may_name_an_image(f"a.{each}")) - {"pbtxt"}
_TEXT_START = re.compile(rb"[^\0-\x08\x0e-\x1f]*")


class Sieve:
    """Tells which files on a disk cannot matter. In doubt a file matters, and is searched as in a small project."""

    def __init__(self) -> None:
        code, manifests = _finder(TELLING_WORDS), _finder((*TELLING_WORDS, *_MANIFEST_WORDS))
        self._words = dict.fromkeys(_CODE, code) | dict.fromkeys(("json", *_YAML), manifests)

    def passes_over(self, path: str, name: str, extension: str) -> bool:
        words = self._words.get(extension)
        if (words is None and extension not in _UNREAD) or _TELLING_NAME.search(name.lower()):
            return False
        if words is None:
            return True
        if extension in _YAML and _may_hold_values(os.path.dirname(path)):
            return False
        data = read_small_file(path, MAX_SIFTED_BYTES)
        if not data or b"\0" in data or b"FROM " in data or b"ARG " in data:  # UTF-16, or a Dockerfile by its content
            return False
        if extension not in NEVER_A_PLAN and (data.startswith(PLAN_MAGICS) or not _TEXT_START.fullmatch(data, 0, 256)):
            return False
        return not words.find_matches_as_indexes(data.lower())


@lru_cache(maxsize=1)
def _may_hold_values(directory: str) -> bool:
    """Whether any YAML file in it may change a chart's values."""
    from trtcheck.discovery import helm  # a data set has no YAML

    return helm.handles(join(directory, "a.yaml"), "")


def _finder(words: Iterable[str]) -> BytesAhoCorasick:
    """Only a leftmost search uses vector instructions, which makes it ten times faster."""
    return BytesAhoCorasick([word.encode() for word in words], matchkind=MatchKind.LeftmostFirst)

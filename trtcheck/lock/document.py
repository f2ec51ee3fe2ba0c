"""The lock file as a whole."""

import hashlib
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import tomli

from trtcheck.errors import TrtcheckError, reason
from trtcheck.formats.triton.config import ConfigSyntaxError
from trtcheck.lock import IMAGES
from trtcheck.lock.facts import PLANS, Recorded, engines_from, image_from, library_from
from trtcheck.lock.values import EntryError, Table, count, flag, list_of, matching, optional, required, table, text
from trtcheck.secrets import without_login
from trtcheck.storage.paths import is_address, normalized, parent, path_from, path_key, relocated
from trtcheck.storage.source import Fingerprint
from trtcheck.storage.stores import Storage
from trtcheck.text import quoted

VERSION = 2
MAX_LOCK_BYTES = 256 * 1024 * 1024
ENGINES, LIBRARIES, FILES, MODELS, SOURCES = "engines", "libraries", "files", "models", "sources"

SEAL, SOURCE, RECIPE = "seal", "source", "recipe"
Sections = Mapping[str, Mapping[str, Table]]

_HEADER = """# Written by `trtcheck lock`. Commit it, and do not edit it by hand.
# The numbered lines keep entries apart, so that git can merge what two branches add.
"""
_END = "end"  # an empty table on the last line, which a cut file lacks
_CONFLICT = r"(?ms)^<{7} [^\n]*\n(.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\n(.*?)^>{7} [^\n]*\n"
_sha256, _md5 = matching("[0-9a-f]{64}", "64 hex digits"), matching("[0-9a-f]{32}", "32 hex digits")
_relative_path = matching(r"[^/\0][^\0]*", "models")
_name = matching(r"(?!\.\.?\Z)[^/\0]+", "1")


@dataclass(frozen=True)
class Lock:
    """Entries by section and key. They stay plain tables, so that what a later trtcheck has added survives.

    Only an altered entry keeps its seal here. It is never used, and stays altered when it is written again.
    """

    path: str
    sections: Sections = field(default_factory=dict)
    text: str = ""
    version: int = VERSION
    has_conflict: bool = False  # in the file; the sections are those of both sides
    _engines: dict[str, list[Recorded]] = field(default_factory=dict, init=False, compare=False)

    def entries(self, section: str) -> Mapping[str, Table]:
        return self.sections.get(section, {})

    def altered(self) -> Iterator[tuple[str, str]]:
        """The section and the path of each entry that is not as it was written."""
        for section in _READERS:
            yield from ((section, self._paths[key]) for key, entry in self.entries(section).items() if SEAL in entry)

    def key_of(self, path: str) -> str:
        """Spells a path from the lock's directory, with forward slashes.

        An address loses its query, which may be a signature.
        """
        if is_address(path):
            return relocated(without_login(path).rstrip("/"), self.key_of)
        return path_from(path, parent(self.path))

    def path_of(self, key: str) -> str:
        return relocated(key, self.path_of) if is_address(key) else normalized(parent(self.path), key)

    @cached_property
    def _paths(self) -> dict[str, str]:
        return {key: self.path_of(key) for keys in self.sections.values() for key in keys}

    def by_path(self, section: str) -> dict[str, Table]:
        return {self._paths[key]: entry for key, entry in self.entries(section).items() if SEAL not in entry}

    @cached_property
    def _keys(self) -> dict[str, dict[str, str]]:
        return {name: {path_key(self._paths[key]): key for key in keys} for name, keys in self.sections.items()}

    def _written_key(self, section: str, path: str) -> str | None:
        return self._keys.get(section, {}).get(path_key(self.path_of(self.key_of(path)) if is_address(path) else path))

    def find(self, section: str, path: str) -> Table | None:
        entry = self.entries(section).get(self._written_key(section, path) or "")
        return None if entry is None or SEAL in entry else entry

    def has(self, section: str, path: str) -> bool:
        """Whether there is an entry, be it altered."""
        return self._written_key(section, path) is not None

    def engines(self, path: str, entry: Table) -> list[Recorded]:
        """Decodes an entry, once.

        Each entry is decoded to prove the lock sound, and a check then wants the same values.
        """
        if path not in self._engines:
            self._engines[path] = engines_from(path, entry)
        return self._engines[path]

    @cached_property
    def _lines(self) -> dict[str, int]:
        return {line: number for number, line in enumerate(self.text.split("\n"), 1) if line.startswith("[")}

    def line_of(self, section: str, path: str) -> int | None:
        return self._lines.get(f'[{section}."{self._written_key(section, path)}"]')


def fingerprint_of(entry: Table) -> Fingerprint:
    return Fingerprint(
        size=required(entry, "size", count),
        sha256=optional(entry, "sha256", _sha256),
        md5=optional(entry, "md5", _md5),
        etag=optional(entry, "etag", text),
    )


def fingerprint_table(fingerprint: Fingerprint) -> Table:
    facts = {"size": fingerprint.size, "sha256": fingerprint.sha256, "md5": fingerprint.md5, "etag": fingerprint.etag}
    return {key: value for key, value in facts.items() if value is not None}


def syntax_error_of(entry: Table) -> ConfigSyntaxError | None:
    """Why Triton cannot parse a recorded config."""
    fault = optional(entry, "syntax_error", table)
    if fault is None:
        return None
    cause, fix = required(fault, "cause", text), required(fault, "fix", text)
    return ConfigSyntaxError(required(fault, "line", count), cause, fix, template=required(fault, "template", flag))


def read_lock(path: str, storage: Storage, merge_stages: Callable[[], Sequence[str]] | None = None) -> Lock:
    """Reads a lock of any released version.

    A merge conflict is an error, unless `merge_stages` can be asked for git's base, our side and theirs.
    """
    try:
        content = storage.read_text(path, MAX_LOCK_BYTES)
    except OSError as error:
        raise TrtcheckError(f"{path} cannot be read: {reason(error)}.") from error
    if "\n<<<<<<< " not in f"\n{content}":
        return _parse(path, content)
    if merge_stages is None:
        raise TrtcheckError(f"{path} has a merge conflict. Run `trtcheck lock`, which keeps the work of both branches.")
    base, *sides = merge_stages()
    if not all(sides):  # the markers were committed
        sides = [re.sub(_CONFLICT, side, content) for side in (r"\1", r"\2")]
    ours, theirs = (_parse(path, side).sections for side in sides)
    sections = merged(_parse(path, base).sections if base else {}, ours, theirs)
    return Lock(path, sections, content, has_conflict=True)


def merged(base: Sections, ours: Sections, theirs: Sections) -> Sections:
    """The changes of both sides. An entry that they changed differently is marked as altered."""
    result: dict[str, dict[str, Table]] = defaultdict(dict)
    for section, key in sorted({(name, key) for side in (ours, theirs) for name in side for key in side[name]}):
        old, own, other = (side.get(section, {}).get(key) for side in (base, ours, theirs))
        entry = other if own == old else own
        if old not in (own, other) and own != other:
            entry = {**(own or other or {}), SEAL: "conflict"}
        if entry is not None:
            result[section][key] = entry
    return dict(result)


def _parse(path: str, content: str) -> Lock:
    try:
        document = tomli.loads(content)
    except (ValueError, RecursionError) as error:  # also for a number too long to convert
        raise _damaged(path, f"it is not TOML ({error})") from error
    version = document.pop("version", None)
    if type(version) is not int or version < 1:
        raise _damaged(path, "it has no version")
    if version > VERSION:
        raise TrtcheckError(f"{path} has format version {version}, and this trtcheck reads {VERSION}. Update trtcheck.")
    if version > 1 and (document.pop(_END, None) is None or not content.rstrip().endswith(f"[{_END}]")):
        raise _damaged(path, f"it was cut, since its last line is not [{_END}]")
    lock = Lock(path, document, content, version)
    for section, key, problem in _problems(lock):
        raise _damaged(path, f"{quoted(key)} under {section} {problem}")
    return lock


def _damaged(path: str, cause: str) -> TrtcheckError:
    return TrtcheckError(f"{path} is damaged: {cause}. Restore it from git, and run `trtcheck lock`.")


def _seal(section: str, key: str, entry: Table) -> str:
    """A digest that ties an entry's facts to its key and its hash."""
    return hashlib.sha256(json.dumps([section, key, entry], sort_keys=True, default=str).encode()).hexdigest()[:16]


def _source_file(value: Any) -> None:
    required(table(value), "size", count)
    for key, read in {"path": _relative_path, "sha256": _sha256, "md5": _md5, "git_blob": text, "sample": text}.items():
        required(value, key, read)


_RECIPE_KEYS: dict[str, Callable[[Any], object]] = {
    "source": _relative_path,
    "precision": matching("[a-z]+[0-9]+", "fp16"),
    "shapes": list_of(text),
    "calibration": _relative_path,
    "plugins": list_of(_relative_path),
    "args": list_of(text),
    "key_env": text,
    "own_command": flag,
    "files": list_of(_source_file),
}


def _recipe(value: Any) -> object:
    return [optional(table(value), key, read) for key, read in _RECIPE_KEYS.items()]


_READERS: dict[str, Callable[[Table], object]] = {
    ENGINES: lambda entry: (fingerprint_of(entry), optional(entry, RECIPE, _recipe)),
    LIBRARIES: lambda entry: (fingerprint_of(entry), library_from("", entry)),
    FILES: lambda entry: (fingerprint_of(entry), optional(entry, "text", text), syntax_error_of(entry)),
    IMAGES: image_from,
    MODELS: lambda entry: (required(entry, "directories", list_of(_name)), optional(entry, "checked_in", _name)),
    SOURCES: lambda entry: required(entry, "at", _relative_path),
}


def _problems(lock: Lock) -> Iterator[tuple[str, str, str]]:
    for section, entries in lock.sections.items():
        if not isinstance(entries, dict):
            yield "the top", section, "must be a table"
            continue
        for key, entry in entries.items():
            try:
                if not key or "\0" in key or posixpath.isabs(key):
                    raise EntryError("must be a relative path or an address")
                seal = table(entry).pop(SEAL, "")
                if (seal or lock.version > 1) and seal != _seal(section, key, entry):
                    entry[SEAL] = seal
                    continue
                _READERS.get(section, table)(entry)
                if section == ENGINES:
                    lock.engines(lock.path_of(key), entry)
            except EntryError as error:
                yield section, key, str(error)


def lock_text(sections: Sections) -> str:
    """Writes the lock with one fact to a line, and a line for each record of a list.

    Git refuses two insertions at one place, so an entry's key chooses one of 256 places between fixed lines.
    """
    places: list[list[str]] = [[f"# {number}\n"] for number in range(256)]
    for section in sorted(sections):
        for key, entry in sorted(sections[section].items()):
            name, facts = f"{_key(section)}.{_string(key)}", {SEAL: _seal(section, key, entry), **entry}
            plans = facts.pop(PLANS, {}) if section == ENGINES else {}
            recipe = facts.pop(RECIPE, None) if section == ENGINES else None
            place = places[hashlib.sha256(key.encode()).digest()[0]]
            place.append(_table_text(name, facts))
            place += [] if recipe is None else [_table_text(f"{name}.{RECIPE}", recipe)]
            place += (_table_text(f"{name}.{PLANS}.{_string(member)}", plans[member]) for member in sorted(plans))
    return "".join([f"{_HEADER}version = {VERSION}\n", *(text for place in places for text in place), f"[{_END}]\n"])


def _table_text(name: str, facts: Table) -> str:
    return f"[{name}]\n" + "".join(f"{_key(key)} = {_fact(value)}\n" for key, value in facts.items())


def _fact(value: Any) -> str:
    if isinstance(value, str) and "\n" in value and "\r" not in value:
        return _assigned(value, multiline_strings=True)
    if isinstance(value, list) and value and (len(value) > 4 or isinstance(value[0], dict)):
        return "[\n" + "".join(f"    {_inline(item)},\n" for item in value) + "]"
    return _inline(value)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(name)} = {_inline(item)}" for name, item in value.items()) + "}"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else _assigned(value)


def _assigned(value: Any, **options: Any) -> str:
    """tomli-w spells each value. It would spread a record over many lines, so the layout is ours."""
    import tomli_w

    return tomli_w.dumps({"x": value}, **options).removeprefix("x = ").removesuffix("\n")


def _string(key: str) -> str:
    return _assigned(key)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)

"""trtcheck.toml, or [tool.trtcheck] in pyproject.toml: finding it, reading it, and what it says."""

import math
import os
import re
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from trtcheck.errors import TrtcheckError, reason
from trtcheck.origin import Origin
from trtcheck.storage.paths import (
    absolute,
    beside,
    explicit,
    is_address,
    is_written_as_file,
    normalized,
    parent,
    relocated,
    slashed,
    store_of,
)
from trtcheck.storage.patterns import Patterns
from trtcheck.storage.stores import Storage, ancestors
from trtcheck.targets.target import LIST_FIELDS, OPTION_FIELDS, Target
from trtcheck.text import did_you_mean, listed, quoted

ABSENT_ENGINE_POLICIES = ("error", "unknown")
PRECISIONS = ("fp32", "fp16", "bf16", "int8")

_TOP_ONLY_KEYS = ("ignore", "per_path_ignore", "exclude", "absent_engines", "deployments")
_TOP_KEYS = (*_TOP_ONLY_KEYS, "targets", "models", *OPTION_FIELDS)
_PATH_LISTS = ("paths", "plugins", "model_repositories")

FILE_NAME = "trtcheck.toml"


class ModelSettings(NamedTuple):
    """What a rebuild cannot work out. In a path, {model} stands for the model's name."""

    source: str | None = None
    precision: str | None = None
    shapes: tuple[str, ...] = ()
    calibration: str | None = None
    plugins: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    key_env: str | None = None
    command: tuple[str, ...] = ()
    inputs: str | None = None  # on which the new engine is compared with its source
    tolerance: float | None = None


class Settings(NamedTuple):
    """A settings file, with what the options add to it."""

    path: str | None = None
    ignore: tuple[str, ...] = ()
    per_path_ignore: Mapping[str, tuple[str, ...]] = {}
    exclude: tuple[str, ...] = ()
    exclude_options: tuple[str, ...] = ()  # these also start from the working directory
    absent_engines: str | None = None  # an error, unless the hook runs
    no_lock: bool = False
    deployments: tuple[str, ...] = ()
    defaults: Target = Target()
    targets: tuple[Target, ...] = ()
    models: Mapping[str, ModelSettings] = {}

    @property
    def directory(self) -> str:
        return parent(self.path) if self.path else "."

    def excludes(self, path: str) -> bool:
        if not (self.exclude or self.exclude_options):
            return False
        options = tuple(map(slashed, self.exclude_options))
        return _matches(self.exclude + options, self.directory, path) or _matches(options, ".", path)

    def ignores(self, rule: str, path: str | None) -> bool:
        if rule in self.ignore:
            return True
        patterns = tuple(pattern for pattern, rules in self.per_path_ignore.items() if rule in rules)
        return path is not None and _matches(patterns, self.directory, path)

    def for_model(self, name: str) -> ModelSettings:
        """Every table whose pattern matches applies; a later one wins."""
        tables = [table for pattern, table in self.models.items() if fnmatchcase(name, pattern)]
        return ModelSettings(**{key: value for table in tables for key, value in table._asdict().items() if value})


_compiled = lru_cache(Patterns)


def _matches(patterns: tuple[str, ...], root: str, path: str) -> bool:
    return bool(patterns) and _compiled(patterns, absolute(root)).matches(path)


class SettingsReader:
    """Turns parsed TOML into Settings, and names the line of whatever is wrong."""

    def __init__(self, path: str, text: str, rule_ids: Collection[str]) -> None:
        self.path, self.lines, self.rule_ids = path, text.split("\n"), rule_ids

    def line(self, key: tuple[str, ...]) -> int:
        """Finds the line of a key. Each part of the key is looked for below the part before it."""
        number = 0
        for part in key:
            written = re.compile(rf"(^|[\[.{{,\s])[\"']?{re.escape(part)}[\"']?\s*[=.\]]")
            lines = range(number, len(self.lines))
            number = next((n for n in lines if written.search(self.lines[n].partition("#")[0][:1000])), number)
        return number + 1

    def error(self, key: tuple[str, ...], problem: str) -> TrtcheckError:
        return TrtcheckError(f"{self.path}:{self.line(key)}: {quoted('.'.join(key))} {problem}")

    def table(self, key: tuple[str, ...], value: Any, allowed: Collection[str] | None = None) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise self.error(key, f"must be a table, such as [{'.'.join(key)}{'' if allowed else '.name'}].")
        for name in value:
            if allowed and name not in allowed:
                if key and name in _TOP_ONLY_KEYS:
                    hint = " It belongs above the first table."
                else:
                    hint = did_you_mean(name, allowed) or f" The keys here are {listed(allowed)}."
                raise self.error((*key, name), f"is not a setting.{hint}")
        return value

    def string(self, key: tuple[str, ...], value: Any, choices: Collection[str] = ()) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise self.error(key, "must be a string.")
        text = str(value).strip()
        if not text.isprintable():
            raise self.error(key, "holds a control character. Write paths with forward slashes.")
        if choices and text.lower() not in choices:
            hint = did_you_mean(text, choices) or f" Use one of: {', '.join(choices)}."
            raise self.error(key, f"cannot be {quoted(text)}.{hint}")
        return text.lower() if choices else text

    def strings(self, key: tuple[str, ...], value: Any, choices: Collection[str] = ()) -> tuple[str, ...]:
        return tuple(self.string(key, item, choices) for item in (value if isinstance(value, list) else [value]))

    def positive_number(self, key: tuple[str, ...], value: Any) -> float:
        with suppress(ValueError):
            if 0 < (number := float(str(value))) < math.inf:  # a fraction is parsed as text
                return number
        raise self.error(key, "must be a number above 0, such as 0.01.")

    def paths(self, key: tuple[str, ...], value: Any) -> tuple[str, ...]:
        return tuple(beside(self.path, _public(path.replace("\\", "/"))) for path in self.strings(key, value))

    def image(self, key: tuple[str, ...], value: Any) -> str:
        image = self.string(key, value)
        if is_written_as_file(image):
            return explicit(beside(self.path, image))
        return relocated(image, lambda location: beside(self.path, location))

    def words(self, key: tuple[str, ...], value: Any) -> tuple[str, ...]:
        try:
            return tuple(shlex.split(value)) if isinstance(value, str) else self.strings(key, value)
        except ValueError as error:
            raise self.error(key, f"cannot be split into words: {str(error).lower()}.") from error

    def settings(self, document: Any) -> Settings:
        top = self.table((), document, _TOP_KEYS)

        def subtables(name: str) -> dict[str, Any]:
            return self.table((name,), top.get(name, {}))

        per_path = subtables("per_path_ignore")
        absent_engines = None
        if "absent_engines" in top:
            absent_engines = self.string(("absent_engines",), top["absent_engines"], ABSENT_ENGINE_POLICIES)
        return Settings(
            path=self.path,
            ignore=self.strings(("ignore",), top.get("ignore", []), self.rule_ids),
            per_path_ignore={
                pattern: self.strings(("per_path_ignore", pattern), rules, self.rule_ids)
                for pattern, rules in per_path.items()
            },
            exclude=self.strings(("exclude",), top.get("exclude", [])),
            absent_engines=absent_engines,
            deployments=self.paths(("deployments",), top.get("deployments", [])),
            defaults=self.target((), {key: value for key, value in top.items() if key in OPTION_FIELDS}),
            targets=tuple(self.target(("targets", name), table) for name, table in subtables("targets").items()),
            models={pattern: self.model(("models", pattern), table) for pattern, table in subtables("models").items()},
        )

    def target(self, key: tuple[str, ...], table: Any) -> Target:
        fields: dict[str, Any] = {}
        for name, value in self.table(key, table, OPTION_FIELDS).items():
            place = (*key, name)
            if name == "allow_host_code" and not isinstance(value, bool):
                raise self.error(place, "must be true or false, without quotes.")
            if name == "triton_args":
                fields[name] = shlex.join(self.words(place, value))
            elif name == "image":
                fields[name] = self.image(place, value)
            elif name in LIST_FIELDS:
                fields[name] = self.paths(place, value) if name in _PATH_LISTS else self.strings(place, value)
            else:
                fields[name] = value if name == "allow_host_code" else self.string(place, value)
        origins = {name: Origin(self.path, self.line((*key, name)), "settings") for name in fields}
        return Target(name=key[-1] if key else None, origins=origins, **fields)

    def model(self, key: tuple[str, ...], table: Any) -> ModelSettings:
        fields: dict[str, Any] = {}
        for name, value in self.table(key, table, ModelSettings._fields).items():
            place = (*key, name)
            if name == "tolerance":
                fields[name] = self.positive_number(place, value)
            elif name in ("source", "calibration", "inputs"):
                fields[name] = self.paths(place, self.string(place, value))[0]
            elif name == "precision":
                fields[name] = self.string(place, value, PRECISIONS)
            elif name == "key_env":
                fields[name] = self.string(place, value)
            elif name == "plugins":
                fields[name] = self.paths(place, value)
            elif name == "shapes":
                fields[name] = self.strings(place, value)
            else:
                fields[name] = self.words(place, value)
        return ModelSettings(**fields)


def _public(path: str) -> str:
    """Reports and the lock repeat what the settings name."""
    if store_of(path) != "remote":
        return path
    from trtcheck.storage.remote.client import without_secrets  # most settings have no address

    return without_secrets(path)


def find_settings(start: str, rule_ids: Collection[str], storage: Storage) -> Settings:
    for directory in ancestors(start, storage):
        for name in (FILE_NAME, "pyproject.toml"):
            path = normalized(directory, name)
            settings = _read(path, rule_ids, storage) if storage.has_entry(path) else None
            if settings:
                return settings
    return Settings()


def load_settings(path: str, rule_ids: Collection[str], storage: Storage) -> Settings:
    if is_address(path):  # it is not quoted, since it may hold a signature
        raise TrtcheckError("Settings are read from a file, and not from an address. Download them first.")
    settings = _read(path, rule_ids, storage)
    if settings is None:
        raise TrtcheckError(f"{path} has no [tool.trtcheck] table.")
    return settings


def _read(path: str, rule_ids: Collection[str], storage: Storage) -> Settings | None:
    try:
        text = storage.read_text(path)
    except OSError as error:
        raise TrtcheckError(f"{path}: {reason(error)}.") from error
    is_shared_file = os.path.basename(path) == "pyproject.toml"
    if is_shared_file and "trtcheck" not in text.lower():
        return None
    document = _parse_toml(path, text)
    tools = document.get("tool")
    own = {}
    if isinstance(tools, dict):
        own = {name: table for name, table in tools.items() if name.lower() == "trtcheck"}
    if own.keys() - {"trtcheck"}:
        raise TrtcheckError(f"{path}: the table is spelt [tool.trtcheck], in lower case.")
    if is_shared_file and not own:
        return None
    return SettingsReader(path, text, rule_ids).settings(own["trtcheck"] if own else document)


def _parse_toml(path: str, text: str) -> dict[str, Any]:
    import tomli  # a run with no settings file needs none

    try:
        return tomli.loads(text, parse_float=str)  # so that a bare 24.10 keeps its zero
    except RecursionError as error:
        raise TrtcheckError(f"{path} is nested too deeply.") from error
    except ValueError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1 if number else -1]
        hint = ""
        if "\\" in line:
            hint = " Write paths with forward slashes."
        elif re.search("[\u2018\u2019\u201c\u201d\u00a0]", line):
            hint = " Retype its curly quotes and no-break spaces as plain ones."
        elif re.search(r"=\s{0,9}\[?[\w.]", line):
            hint = " Put the value in quotes."
        raise TrtcheckError(f"{path} is not valid TOML: {error}.{hint}") from error

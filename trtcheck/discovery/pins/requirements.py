"""Requirements files, Pipenv's files and setuptools' files."""

import ast
import configparser
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import tomli
from packaging.utils import canonicalize_name

from trtcheck.discovery.pins.packages import MAX_PIN_FILE_BYTES, is_relevant, product_of
from trtcheck.discovery.pins.pins import Pin, PinFile, parse_pin, unread_file
from trtcheck.errors import reason
from trtcheck.formats.python import MAX_SCRIPT_BYTES, parse_python
from trtcheck.origin import NOWHERE, Origin
from trtcheck.storage.paths import normalized, parent, path_key
from trtcheck.storage.stores import Storage

MAX_INCLUDES = 100

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_OPTIONS = re.compile(r"\s--[a-z].*")  # such as --hash

_NO_PACKAGES = ("source", "requires", "scripts", "pipenv", "_meta")
_ALWAYS_INSTALLED = ("packages", "default")
_MARKER_KEYS = ("sys_platform", "platform_machine", "platform_system", "os_name", "python_version")

_LISTS = {"install_requires": "", "tests_require": "test", "setup_requires": "build"}
# A whole requirement, or the start of one whose version is put in, and not a sentence about one.
_HAS_VERSION = re.compile(r"[\w.\[\],-]+ ?([=<>~!]=|[<>]) ?\S*( ?[;,].*)?")


def read_requirements(path: str, storage: Storage, *, is_constraint: bool = False) -> PinFile:
    """Reads a requirements file, with the files that it includes."""
    pins: list[Pin] = []
    unread = []
    pending = [(path, Origin(path, 1), is_constraint)]
    seen = {(path_key(path), is_constraint)}
    for file, named_at, constrains in pending:
        try:
            text = storage.read_text(file, MAX_PIN_FILE_BYTES)
        except (OSError, ValueError) as error:
            cause = reason(error).lower() if isinstance(error, OSError) else "it is no file name"
            unread.append((named_at, f"{file} cannot be read: {cause}."))
            continue
        for number, line in _lines(text):
            origin, include = Origin(file, number), _INCLUDE.fullmatch(line)
            if include is None:
                pin = parse_pin(_OPTIONS.sub("", line), origin)
                if pin:
                    pins.append(replace(pin, is_constraint=constrains))
                continue
            included = normalized(parent(file), include[2].strip("\"'"))
            key = (path_key(included), constrains or include[1] in ("-c", "--constraint"))
            if "://" in include[2]:
                unread.append((origin, "Requirements at an address are not fetched."))
            elif len(seen) > MAX_INCLUDES:
                unread.append((origin, f"After {MAX_INCLUDES} included files, the rest were not read."))
                break
            elif key not in seen:
                seen.add(key)
                pending.append((included, origin, key[1]))
    return PinFile(path, tuple(pins), included=tuple(file for file, _, _ in pending[1:]), unread=tuple(unread))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Continued lines are joined, under the number of the first."""
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        if line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
            parts.append(line.rstrip()[:-1])
            continue
        if joined := _COMMENT.sub("", "".join([*parts, line])).strip():
            yield number - len(parts), joined
        parts = []


def read_pipfile(path: str, text: str) -> PinFile:
    is_lock = path.endswith(".lock")
    try:
        document = json.loads(text) if is_lock else tomli.loads(text)
    except (ValueError, RecursionError) as error:
        return unread_file(path, f"is no valid {'JSON' if is_lock else 'TOML'}: {error}")
    return PinFile(path, tuple(_pins(path, text, document if isinstance(document, dict) else {})))


def _pins(path: str, text: str, document: dict[str, Any]) -> Iterator[Pin]:
    lines: dict[str, int] = {}
    for category, packages in document.items():
        if category in _NO_PACKAGES or not isinstance(packages, dict):
            continue
        group = "" if category in _ALWAYS_INSTALLED else category
        for name in filter(lambda name: is_relevant(canonicalize_name(name)), packages):
            if name not in lines:
                found = re.search(rf"""^[ \t]*["']?{re.escape(name)}["']?[ \t]*[=:]""", text, re.MULTILINE)
                lines[name] = text.count("\n", 0, found.start()) + 1 if found else 1
            yield from filter(None, [parse_pin(_requirement(name, packages[name]), Origin(path, lines[name]), group)])


def _requirement(name: str, value: Any) -> str:
    table = value if isinstance(value, dict) else {"version": value}
    markers = [f"{key} {table[key]}" for key in _MARKER_KEYS if key in table]
    if "markers" in table:
        markers.append(f"({table['markers']})")
    marker = f" ; {' and '.join(markers)}" if markers else ""
    if location := table.get("file") or table.get("path") or table.get("git"):
        return f"{name} @ file:{location}{marker}"
    extras = table.get("extras")
    version = str(table.get("version", "*"))
    if version[:1].isdigit():
        version = f"=={version}"
    names = ",".join(map(str, extras)) if isinstance(extras, list) else ""
    return f"{name}[{names}]{'' if version == '*' else version}{marker}"


def read_setup_cfg(path: str, text: str) -> PinFile:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=["#"])
    try:
        parser.read_string(text)
    except configparser.Error:
        return unread_file(path, "is no valid INI file")
    lists = [("", parser.get("options", "install_requires", fallback=""))]
    if parser.has_section("options.extras_require"):
        lists += parser.items("options.extras_require")
    pins = []
    for group, value in lists:
        for written in value.splitlines() if "\n" in value else value.split(";"):
            if pin := parse_pin(written, NOWHERE, group):
                line = text.count("\n", 0, max(text.find(written), 0)) + 1
                pins.append(replace(pin, origin=Origin(path, line)))
    return PinFile(path, tuple(pins))


def read_setup_py(path: str, text: str) -> PinFile:
    """A pin that stands anywhere but in a plain list of `setup()` may or may not be installed."""
    if len(text) > MAX_SCRIPT_BYTES:
        return unread_file(path, f"is larger than the {MAX_SCRIPT_BYTES >> 20} MiB that trtcheck reads")
    try:
        script = parse_python(text)
        groups = dict(_Script(script).requirements())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return unread_file(path, "cannot be parsed as Python")
    listed, computed = [], []
    for node in ast.walk(script):
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            continue
        pin = parse_pin(node.value, Origin(path, node.lineno), groups.get(node, ""))
        if pin and node in groups:
            listed.append(pin)
        elif pin and _HAS_VERSION.fullmatch(node.value):
            computed.append(Pin(pin.package, "", pin.origin, problem="the script computes its requirements"))
    in_doubt = {product_of(pin.package) or pin.package for pin in computed}
    certain = (pin for pin in listed if (product_of(pin.package) or pin.package) not in in_doubt)
    return PinFile(path, (*certain, *computed))


class _Script:
    """Follows literals, sums of them, and names that are given a value once."""

    def __init__(self, script: ast.Module) -> None:
        self._nodes = list(ast.walk(script))
        stores = Counter(
            node.id for node in self._nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        )
        self._values: dict[str, ast.expr] = {}
        for statement in script.body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    if stores[name] == 1:
                        self._values[name] = value

    def requirements(self) -> Iterator[tuple[ast.AST, str]]:
        """Yields each string, with its group."""
        for node in self._nodes:
            match node:
                case ast.keyword(str(name), value) if name in _LISTS:
                    yield from self._strings(value, _LISTS[name])
                case ast.keyword("extras_require", value):
                    yield from self._strings(value, "extra")

    def _strings(self, node: ast.expr, group: str) -> Iterator[tuple[ast.AST, str]]:
        match node:
            case ast.Constant():
                yield node, group
            case ast.Name(name) if name in self._values:
                yield from self._strings(self._values.pop(name), group)  # once, so that a cycle ends
            case ast.Starred(value):
                yield from self._strings(value, group)
            case ast.List(items) | ast.Tuple(items):
                for item in items:
                    if not isinstance(item, ast.BinOp):  # that would be a sum of strings
                        yield from self._strings(item, group)
            case ast.BinOp(left, ast.Add(), right):
                yield from self._strings(left, group)
                yield from self._strings(right, group)
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    yield from self._strings(value, ast.unparse(key) if key else group)

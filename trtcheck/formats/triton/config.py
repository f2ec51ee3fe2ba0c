"""Parsing config.pbtxt with protobuf and Triton's own schema, and where each field stands in its text."""

import os
import re
import threading
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from trtcheck.findings import Fix, as_fix
from trtcheck.storage.paths import join
from trtcheck.text import printable

_LOCK = threading.Lock()

_LEXEME = r"""#[^\n]*|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|[A-Za-z0-9_.]+|\n|[^ \t\r\f\v]"""

FILL_IN = Fix("Fill it in before Triton starts.")

SIDES = ("input", "output")
Place = tuple[str | int, ...]  # the way to a field, such as ("input", 1, "dims")

# What Python's parser may accept and Triton's refuses, or the reverse. Most configs have none of it.
_NEEDS_A_CLOSER_LOOK = re.compile(r"[^\n\r\t -~]|[\\+]|-[\s#]|[\s:\[,-](?:\d+_|0[bBoO])")


def schema() -> Any:
    """The ModelConfig class, in a pool of its own so that it cannot clash with tritonclient's."""
    # `cache` alone lets each thread build its own class, and messages of two classes cannot be mixed.
    with _LOCK:
        return _model_config()


@cache
def _model_config() -> Any:
    from google.protobuf import descriptor_pool, message_factory

    pool: Any = descriptor_pool.DescriptorPool()
    with open(join(os.path.dirname(__file__), "model_config.desc"), "rb") as file:
        pool.AddSerializedFile(file.read())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("inference.ModelConfig"))


class Lexeme(NamedTuple):
    """A word, string or punctuation mark of a config, with its place."""

    text: str
    line: int
    start: int


class Field(NamedTuple):
    """A field as a config writes it, with its line and the fields inside it."""

    name: str
    line: int
    children: list["Field"]
    value: str = ""


def lexemes(text: str) -> Iterator[Lexeme]:
    line = 1
    for match in re.finditer(_LEXEME, text):
        if match[0] == "\n":
            line += 1
        elif match[0][0] != "#":
            yield Lexeme(match[0], line, match.start())


def comments(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(_LEXEME, text) if match[0][0] == "#")


def outline(text: str) -> Field:
    """The fields of a config that parses. Each element of a list is a field of its own."""
    stack, lists = [Field("", 1, [])], [False]
    name, expects_name = Lexeme("", 1, 0), True
    for lexeme in lexemes(text):
        word = lexeme.text
        if word in "{<":
            stack[-1].children.append(Field(name.text, lexeme.line if lists[-1] else name.line, []))
            stack.append(stack[-1].children[-1])
            lists.append(False)
            expects_name = True
        elif word in "}>" and len(stack) > 1:
            name = Lexeme(stack.pop().name, lexeme.line, 0)
            lists.pop()
            expects_name = not lists[-1]
        elif word in "[]":
            lists[-1], expects_name = word == "[", word == "]"
        elif word in ":,;-" or (expects_name and word[0] in "\"'"):
            continue
        elif expects_name:
            name, expects_name = lexeme, False
        else:
            stack[-1].children.append(Field(name.text, lexeme.line, [], word))
            expects_name = not lists[-1]
    return stack[0]


def line_of(root: Field, *steps: str | int) -> int:
    """The line of a field such as ("input", 1, "dims"), or of the nearest one around it that is written."""
    field, siblings = root, [root]
    for step in steps:
        if isinstance(step, str):
            siblings = [child for child in field.children if child.name == step]
        index = step if isinstance(step, int) else 0
        if index >= len(siblings):
            break
        field = siblings[index]
    return field.line


def fields_at(root: Field, *steps: str | int) -> list[Field]:
    """The fields that are written at a place such as ("model_warmup", 0, "inputs")."""
    fields = [root]
    for step in steps:
        if isinstance(step, int):
            fields = fields[step : step + 1]
        else:
            fields = [child for field in fields for child in field.children if child.name == step]
    return fields


class ConfigSyntaxError(Exception):
    """Why Triton cannot parse a config, and on which line."""

    def __init__(self, line: int, cause: str, fix: Fix | str, *, template: bool = False) -> None:
        super().__init__(cause)
        self.line, self.cause, self.fix, self.template = line, cause, as_fix(fix), template


def unfilled(line: int, placeholder: str) -> ConfigSyntaxError:
    cause = f"It is an unfilled template: {printable(placeholder)} has no value."
    return ConfigSyntaxError(line, cause, FILL_IN, template=True)


def enum_name(message: Any, field: str) -> str:
    number = getattr(message, field)
    value = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number.get(number)
    return str(value.name if value else number)


def shape_of(entry: Any) -> tuple[int, ...]:
    """The shape that an input or output has for the model, without the batch dim."""
    return tuple(entry.reshape.shape if entry.HasField("reshape") else entry.dims)


class Config:
    """A parsed config.pbtxt that can tell the line of each field."""

    def __init__(self, path: str, text: str, message: Any) -> None:
        self.path, self.text, self.message = path, text, message

    @cached_property
    def _outline(self) -> Field:
        return outline(self.text)

    def line(self, *steps: str | int) -> int:
        return line_of(self._outline, *steps)

    def map_index(self, key: str, *steps: str | int) -> int:
        """Which entry of the map at `steps` has this key. A parsed map forgets the order, and its last entry wins."""
        found = 0
        for index, entry in enumerate(fields_at(self._outline, *steps)):
            if any(child.name == "key" and child.value[1:-1] == key for child in entry.children):
                found = index
        return found

    def written_names(self) -> Iterator[tuple[str, int]]:
        """Every field and enum value in the text, by its name in the schema, with its line."""
        pending = [(self._outline, self.message.DESCRIPTOR)]
        while pending:
            parent, descriptor = pending.pop()
            for child in parent.children:
                field = descriptor.fields_by_name.get(child.name)
                if field is None:
                    continue
                yield field.full_name.removeprefix("inference."), child.line
                if field.enum_type:
                    yield f"{field.enum_type.full_name.removeprefix('inference.')}.{child.value}", child.line
                elif field.message_type:
                    pending.append((child, field.message_type))


def parse_config(path: str, data: bytes) -> Config:
    from google.protobuf import text_format

    text = source = data.decode("utf-8", "replace")
    if _NEEDS_A_CLOSER_LOOK.search(text):
        from trtcheck.formats.triton.syntax import as_triton_reads_it

        source = as_triton_reads_it(text)
    message = schema()()
    try:
        text_format.Parse(source, message)
    except (text_format.ParseError, ValueError) as error:
        from trtcheck.formats.triton.syntax import diagnose

        raise diagnose(source, error) from error
    return Config(path, text, message)

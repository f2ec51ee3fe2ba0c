"""What a project's own programs say about how its engines are loaded. They are read, and never run."""

import ast
import re
from contextlib import suppress
from functools import cached_property

from trtcheck.checker.project import Project
from trtcheck.discovery.file_names import extension_of

_SOURCES = frozenset("py c cc cpp cu h hpp".split())
_TELLING = r"ultralytics|init_libnvinfer_plugins|initLibNvInferPlugins|deserialize_?[cC]uda_?[eE]ngine"
_COMMENT = r"(?m)(#|//).*"
_REGISTERS = r"(init_libnvinfer_plugins|initLibNvInferPlugins)\s*\("
_DESERIALIZES = r"deserialize_?[cC]uda_?[eE]ngine\s*\("
_READS_A_LENGTH = r"from_bytes|unpack|(?i:meta_?(data_?)?(len|size))"


class Programs:
    """The source files of a project that speak of loading engines. They are read when first asked about."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def _texts(self) -> dict[str, str]:
        texts = {}
        project = self._project
        for path in project.deployment_files:
            if extension_of(path) not in _SOURCES or project.siblings.above(path) or project.nested.above(path):
                continue
            with suppress(OSError):
                if re.search(_TELLING, text := project.storage.read_text(path)):
                    texts[path] = text
        return texts

    @cached_property
    def _code(self) -> list[str]:
        return [re.sub(_COMMENT, "", text) for text in self._texts.values()]

    @cached_property
    def registers_stock_plugins(self) -> bool:
        return any(re.search(_REGISTERS, code) for code in self._code)

    @cached_property
    def loads_with_ultralytics(self) -> bool:
        """Many projects only export with Ultralytics, and hand the whole file to TensorRT, which then fails."""
        if any(re.search(_DESERIALIZES, code) and not re.search(_READS_A_LENGTH, code) for code in self._code):
            return False
        return any(_imports_ultralytics(text) for path, text in self._texts.items() if extension_of(path) == "py")


def _imports_ultralytics(text: str) -> bool:
    from trtcheck.formats.python import parse_python  # few plans have a prefix

    try:
        nodes = list(ast.walk(parse_python(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return any(module.partition(".")[0] == "ultralytics" for module in modules)

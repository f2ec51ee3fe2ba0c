"""What every reader of deployment files needs: the files, and the images that any text names."""

import heapq
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from compat_matrix.runtimes import LINUX_X86
from trtcheck.discovery.results import Mention
from trtcheck.discovery.shell_words import SCRIPT_DIRECTORY, START_DIRECTORY
from trtcheck.discovery.variables import is_resolved, parse_env_file
from trtcheck.errors import reason
from trtcheck.origin import Origin
from trtcheck.storage.paths import absolute, is_address, join, normalized, parent, within
from trtcheck.storage.stores import Storage
from trtcheck.targets.images import has_tensorrt, parse_reference

if TYPE_CHECKING:
    from trtcheck.discovery.service import RunStep, Service
    from trtcheck.discovery.yaml_nodes import Node

MAX_MENTIONS = 100  # in one file

SUGGESTS_A_SERVER = re.compile(r"(?i)tritonserver|tensorrtserver|deepstream(-l4t)?:")  # its image or program

# A pattern each, because one that starts with fixed text is searched many times faster, and plain text faster still.
_IMAGES = {
    name: re.compile(name + r":r?[0-9]{1,2}\.[0-9][\w.-]{0,60}")
    for name in ("tritonserver", "tensorrtserver", "deepstream", "deepstream-l4t")
}
_COMMENT = re.compile(r"(^|\s)(#|//|/\*|<!--)|^\s*(\*\s|;|::|(?i:rem)\s)")
_MAX_LOOK_BACK_LENGTH = 2000


class UnreadableError(Exception):
    """A deployment file, or one that it needs, cannot be read or followed."""

    def __init__(self, path: str, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.path, self.line = path, line


@dataclass(frozen=True)
class LeftOut:
    """A container that is no target, with the reason."""

    origin: Origin
    reason: str
    image: str
    is_idle: bool = False  # it serves nothing, so it cannot change a verdict


@dataclass(frozen=True)
class ProjectFiles:
    """The files of a project, and what its readers have left out."""

    root: str
    storage: Storage
    left_out: list[LeftOut] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)  # of those that lie in no file, such as standard input
    platform: str = LINUX_X86  # of a container that does not say
    pods: dict[str, "list[Node]"] = field(default_factory=dict)  # of each manifest file, which many overlays share
    jobs: "list[Service]" = field(default_factory=list)  # containers that are no target, and may build engines
    runs: "list[tuple[Service, list[RunStep]]]" = field(default_factory=list)  # each container, with what it runs
    host_steps: "list[tuple[str, RunStep]]" = field(default_factory=list)  # outside a container, or in the named one
    installed: list[str] = field(default_factory=list)  # the pin files that the targets' images install

    def text(self, path: str) -> str:
        """Reads a file.

        Empty for a file that does not exist. Raises UnreadableError for one that does and cannot be read.
        """
        if path in self.texts:
            return self.texts[path]
        if is_address(path):
            return ""
        try:
            return self.storage.read_text(path)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
            return ""
        except OSError as error:
            cause = reason(error)
            raise UnreadableError(path, cause[0].lower() + cause[1:]) from error

    def skip(self, origin: Origin, why: str, image: str, *, is_idle: bool = False) -> None:
        """Report a container that is no target. One that has nothing to do with TensorRT needs no word."""
        if parse_reference(image).family or has_tensorrt(image):
            self.left_out.append(LeftOut(origin, why, image, is_idle))

    def env_file(self, path: str) -> dict[str, str]:
        return parse_env_file(self.text(path))

    def starting_points(self, file: str) -> list[str]:
        """A script may be run, and a Dockerfile built, from its own directory or from one above it."""
        if is_workflow(file):
            return [parent(parent(parent(file)))]  # a job starts at the top
        directories = [parent(file)]
        while within(parent(directories[-1]), self.root) and not within(parent(directories[-1]), directories[-1]):
            directories.append(parent(directories[-1]))
        return directories

    def host_path(self, written: str, file: str, *, is_new: bool = False) -> str | None:
        """Finds a path of the host in the project.

        None for a named volume, and for a path that depends on the machine.
        """
        if written.startswith(SCRIPT_DIRECTORY):
            written, starts = f".{written.removeprefix(SCRIPT_DIRECTORY)}", [parent(file)]
        else:
            written, starts = written.replace(START_DIRECTORY, ".", 1), self.starting_points(file)
        if not is_resolved(written) or "\0" in written or not written.startswith((".", "/")):
            return None
        if os.path.isabs(written):
            return written if within(written, self.root) else None
        candidates = [normalized(start, written.replace("\\", "/")) for start in starts]
        if is_new:  # a file that is yet to be written lies where most of its directories exist
            return min(candidates, key=self._absent_levels)
        return next((path for path in candidates if self.storage.exists(path)), candidates[0])

    def _absent_levels(self, path: str) -> int:
        levels = 0
        while not self.storage.exists(path) and parent(path) != path:
            path, levels = parent(path), levels + 1
        return levels


def is_workflow(path: str) -> bool:
    return os.path.dirname(absolute(path)).endswith(join(".github", "workflows"))


def has_server_word(text: str) -> bool:
    lowered = text.lower()  # a pattern that ignores case is twenty times slower
    return any(word in lowered for word in ("triton", "tensorrt", "trtserver", "deepstream"))


def find_mentions(path: str, text: str) -> Iterator[Mention]:
    """The first of each image."""
    seen: set[str] = set()
    line, position, docstring_quotes = 1, 0, 0
    searches = [pattern.finditer(text) for name, pattern in _IMAGES.items() if name in text]
    for found in heapq.merge(*searches, key=re.Match.start):
        line += text.count("\n", position, found.start())
        docstring_quotes += text.count('"""', position, found.start())
        position = found.start()
        before = text[max(0, position - _MAX_LOOK_BACK_LENGTH) : position].rpartition("\n")[2]
        in_docstring = path.endswith(".py") and docstring_quotes % 2
        image = found[0].rstrip(".-")
        if image in seen or in_docstring or _COMMENT.search(before) or re.search("sdk|client", image):
            continue
        seen.add(image)
        yield Mention(path, line, image)
        if len(seen) == MAX_MENTIONS:
            return

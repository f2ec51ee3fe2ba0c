"""Where new engines go, and the edits to their configs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trtcheck.checker.evaluate import EvaluatedLoad
from trtcheck.errors import TrtcheckError, reason
from trtcheck.formats.triton.repository import CONFIG_FILE, PLAN_PLATFORM
from trtcheck.formats.triton.writer import filename_lines, with_filenames
from trtcheck.rebuild import swap
from trtcheck.rebuild.jobs import BlockedError, Job
from trtcheck.rebuild.process import BuildFailedError
from trtcheck.storage.paths import base_name, is_address, join, normalized, parent, path_from, within
from trtcheck.storage.stores import Storage
from trtcheck.storage.writing import replace_content
from trtcheck.text import Shell, path_argument, shell_line


@dataclass(frozen=True)
class OutputTree:
    """The checked paths, and the place of their copy if there is one."""

    paths: Sequence[str]
    output: str | None
    storage: Storage

    def require_unused(self) -> None:
        output, original = self.output, self.paths[0]
        if output is None:
            return
        is_inside = within(output, original) or within(self.storage.real_path(output), self.storage.real_path(original))
        if len(self.paths) > 1 or is_address(original) or is_address(output) or is_inside:
            raise TrtcheckError("--output copies one path on a disk, to a place outside that path.")
        can_be_filled = self.storage.is_directory(original) and self._is_empty_directory(output)
        if self.storage.has_entry(output) and not can_be_filled:
            raise TrtcheckError(f"{output} exists already, and --output never overwrites.")

    def _is_empty_directory(self, path: str) -> bool:
        if not self.storage.is_directory(path):
            return False
        listing = self.storage.listing(path)
        return not (listing.files or listing.directories or listing.dangling)

    def copy(self) -> None:
        output, original = self.output, self.paths[0]
        if output is None:
            return
        try:
            if self.storage.is_directory(original):
                swap.copy_tree(original, output)
            else:
                swap.copy_file(original, output)
        except BuildFailedError as error:
            raise TrtcheckError(f"Another trtcheck is copying to {output}.") from error
        except OSError as error:
            raise TrtcheckError(f"{original} cannot be copied to {output}: {reason(error)}.") from error

    def copy_command(self, output: str, shell: Shell) -> str:
        if shell != "sh":
            original, copy = (path_argument(each).replace("/", "\\").rstrip("\\") for each in (self.paths[0], output))
            if not self.storage.is_directory(self.paths[0]):
                return shell_line(["cp", original, copy], shell)
            # Without /y, xcopy asks before it overwrites a file.
            return shell_line(["xcopy", original, copy, "/e", "/i", "/h", "/q"], shell)
        copy = shell_line(["cp", "-RL", path_argument(self.paths[0]), path_argument(output)], shell)
        # cp would overwrite a file, and would put the copy inside a directory.
        place = shell_line([path_argument(output)], shell)
        return f"{{ test ! -e {place} || rmdir {place}; }} && {copy}"

    def place(self, path: str) -> str:
        """The path where a file of the checked tree is to be written."""
        if not self.output:
            return path
        if not within(path, self.paths[0]):
            raise BlockedError("The engine lies outside the path that --output copies.", "Give a path that holds it.")
        return normalized(self.output, path_from(path, self.paths[0]))


class ConfigEditor:
    """Adds entries to cc_model_filenames, and keeps each config as it was before its first edit."""

    def __init__(self, loads: Sequence[EvaluatedLoad], tree: OutputTree, storage: Storage) -> None:
        self._loads = loads
        self._tree = tree
        self._storage = storage
        self._kept: dict[str, str | None] = {}

    def require_editable(self, job: Job) -> None:
        """The lock's copy of a config has lost its comments and secrets, so it must not become the file."""
        config = job.model.config_path if job.model else None
        if job.config_key and config and not self._storage.exists(config):
            raise BlockedError(
                "The config must name the new plan, and is known only from the lock.",
                "Fetch the model, and rebuild it then.",
            )

    def edit(self, job: Job) -> list[list[str]]:
        """Edits the config once the plan is in place, so that it never names a missing file. Returns how to go back."""
        if job.config_key is None:
            return []
        for plan, renamed in self._other_versions(job):
            if not self._storage.has_entry(renamed):
                swap.keep(plan, renamed)
        path = self._path(job)
        exists = self._storage.exists(path)
        if path not in self._kept:
            self._kept[path] = swap.keep_config(path, job.destination) if exists and not self._tree.output else None
        kept = self._kept[path]
        content = self._storage.read_bytes(path) if exists else f'platform: "{PLAN_PLATFORM}"\n'.encode()
        entry = {job.config_key: base_name(job.destination)}
        if filename_lines(entry)[0].encode() not in content:
            replace_content(path, with_filenames(content, entry))
        return [["cp", path_argument(kept), path_argument(path)]] if kept else []

    def _path(self, job: Job) -> str:
        if job.model is None:
            return ""
        return self._tree.place(job.model.config_path or join(job.model.path, CONFIG_FILE))

    def _other_versions(self, job: Job) -> Iterator[tuple[str, str]]:
        """Finds the plans that need the new name too.

        All versions share the config, so under the new name each must offer the plan that it offered before.
        """
        for each in self._loads:
            slot, environment = each.load.slot, each.load.environment
            gpus = environment.gpus if environment else ()
            opened_here = any(gpu.compute_capability == job.config_key for gpu in gpus)
            if slot.served and slot.model is job.model and opened_here and self._storage.is_file(slot.path):
                renamed = self._tree.place(join(parent(slot.path), base_name(job.destination)))
                yield self._tree.place(slot.path), renamed

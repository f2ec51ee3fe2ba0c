"""Writing files so that a crash leaves the old content or the new, and trying changes before they are made."""

import errno
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from trtcheck.errors import TrtcheckError
from trtcheck.storage.local import LocalStore
from trtcheck.storage.source import ByteSource, EntryKind, Fingerprint, Listing

# Sorts after the digits, so that Triton neither serves it nor looks there for the backend.
_STAGING = "~adding"
STAGING_GLOB = f"{_STAGING}-*"


def flush_to_disk(path: str) -> None:
    with open(path, "rb+" if os.name == "nt" else "rb") as file:
        os.fsync(file.fileno())


def copy_from(source: str, destination: str, offset: int = 0) -> None:
    """Copies to a file that must not exist yet."""
    with open(source, "rb") as reading, open(destination, "xb") as writing:
        reading.seek(offset)
        shutil.copyfileobj(reading, writing, 1024 * 1024)
    flush_to_disk(destination)


def inherit_access(old: str, new: str) -> bool:
    """Gives `new` the owner, group and mode of `old`, as far as this user may. Returns whether all three agree."""
    wanted = os.stat(old)
    if sys.platform != "win32":
        # Apart, because only root can give a file away, while any member of a group can choose it.
        for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    with suppress(PermissionError):  # a container may have written it as another user
        shutil.copymode(old, new)
    actual = os.stat(new)
    return (actual.st_uid, actual.st_gid, actual.st_mode) == (wanted.st_uid, wanted.st_gid, wanted.st_mode)


def replace_content(path: str, content: bytes) -> None:
    """A link stays a link."""
    real = os.path.realpath(path)
    temporary = f"{real}.{os.getpid()}.tmp"
    try:
        with open(temporary, "wb") as file:
            file.write(content)
        flush_to_disk(temporary)
        if os.path.exists(real):
            inherit_access(real, temporary)
        os.replace(temporary, real)
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary)


class StagedVersion(LocalStore):
    """As a store, it shows the disk as it will be once the version is published."""

    def __init__(self, model: str, version: int, config_name: str) -> None:
        self._model = Path(model).resolve()
        self._staging = self._model / f"{_STAGING}-{os.getpid()}"
        # Under their final names they would make the directory look like a model.
        self._staged_version, self._staged_config = self._staging / "version", self._staging / "config"
        self._version, self._config = str(version), config_name
        self._config_content: bytes | None = None

    @contextmanager
    def written(self, sources: Mapping[str, tuple[str, int]], config: bytes | None) -> Iterator[None]:
        """Writes a version's files under temporary names.

        `sources` has a path and an offset for each file name. Whatever is not published is removed at the end.
        """
        with ExitStack() as cleanup:
            for directory in (*reversed(self._model.parents), self._model):
                if not directory.exists():
                    cleanup.callback(_remove_if_empty, directory)
                    directory.mkdir(exist_ok=True)
            cleanup.callback(shutil.rmtree, self._staging, ignore_errors=True)
            self._clear_leftovers()
            self._staged_version.mkdir(parents=True)
            for name, (path, offset) in sources.items():
                copy_from(path, str(self._staged_version / name), offset)
            if config is not None:
                self._staged_config.write_bytes(config)
            self._config_content = config
            yield

    @contextmanager
    def published(self) -> Iterator[None]:
        """An exception in the block takes the version back."""
        staged, version = self._staged_version, self._model / self._version
        config = self._model / self._config
        old_config = config.read_bytes() if config.exists() else None
        try:
            self._move(staged, version)
            if self._config_content is not None:
                replace_content(str(config), self._config_content)
            yield
        except BaseException:
            if not staged.exists():
                version.rename(staged)
                shutil.rmtree(staged)  # makes room for the config on a full disk
                if old_config is None:
                    config.unlink(missing_ok=True)
                elif config.read_bytes() != old_config:
                    replace_content(str(config), old_config)
            raise

    def _move(self, staged: Path, version: Path) -> None:
        try:
            staged.rename(version)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                raise TrtcheckError(
                    f"Another run has just added {version.as_posix()}, so this one added nothing. "
                    "Run it again for the next version."
                ) from error
            raise

    def _clear_leftovers(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)  # in a container every run may have the same id
        for name in os.listdir(self._model):
            owner = re.fullmatch(rf"{_STAGING}-([0-9]{{1,9}})", name)
            if owner and _has_ended(int(owner[1])):
                # Moved first: a live run on another machine then fails, and does not publish half a version.
                with suppress(OSError):
                    (self._model / name).rename(self._staging)
                    shutil.rmtree(self._staging)

    def _on_disk(self, path: str) -> str:
        real = Path(self.real_path(path))
        if real.is_relative_to(self._model / self._version):
            return str(self._staged_version / real.relative_to(self._model / self._version))
        if self._config_content is not None and real == (self._model / self._config).resolve():
            return str(self._staged_config)
        return path

    def kind(self, path: str) -> EntryKind | None:
        return super().kind(self._on_disk(path))

    def listing(self, path: str) -> Listing:
        listing = super().listing(self._on_disk(path))
        if Path(self.real_path(path)) != self._model:
            return listing
        files = listing.files if self._config_content is None else sorted({*listing.files, self._config})
        directories = {*listing.directories, self._version} - {self._staging.name}
        return listing._replace(files=files, directories=sorted(directories))

    def open(self, path: str) -> AbstractContextManager[ByteSource]:
        return super().open(self._on_disk(path))

    def fingerprint(self, path: str) -> Fingerprint:
        return super().fingerprint(self._on_disk(path))


def leftovers(model: str) -> list[str]:
    """The directories of other runs, which may still be alive."""
    return sorted(path.as_posix() for path in Path(model).glob(STAGING_GLOB))


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _has_ended(process: int) -> bool:
    if os.name != "posix":  # on Windows signal 0 is Ctrl-C
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False

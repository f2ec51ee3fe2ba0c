"""Putting a new engine in the place of the old, so that either is whole at every moment."""

import filecmp
import glob
import hashlib
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from trtcheck.formats.plan.facts import Plan
from trtcheck.rebuild.process import BuildFailedError
from trtcheck.storage.paths import absolute, join, parent, slashed
from trtcheck.storage.writing import flush_to_disk, inherit_access

# Triton opens one name in a version directory and ignores everything else, so both kinds lie there safely.
KEPT, BUILDING = ".kept", ".building"


def building_path(destination: str, run: int | None = None) -> str:
    return f"{destination}{f'.{run}' if run else ''}{BUILDING}"


def pasted_path(destination: str) -> str:
    """Where a printed command builds. It makes no version directory, which Triton would try to serve."""
    directory, name = os.path.split(destination)
    while directory and not os.path.isdir(directory) and os.path.basename(directory).isdigit():
        directory = os.path.dirname(directory)
    return _free_name(join(directory, name), BUILDING)  # an earlier build must not pass for this one


def old_copy_path(output: str) -> str:
    """The path where a user's command finds the old engine."""
    return f"{output.removesuffix(BUILDING)}.old{BUILDING}"


def _free_name(stem: str, suffix: str) -> str:
    names = (f"{stem}{f'.{number}' if number > 1 else ''}{suffix}" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def keep_config(config: str, engine: str) -> str:
    """Copies a config to where an engine is kept, which Triton and git both ignore. Returns the copy's path."""
    stem, extension = os.path.splitext(os.path.basename(config))
    kept = _free_name(join(parent(engine), KEPT, stem), extension)
    _copy_aside(config, kept)
    return kept


def kept_path(destination: str, old: Plan) -> str:
    """A free name for the old engine. It keeps its extension, so that what ignores engines ignores it too."""
    directory, name = os.path.split(destination)
    stem, extension = os.path.splitext(name)
    label = f".{old.tensorrt}" if old.tensorrt and old.path == destination else ""
    return _free_name(join(directory, KEPT, f"{stem}{label}"), extension)


def leftovers(destination: str) -> list[str]:
    """The files of builds that are still running, or were killed."""
    return sorted(map(slashed, glob.glob(f"{glob.escape(destination)}*{BUILDING}")))


def fingerprint(path: str) -> tuple[int, ...] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _take_lock(directory: str, stack: ExitStack) -> None:
    if sys.platform == "win32":  # which cannot lock a directory, so a temporary file stands for it
        import msvcrt

        name = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(directory)))).hexdigest()
        descriptor = os.open(join(tempfile.gettempdir(), f"trtcheck-{name}"), os.O_CREAT | os.O_RDWR | os.O_TEMPORARY)
        stack.callback(os.close, descriptor)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error
    else:
        import fcntl

        descriptor = os.open(directory, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def locked(directory: str) -> Iterator[None]:
    """Keeps other runs out of a directory. The system frees the lock however the process ends."""
    with ExitStack() as stack:
        try:
            _take_lock(directory, stack)
        except BlockingIOError as error:
            raise BuildFailedError(
                "Another trtcheck is rebuilding in this directory.", "Wait for it to finish."
            ) from error
        except OSError:
            pass  # some network file systems have no locks
        yield


@contextmanager
def scratch_file(destination: str, spared: str | None = None) -> Iterator[str]:
    """Gives a path to build at. Also clears away what a killed run has left."""
    path = building_path(destination, os.getpid())
    for stale in glob.glob(f"{glob.escape(destination)}.*{BUILDING}"):
        with suppress(OSError):
            if not (spared and os.path.samefile(stale, spared)):
                os.remove(stale)
    try:
        yield path
    finally:
        with suppress(FileNotFoundError):
            os.remove(path)


def keep(path: str, kept: str) -> None:
    """The file gets a second name and never loses its first."""
    try:
        os.link(path, kept, follow_symlinks=False)
    except (OSError, NotImplementedError):  # no hard links here
        with scratch_file(kept) as partial:
            shutil.copy2(path, partial, follow_symlinks=False)
            os.replace(partial, kept)


def _make_kept_directory(kept: str) -> None:
    os.makedirs(parent(kept), exist_ok=True)
    with suppress(FileExistsError), open(join(parent(kept), ".gitignore"), "x") as file:
        file.write("*\n")  # a pattern may name the engine's whole path


def _copy_aside(path: str, kept: str) -> None:
    _make_kept_directory(kept)
    with scratch_file(kept) as partial:
        shutil.copy2(path, partial)
        inherit_access(path, partial)
        os.replace(partial, kept)


def replace(new: str, destination: str, kept: str | None) -> None:
    flush_to_disk(new)
    if kept:
        _make_kept_directory(kept)
        keep(destination, kept)
    os.replace(new, destination)


@contextmanager
def guarded(old: Plan) -> Iterator[None]:
    """Puts the old engine back if the block moves or deletes it, and keeps it if the block changes it."""
    kept, before = kept_path(old.path, old), fingerprint(old.path)
    _copy_aside(old.path, kept)  # a hard link would be overwritten along with the engine
    try:
        yield
    finally:
        if not os.path.exists(old.path):
            os.replace(kept, old.path)
        elif fingerprint(old.path) == before and filecmp.cmp(old.path, kept):
            os.remove(kept)
        if os.listdir(parent(kept)) == [".gitignore"]:
            shutil.rmtree(parent(kept))


@contextmanager
def directory_for(destination: str) -> Iterator[None]:
    """A version directory that was made for a failed build goes again, or Triton would try to serve it."""
    directory = parent(destination)
    is_new = not os.path.isdir(directory)
    os.makedirs(directory, exist_ok=True)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                os.rmdir(directory)


def copy_file(original: str, output: str) -> None:
    with scratch_file(output) as partial:
        shutil.copyfile(original, partial)
        os.replace(partial, output)


def copy_tree(original: str, output: str) -> None:
    """Links are followed, so that nothing that is written to the copy reaches the original."""
    directory, name = os.path.split(absolute(output))
    staging = join(directory, f".{name}{BUILDING}")
    if os.path.isdir(staging):
        with locked(staging):  # nobody holds it, so its run was killed
            shutil.rmtree(staging)
    os.makedirs(staging)
    with locked(staging):
        try:
            leave_out = shutil.ignore_patterns(f"*{KEPT}", f"*{BUILDING}", ".git")
            shutil.copytree(original, staging, ignore=leave_out, copy_function=shutil.copyfile, dirs_exist_ok=True)
            for each, _, _ in os.walk(staging):
                os.chmod(each, os.stat(each).st_mode | 0o700)
            os.replace(staging, output)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

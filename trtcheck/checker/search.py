"""Finding models, engines, libraries and deployment files below a path, and inside a named archive."""

import errno
import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from trtcheck.discovery.file_names import (
    MAX_TEXT_BYTES,
    NEVER_A_PLAN,
    TELLING_WORDS,
    extension_of,
    is_build_file_name,
    is_deployment_name,
    is_source_extension,
    may_name_an_image,
)
from trtcheck.errors import TrtcheckError, reason
from trtcheck.formats.deepstream import NvinferConfig, may_be_config, pipelines, read_nvinfer_config, served_repository
from trtcheck.formats.engines import kind_of
from trtcheck.formats.plan.facts import ENGINE, LFS_POINTER
from trtcheck.formats.plan.lookalikes import is_another_tools, is_ordinary_text
from trtcheck.formats.plan.recognise import PLAN_MAGICS, recognise
from trtcheck.formats.triton.repository import CONFIG_FILE, DETECTED, PLAN_FILE, is_template_name
from trtcheck.lock import LOCK_FILE
from trtcheck.report import Skipped
from trtcheck.rules.layout import ENGINE_SUFFIXES
from trtcheck.settings import FILE_NAME
from trtcheck.storage.local import is_finder_file
from trtcheck.storage.overlay import Overlay
from trtcheck.storage.paths import (
    PathSet,
    absolute,
    base_name,
    is_address,
    join,
    parent,
    path_key,
    relative,
    store_of,
    within,
)
from trtcheck.storage.source import ByteSource, Listing, Memory
from trtcheck.storage.stores import Storage, is_archive_name

if TYPE_CHECKING:
    from trtcheck.checker.sieve import Sieve

MAX_REMOTE_FILES = 200  # that hold no plan; each costs requests

_SMALL_FILE = 16 * 1024  # one read costs less than those of every carrier
_EXTENSIONS = frozenset("pt pth ts jit ep pt2 onnx pb".split())
_CARRIER_NAME = re.compile(r"trt-serialized-engine\..*|blob\.bin|model\.graphdef")
_TELLING_NAME = r"(?i)trt|tensorrt|engine|ctx|^blob\.bin$"
_TEXT = re.compile(rb"[^\0-\x08\x0e-\x1f]+")
_PLAN_START = re.compile(
    rb"[fpv]trt|PK\x03\x04|\x80[\x02-\x05]|[\x08\x0a]"  # a plan, a zip, a pickle, a protobuf graph
    rb"|....\{"  # Ultralytics' prefix
    rb"|(?!\0{4})....\0{4}(?:..\0\0|....[\x0a\x12])",  # a size, and then a FlatBuffer or a TFRecord
    re.DOTALL,
)
_PAST_THE_ALLOWANCE = "After {limit} files in the store that hold no plan, this one and {others:,} more were not opened"

# Past so many files of one extension, only those that speak of a server go to the readers of deployments.
MAX_UNFILTERED_FILES = 200
MAX_UNFILTERED_SOURCES = 3000
MAX_UNSIFTED_FILES = 1000  # for fewer, the sieve saves less than it takes to import

_SKIPPED_DIRECTORIES = {"node_modules", "__pycache__", "site-packages", "dist-packages"}
_HIDDEN_DEPLOYMENT_DIRECTORIES = {".deploy", ".docker", ".helm", ".k8s"}
_VERSION_LIKE = re.compile(r"v?[0-9]")
_MODEL_FILES = {known.filename for known in DETECTED} | {f"model{suffix}" for suffix in ENGINE_SUFFIXES}
_LIBRARY = r"\.so(\.[0-9]+)*$"
_NVINFER_EXTENSIONS = ("txt", "yaml", "yml", "cfg", "conf", "config", "ini", "")
_SERVER_WORDS = tuple(word.encode() for word in TELLING_WORDS)
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x1a]")
_HEAD = 1024
_CONFIG_START = re.compile(rb"(?im)^\s*(\[(property|application|primary-gie)\]|property:|infer_config\b)")
_REPOSITORY_DEPTH = 3
_MODEL_DIRECTORY = re.compile(r"(?<=[0-9])[/\\][^/\\]*\.(?:savedmodel|onnx)[/\\]")


class Probe(NamedTuple):
    """What a look into a model file showed."""

    path: str
    has_plan: bool = False
    unread: OSError | None = None  # why that is not known


def is_model_file(name: str, extension: str) -> bool:
    return extension in _EXTENSIONS or _CARRIER_NAME.fullmatch(name) is not None


def content_kind(source: ByteSource) -> str:
    """A text carries no plan, so a project's scripts do not bring the carriers' readers in."""
    return recognise(source).kind if _TEXT.fullmatch(source.read(0, 256)) else kind_of(source)


def may_hold_plan(head: bytes) -> bool:
    """Rules out most of a data set by the first bytes of each file."""
    return _PLAN_START.match(head) is not None and (head.startswith(PLAN_MAGICS) or not _TEXT.fullmatch(head, 0, 256))


def probe(path: str, storage: Storage) -> Probe:
    recorded = storage.recorded(path)
    if recorded and (recorded.is_engine or not storage.real.exists(path)):
        return Probe(path, has_plan=recorded.is_engine)
    try:
        with storage.open(path) as source:
            head = source.read(0, 256)
            if may_hold_plan(head):
                whole = Memory(source.read(0, source.size)) if source.size <= _SMALL_FILE else source
                return Probe(path, has_plan=kind_of(whole) == ENGINE)
            if re.search(_TELLING_NAME, base_name(path)) and recognise(source).kind == LFS_POINTER:
                return Probe(path, unread=OSError(errno.ENOENT, "It is a Git LFS pointer"))
            return Probe(path)
    except OSError as error:
        is_worth_saying = error.errno in (errno.EFBIG, errno.EACCES) or re.search(_TELLING_NAME, base_name(path))
        return Probe(path, unread=error if is_worth_saying else None)


def is_past_a_limit(path: str, storage: Storage) -> bool:
    """Whether a file was left unread for a limit of trtcheck's, and not for a fault of its own."""
    try:
        with storage.open(path) as source:
            kind_of(source)
    except OSError as error:
        return error.errno == errno.EFBIG
    return False


class ModelFiles:
    """Opens the files of a search that may hold plans: all on a disk, and in a store up to an allowance."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._allowance = MAX_REMOTE_FILES

    def probes(self, paths: Sequence[str], models: PathSet) -> Iterator[Probe]:
        likely: list[str] = []
        others: list[str] = []
        for path in paths:
            (likely if self._is_always_opened(path, models) else others).append(path)
        yield from self._open(likely)
        # A crowded folder comes last, so that it does not hide the one export beside it.
        crowd = Counter(map(parent, others))
        others.sort(key=lambda path: crowd[parent(path)])
        done = 0
        while done < len(others) and self._allowance:
            batch = others[done : done + self._allowance]
            done += len(batch)
            for found in self._open(batch):
                self._allowance -= not found.has_plan
                yield found
        if done < len(others):
            why = _PAST_THE_ALLOWANCE.format(limit=MAX_REMOTE_FILES, others=len(others) - done - 1)
            yield Probe(others[done], unread=OSError(errno.EFBIG, why))

    def _is_always_opened(self, path: str, models: PathSet) -> bool:
        if store_of(path) != "remote":
            return True
        name = base_name(path)
        is_served = name.startswith("model.") and parent(parent(path)) in models
        return bool(is_served or re.search(_TELLING_NAME, name) or self._storage.recorded(path))

    def _open(self, paths: Sequence[str]) -> Iterator[Probe]:
        return self._storage.map(lambda path: probe(path, self._storage), paths)


class Inventory:
    """What a search has found. Paths that the user named twice may be listed twice."""

    def __init__(self) -> None:
        self.walked: list[str] = []
        self.models: list[str] = []
        self.plans: list[str] = []
        self.ruled_out: list[str] = []  # files with a served model's usual name that gave no plan
        self.named_files: list[str] = []
        self.nvinfer_configs: list[NvinferConfig] = []
        self.server_configs: dict[str, str] = {}  # those of nvinferserver, each with its repository as it is written
        self.libraries: list[str] = []
        self.readmes: list[str] = []
        self.sources: list[str] = []
        self.deployment_files: list[str] = []
        self.settings_files: list[str] = []  # and locks: what may mark off a project of its own
        self.dangling_plans: list[str] = []
        self.skipped: list[Skipped] = []
        self.unreadable: dict[str, OSError] = {}  # directories, and files past a limit


class Index:
    """An inventory by place, so that each target looks only at its own part."""

    def __init__(self, inventory: Inventory) -> None:
        self.models = PathSet(inventory.models)
        self.repositories = PathSet(map(parent, self.models))
        self.plans, self.ruled_out = PathSet(inventory.plans), PathSet(inventory.ruled_out)
        self.dangling = PathSet(path for path in inventory.dangling_plans if not self.models.above(path))
        self.named_files = PathSet(inventory.named_files)
        self.nvinfer_configs: dict[str, list[NvinferConfig]] = defaultdict(list)
        for config in pipelines(inventory.nvinfer_configs):
            self.nvinfer_configs[config.path].append(config)
        self.nvinfer_paths = PathSet(self.nvinfer_configs)
        self.plans_by_model: dict[str, list[str]] = defaultdict(list)
        for path in self.plans:
            # A SavedModel or an ONNX model may be a directory in the version's.
            version = _MODEL_DIRECTORY.split(path)[0] if _MODEL_DIRECTORY.search(path) else parent(path)
            for directory in {version, parent(version)}:
                self.plans_by_model[path_key(directory)].append(path)


class Search:
    """Fills an inventory. Without `opens_files`, only what a name proves is found."""

    def __init__(
        self,
        storage: Storage,
        excludes: Callable[[str], bool],
        earlier: Inventory | None = None,
        *,
        opens_files: bool = True,
    ) -> None:
        self.storage, self.excludes, self._opens_files = storage, excludes, opens_files
        self._followed: set[str] = set()  # the real paths that links have led to
        self._large_texts: list[str] = []
        self._source_files: Counter[str] = Counter()
        self._listed_files = 0
        self._has_deployment_name = False
        self._added: set[str] = set()
        self._model_files = ModelFiles(storage)
        self._unopened: list[str] = []  # model files, which are opened together when a walk ends
        self._remote_files: list[str] = []  # likewise, with a name that tells nothing
        self.found = earlier or Inventory()

    def add(self, path: str) -> None:
        """A path that the user gave."""
        try:
            if not self.storage.has_entry(path):
                raise TrtcheckError(f"{path}: no such file or directory.")
        except OSError as error:
            raise TrtcheckError(f"{path}: {reason(error)}.") from error
        if absolute(path) in self._added:
            return
        self._added.add(absolute(path))
        if self.storage.is_directory(path):
            self.walk(path)
            self.found.walked.append(path)
        elif is_finder_file(path):
            self.found.skipped.append(Skipped(path, None, "It holds what macOS knows of another file."))
        elif base_name(path) == CONFIG_FILE:
            self.found.models.append(parent(path))
        elif not path.endswith(ENGINE_SUFFIXES) and (config := self._named_config(path)):
            self.found.nvinfer_configs.append(config)
        else:
            self.found.named_files.append(path)

    def _named_config(self, path: str) -> NvinferConfig | None:
        try:
            return read_nvinfer_config(path, self.storage)
        except OSError as error:
            raise TrtcheckError(f"{path}: {reason(error)}.") from error

    def walk(self, top: str, deepest: int = -1, *, known: PathSet | None = None) -> None:
        """What lies in a `known` directory is left out."""
        pending = [(top, 0, deepest)]
        while pending:
            path, depth, levels_left = pending.pop()
            try:
                listing = self.storage.listing(path)
            except OSError as error:
                self.found.unreadable[path] = error
                continue
            if depth and ("pyvenv.cfg" in listing.files or "conda-meta" in listing.directories):
                continue
            self._note_model(path, listing, depth)
            if known and path in known:
                continue
            self._note_files(path, listing)
            if ".github" in listing.directories:
                self._note_workflows(join(path, ".github", "workflows"))
            for name in reversed(listing.directories) if levels_left else ():
                child = join(path, name)
                if _is_skipped(name) or self.excludes(child):
                    continue
                if name not in listing.links:
                    pending.append((child, depth + 1, levels_left - 1))
                elif levels_left < 0 and (levels := self._levels_behind(child, top)):
                    pending.append((child, depth + 1, levels))
        self._open_model_files()
        if self._large_texts:
            (first, *others), self._large_texts = self._large_texts, []
            files = f"This text file and {len(others):,} more are" if others else "This text file is"
            why = f"{files} over {MAX_TEXT_BYTES >> 20} MiB, and not searched for the names of images."
            self.found.skipped.append(Skipped(first, None, why))

    def _open_model_files(self) -> None:
        if not (self._unopened or self._remote_files):
            return
        models = PathSet(self.found.models)
        # A model's config says which of its files are opened, whatever their names.
        paths = [*self._unopened, *(path for path in self._remote_files if not models.above(path))]
        self._unopened, self._remote_files = [], []
        for probe in self._model_files.probes(paths, models):
            if probe.unread:
                self._note_unread(probe.path, probe.unread)
            elif probe.has_plan:
                self.found.plans.append(probe.path)
            elif base_name(probe.path).startswith("model."):
                self.found.ruled_out.append(probe.path)

    def _note_unread(self, path: str, error: OSError) -> None:
        if error.errno == errno.EFBIG:
            self.found.unreadable[path] = error
        elif error.errno != errno.EINVAL:  # a pipe or a socket
            self.found.skipped.append(Skipped(path, None, f"It was not searched for plans: {reason(error)}."))

    def _levels_behind(self, link: str, top: str) -> int:
        """How deep to follow a link: -1 for all the way, and only as far as a repository reaches the second time."""
        target, start, home = map(self.storage.real_path, (link, top, parent(link)))
        if within(start, target) or within(home, target):
            return 0
        is_model = self.storage.exists(join(target, CONFIG_FILE))
        if within(target, start) and not any(map(_is_skipped, relative(target, start).split("/"))):
            return _REPOSITORY_DEPTH if is_model else 0
        if target in self._followed:
            return _REPOSITORY_DEPTH if is_model or within(home, start) else 0
        self._followed.add(target)
        return -1

    def _note_model(self, path: str, listing: Listing, depth: int) -> None:
        name = os.path.basename(path)
        is_version = depth and _VERSION_LIKE.match(name) and not any(map(_VERSION_LIKE.match, listing.directories))
        has_config = CONFIG_FILE in listing.files or any(map(is_template_name, listing.files))
        if has_config and not (is_version and name.isdigit()):
            self.found.models.append(path)
        elif is_version and _is_evidence_of_model(name, listing, depth):
            self.found.models.append(parent(path))

    def _note_workflows(self, directory: str) -> None:
        with suppress(OSError):
            for name in filter(is_deployment_name, sorted(self.storage.listing(directory).files)):
                self._keep(self.found.deployment_files, join(directory, name))

    def _note_files(self, directory: str, listing: Listing) -> None:
        self._listed_files += len(listing.files)
        is_sifted = self._listed_files > MAX_UNSIFTED_FILES and self._is_on_disk(directory)
        for name in self._sifted(directory, sorted(listing.files)) if is_sifted else sorted(listing.files):
            self._note_file(directory, name)
        for name in listing.dangling:
            if name.lower().endswith(ENGINE_SUFFIXES) and self._opens_files:
                self._keep(self.found.dangling_plans, join(directory, name))

    def _is_on_disk(self, directory: str) -> bool:
        return not (is_address(directory) or self.storage.archives.holder(directory))

    @cached_property
    def _sieve(self) -> "Sieve":
        from trtcheck.checker.sieve import Sieve

        return Sieve()

    def _sifted(self, directory: str, names: Iterable[str]) -> Iterator[str]:
        """The names of the files that may matter."""
        sieve, start = self._sieve, join(directory, "")
        is_locked = self.storage is not self.storage.real
        for name in names:
            path, extension = start + name, extension_of(name)
            if (
                (extension == "txt" and not self._opens_files)
                or (not self._has_deployment_name and is_deployment_name(name))  # one shows that this is a project
                or self.excludes(path)
                or (is_locked and self.storage.recorded(path))
                or not sieve.passes_over(path, name, extension)
            ):
                yield name
            else:
                self._source_files[extension] += 1

    def _note_file(self, directory: str, name: str) -> None:
        if name.startswith("._") and is_address(directory):  # Finder's, uploaded with the rest
            return
        extension = extension_of(name)
        if is_build_file_name(name):  # Dockerfile.tensorrt is no engine
            self._keep(self.found.deployment_files, join(directory, name))
            return
        if extension == "md" and name.lower().startswith("readme"):
            self._keep(self.found.readmes, join(directory, name))
        if extension == "pbtxt" and name != CONFIG_FILE:
            self._note_server_config(join(directory, name))
        may_carry = is_model_file(name, extension) and f".{extension}" not in ENGINE_SUFFIXES
        if may_carry and self._opens_files and not self.excludes(join(directory, name)):
            self._unopened.append(join(directory, name))
        if f".{extension}" in ENGINE_SUFFIXES:
            self._keep_if_plan(join(directory, name), extension)
        elif extension in ("onnx", "etlt", "uff"):
            self._keep(self.found.sources, join(directory, name))
        elif ".so" in name and re.search(_LIBRARY, name):
            self._keep(self.found.libraries, join(directory, name))
        elif name in (FILE_NAME, LOCK_FILE):
            self._keep(self.found.settings_files, join(directory, name))
        else:
            if name == "pyproject.toml":
                self._keep(self.found.settings_files, join(directory, name))
            self._note_deployment_file(directory, name, extension)
            if extension not in NEVER_A_PLAN and not may_carry:
                self._look_inside(join(directory, name), extension)

    def _note_deployment_file(self, directory: str, name: str, extension: str) -> None:
        if is_deployment_name(name):
            self._has_deployment_name |= self._keep(self.found.deployment_files, join(directory, name))
        elif may_name_an_image(name) and not is_address(path := join(directory, name)) and not self.excludes(path):
            self._source_files[extension] += 1
            allowance = MAX_UNFILTERED_SOURCES if is_source_extension(extension) else MAX_UNFILTERED_FILES
            if self._may_deploy(path, is_filtered=self._source_files[extension] > allowance):
                self.found.deployment_files.append(path)

    def _may_deploy(self, path: str, *, is_filtered: bool) -> bool:
        try:
            with self.storage.open(path) as source:
                if source.size <= MAX_TEXT_BYTES and not is_filtered:
                    return True
                head = source.read(0, _HEAD)
                if b"\0" in head and not head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
                    return False
                if source.size > MAX_TEXT_BYTES:
                    if not _BINARY.search(head):
                        self._large_texts.append(path)
                    return False
                text = (head + source.read(_HEAD, source.size)).replace(b"\0", b"").lower()
        except OSError:
            return False
        return any(word in text for word in _SERVER_WORDS)

    def _look_inside(self, path: str, extension: str) -> None:
        """Opens a file whose name does not tell whether it is a plan or a DeepStream config."""
        if not self._opens_files or self.excludes(path):
            return
        if is_address(path):
            if (
                store_of(path) == "remote"
                and extension not in _NVINFER_EXTENSIONS
                and not is_deployment_name(base_name(path))
            ):
                self._remote_files.append(path)
            return
        if self.storage.recorded(path) and self._keep_if_plan(path, extension):
            return
        try:
            with self.storage.open(path) as source:
                head = source.read(0, _HEAD)
                may_be_plan = may_hold_plan(head)
                is_text = extension in _NVINFER_EXTENSIONS or (b"\0" not in head and _CONFIG_START.search(head))
                is_marked = is_text and may_be_config(source)
            if may_be_plan and self._keep_if_plan(path, extension):
                return
            if is_marked and (config := read_nvinfer_config(path, self.storage)):
                self.found.nvinfer_configs.append(config)
            elif is_marked:
                self._note_server_config(path)
        except FileNotFoundError:  # only the lock has it
            pass
        except OSError as error:
            self._note_unread(path, error)

    def _note_server_config(self, path: str) -> None:
        is_read = self._opens_files and not is_address(path) and not self.excludes(path)
        if is_read and (root := served_repository(path, self.storage)) is not None:
            self.found.server_configs[path] = root

    def add_hidden(self, paths: Iterable[str]) -> None:
        """Searches those of these paths that the walks have passed over for lying in a hidden directory."""
        walked = PathSet(self.found.walked)
        for path in sorted(PathSet(paths)):
            names = [relative(path, top).split("/") for top in walked.above(path)[-1:]]
            is_hidden = any(name[0] == "." and name != "." and _is_skipped(name) for each in names for name in each)
            if is_hidden and ".git" not in names[0] and self.storage.exists(path) and not self.excludes(path):
                if self.storage.is_directory(path):
                    self.add(path)
                else:
                    self._note_file(parent(path), base_name(path))
                    self._open_model_files()

    def _keep(self, found: list[str], path: str) -> bool:
        if self.excludes(path) or is_address(path):
            return False
        found.append(path)
        return True

    def _keep_if_plan(self, path: str, extension: str) -> bool:
        if not self._opens_files or self.excludes(path):
            return False
        has_plan_suffix = f".{extension}" in ENGINE_SUFFIXES
        recorded = self.storage.recorded(path)
        if recorded and not recorded.is_engine and not self.storage.real.exists(path):
            return False
        is_sure = (recorded and recorded.is_engine) or (
            has_plan_suffix and (is_address(path) or os.path.basename(path) == PLAN_FILE)
        )
        if not (is_sure or self._holds_plan(path, has_plan_suffix=has_plan_suffix)):
            return False
        self.found.plans.append(path)
        return True

    def _holds_plan(self, path: str, *, has_plan_suffix: bool) -> bool:
        try:
            with self.storage.open(path) as source:
                kind, start = content_kind(source), source.read(0, 256)
        except OSError as error:
            if not has_plan_suffix:
                self._note_unread(path, error)
            return has_plan_suffix
        if kind == ENGINE:
            return True
        if not has_plan_suffix or is_another_tools(path, kind, start):
            return False
        if kind == "unknown" and is_ordinary_text(start):
            self.found.skipped.append(Skipped(path, None, "It is named like an engine, but is a text file."))
            return False
        return True


def _is_skipped(directory: str) -> bool:
    is_hidden = directory[0] == "." and directory not in _HIDDEN_DEPLOYMENT_DIRECTORIES
    return is_hidden or directory in _SKIPPED_DIRECTORIES


def _is_evidence_of_model(name: str, listing: Listing, depth: int) -> bool:
    """Training runs also have `1/model.pt`, so other names than model.plan count only near the given path."""
    if PLAN_FILE in listing.files or PLAN_FILE in listing.dangling:
        return True
    if not name.isdigit():
        return False
    return CONFIG_FILE in listing.files or (depth <= 2 and not _MODEL_FILES.isdisjoint(listing.files))


def open_path(path: str, search: Search) -> None:
    """Searches a path that the user named, be it a directory, a file, an archive or an address."""
    _mount_archive(path, search.storage, search.excludes)
    search.add(path)


def _mount_archive(path: str, storage: Storage, excludes: Callable[[str], bool]) -> None:
    """Anything but a sound archive with a plan or a model in it stays a file, and is judged as one."""
    if not is_archive_name(path) or not _is_plain_file(path, storage.real):
        return
    if not storage.archives.mount(path, storage.real.open(path)):
        return
    search = Search(storage.real, excludes)
    search.walk(path)
    if not (search.found.models or search.found.plans or search.found.nvinfer_configs):
        storage.archives.unmount(path)


def locked_archives(overlay: Overlay, walked: Sequence[str], storage: Storage) -> Iterator[str]:
    """The locked archives below the walked directories. To lock an archive is to name it for every later run."""
    for path in filter(is_archive_name, overlay.directories()):
        top = next((top for top in walked if within(path, top)), None)
        if top and storage.real.is_file(path):
            yield join(top, relative(path, top)) if not is_address(path) else path


def _is_plain_file(path: str, storage: Storage) -> bool:
    """A PyTorch file is a zip too, and may be named like one."""
    try:
        with storage.open(path) as source:
            return kind_of(source) != ENGINE
    except OSError:
        return False


def skip_nested_files(found: Inventory, storage: Storage) -> None:
    """Drops the settings and deployment files inside archives, and lists nested archives as skipped."""
    for paths in (found.deployment_files, found.settings_files):
        paths[:] = [path for path in paths if not storage.archives.holder(path)]
    for mount in storage.archives:
        for name in filter(is_archive_name, mount.archive.files()):
            path = join(mount.as_given, name.lstrip("/"))
            found.skipped.append(Skipped(path, None, "An archive inside an archive is not opened."))

"""An image from any source, and the images that a run has opened."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import accumulate

from trtcheck.errors import TrtcheckError
from trtcheck.images.layers import Layer, LayerCache, remove_unsafe_cache
from trtcheck.images.layouts import ImageArchive, ImageDirectory, Layout, SavedImage
from trtcheck.images.manifests import Blobs, Document, Manifest, field, items, platform_name, read_manifest
from trtcheck.storage.entries import MAX_ENTRIES
from trtcheck.storage.paths import (
    LAYOUT,
    LAYOUT_ARCHIVE,
    REGISTRY,
    SAVED,
    ImageAddress,
    normalized,
    parse_address,
    store_of,
)
from trtcheck.storage.source import Store
from trtcheck.storage.stores import MountedTree, Network
from trtcheck.storage.tar import ImageError, faults_of
from trtcheck.storage.tree import MergedView

DEFAULT_BUDGET = 2 * 1024**3

Progress = Callable[[str, int, int], None]

_BASE_LABEL = re.compile(r"(/bin/sh -c #\(nop\) +)?LABEL (.* )?com\.nvidia\.build\.ref=")
_CLAIM = re.compile(
    r"(/bin/sh -c #\(nop\) +)?(ENV|LABEL) (.* )?(TRT_VERSION|NV_TENSORRT_VERSION|com\.nvidia\.tensorrt\.version)[= ]"
)

ImageProgress = Callable[[str, int, int], None]


class Image:
    """One platform's image. No layer is read until a view needs it."""

    def __init__(
        self, address: ImageAddress, blobs: Blobs, manifest: Manifest, *, budget: int | None, progress: Progress | None
    ) -> None:
        settings = field(manifest.config, "config", dict)
        labels = field(settings, "Labels", dict)
        assignments = (text.partition("=") for text in items(settings, "Env", str))
        self.address = address
        # `docker save` keeps no manifest. The config's digest is what Docker shows as the image's id.
        self.digest = manifest.config_digest if address.transport == SAVED else manifest.digest
        self.platform = platform_name(manifest.config) or None
        self.variables: Mapping[str, str] = {name: value for name, _, value in assignments}
        self.labels: Mapping[str, str] = {name: field(labels, name, str) for name in labels}
        self.entrypoint = tuple(items(settings, "Entrypoint", str))
        self.command = tuple(items(settings, "Cmd", str))
        self.working_directory = field(settings, "WorkingDir", str) or "/"
        self.layer_count = len(manifest.layers)
        self.added_count = _added_count(items(manifest.config, "history", dict), self.layer_count)
        self.budget = budget
        lock = threading.Lock()
        self._layers = [_layer(address, blobs, manifest, place, progress, lock) for place in range(self.layer_count)]
        self._last_view: tuple[int, MergedView] | None = None

    @cached_property
    def affordable_count(self) -> int:
        """How many of the newest layers fit the budget. Cached ones are free."""
        totals = accumulate(layer.cost for layer in reversed(self._layers))
        if self.budget is None:  # the default limits only what lies below the added layers
            return max(self.added_count or 0, sum(total <= DEFAULT_BUDGET for total in totals))
        return sum(total <= self.budget for total in totals)

    def view(self, count: int) -> MergedView:
        """The file tree of the newest `count` layers."""
        count = min(count, self.layer_count)
        if self._last_view and self._last_view[0] == count:
            return self._last_view[1]
        self._last_view = None  # a tree may be large
        layers = self._layers[self.layer_count - count :]
        entry_count = 0
        for layer in reversed(layers):
            entry_count += layer.load().entry_count
            if entry_count > MAX_ENTRIES:
                with faults_of(layer.subject):
                    raise ImageError(f"with it, the layers read have more entries than the limit of {MAX_ENTRIES:,}")
        view = MergedView(layers, is_whole=count == self.layer_count)
        self._last_view = count, view
        return view


def open_image(
    address: ImageAddress, platform: str | None, *, budget: int | None = None, progress: Progress | None = None
) -> Image:
    """Reads only the manifest and the config. `progress` gets a label, and the bytes done and in all."""
    remove_unsafe_cache()
    with faults_of(f"the image {address}"):
        blobs = _blobs(address)
        pinned = address.location.partition("@")[2] if address.transport == REGISTRY else None
        return Image(address, blobs, read_manifest(blobs, platform, pinned), budget=budget, progress=progress)


def _blobs(address: ImageAddress) -> Blobs:
    if address.transport == LAYOUT:
        return Layout(ImageDirectory(address.location), address.tag)
    if address.transport == LAYOUT_ARCHIVE:
        return Layout(ImageArchive(address.location), address.tag)
    if address.transport == SAVED:
        return SavedImage(ImageArchive(address.location), address.tag)
    from trtcheck.images.registry import Registry  # only a run that goes online pays for the HTTP stack

    return Registry(address.location)


def _layer(
    address: ImageAddress, blobs: Blobs, manifest: Manifest, place: int, progress: Progress | None, lock: threading.Lock
) -> Layer:
    descriptor = manifest.layers[place]
    label = f"layer {place + 1} of {len(manifest.layers)}"

    def advance(done: int) -> None:
        if progress:
            progress(label, done, descriptor.size)

    # A cache would hide that a blob on the disk has gone or changed.
    cache = LayerCache(descriptor.diff_id) if address.transport == REGISTRY else None
    subject = f"{label} ({descriptor.digest[:19]}) in the image {address}"
    return Layer(blobs, descriptor, subject=subject, cache=cache, advance=advance, lock=lock)


def _added_count(history: list[Document], layer_count: int) -> int | None:
    """The layers above NVIDIA's base, if the history pairs up with the layers.

    The base ends at the first build label after TensorRT's version was stated. A later label proves nothing, since
    images that are built on NVIDIA's set it again and inherit the version.
    """
    makes_layer = [not step.get("empty_layer") for step in history]
    if sum(makes_layer) != layer_count:
        return None
    end, awaits_label = None, True
    for place, step in enumerate(history):
        line = field(step, "created_by", str)
        awaits_label = awaits_label or bool(_CLAIM.match(line))
        if awaits_label and _BASE_LABEL.match(line):
            end, awaits_label = place, False
    return None if end is None else sum(makes_layer[end + 1 :])


class Images:
    """Opens images under the run's rule for the network, and mounts their views."""

    def __init__(self, network: Network, budget: int | None, progress: ImageProgress | None) -> None:
        self._network = network
        self._opened: dict[tuple[str, str | None], Image] = {}
        self._mounted: dict[str, MountedTree] = {}
        self.budget, self.progress = budget, progress

    def address_of(self, path: str) -> str:
        """The address of the image that a path names, or else the path."""
        from trtcheck.images.layouts import is_layout, recognise_archive

        if store_of(path) == "image":
            return path.rstrip("/")
        if os.path.isdir(path):
            return str(ImageAddress(LAYOUT, normalized(path))) if is_layout(path) else path
        return str(recognise_archive(normalized(path)) or path)

    def is_reachable(self, address: str) -> bool:
        """Whether it lies on this machine, or in a registry that the run may contact."""
        transport, location, _ = parse_address(address)
        return self._network.may_contact(address) if transport == REGISTRY else os.path.exists(location)

    def open(self, address: str, platform: str | None) -> "Image":
        if (address, platform) not in self._opened:
            self._opened[address, platform] = self._open(address, platform)
        return self._opened[address, platform]

    def _open(self, address: str, platform: str | None) -> "Image":

        parsed = parse_address(address)
        if parsed.transport == REGISTRY:
            from trtcheck.images.registry import Registry

            if not self._network.may_contact(address):
                raise TrtcheckError(f"{address} is not on the command line, so it is read only with --online.")
            self._network.announce(Registry(parsed.location).host)
        return open_image(parsed, platform, budget=self.budget, progress=self.progress)

    def mount(self, address: str, view: Store) -> None:
        self._mounted[address] = MountedTree(address, view)

    def store_for(self, path: str) -> Store | None:
        """The image that holds a path. None for a path in no mounted image."""
        holders = [address for address in self._mounted if f"{path}/".startswith(f"{address}/")]
        return self._mounted[max(holders, key=len)] if holders else None

"""What a plan holds. None means not known; an empty tuple means known to be none."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from compat_matrix.features import tensorrt_has
from compat_matrix.runtimes import LINUX_ARM, PRODUCT_NAMES, TENSORRT, TENSORRT_RTX
from compat_matrix.versions import Version, parse_version

ENGINE = "engine"
UNREADABLE = "unreadable"
ABSENT = "absent"
LFS_POINTER = "git-lfs-pointer"
MAX_MEMORY = 1 << 48  # a larger number is no size

Shape = tuple[int, ...]
HardwareCompatibility = Literal["none", "ampere-plus", "same-compute-capability"]
Refit = Literal["none", "all", "identical", "individual"]


class DamagedError(Exception):
    """The bytes prove that the file is not what its builder wrote."""


class UnknownLayoutError(Exception):
    """The bytes cannot be followed any further, which a format unknown to us would also explain."""


class Plugin(NamedTuple):
    """The name, version and namespace by which an engine asks for a plugin."""

    name: str
    version: str
    namespace: str


class Tensor(NamedTuple):
    """An input or output of an engine."""

    name: str
    mode: Literal["input", "output"]
    dtype: str
    shape: Shape
    linear: bool = True
    is_shape_tensor: bool = False


class Range(NamedTuple):
    """The shapes that one optimization profile allows for an input."""

    min: Shape
    opt: Shape
    max: Shape
    values: "Range | None" = None  # of a shape tensor


Profile = Mapping[str, Range]


class Section(NamedTuple):
    """A named span of bytes in a plan."""

    name: str
    offset: int
    size: int


class Plan(NamedTuple):
    """What could be read from a plan, or from a file that stands in its place."""

    path: str
    kind: str
    size: int = 0
    product: str | None = None
    tensorrt: str | None = None
    serialization_tag: int | None = None
    compute_capabilities: tuple[str, ...] | None = None
    unnamed_gpus: bool = False  # an RTX plan also targets GPUs that we cannot name
    multiprocessors: int | None = None
    integrated_gpu: bool | None = None
    platform: str | None = None
    platform_tag: str | None = None
    version_compatible: bool | None = None
    hardware_compatibility: HardwareCompatibility | None = None
    embedded_libraries: tuple[Section, ...] | None = None
    plugins: tuple[Plugin, ...] | None = None
    tensors: tuple[Tensor, ...] | None = None
    profiles: tuple[Profile, ...] | None = None
    inner_dtypes: tuple[str, ...] | None = None  # of the tensors between layers; fused layers hide theirs
    max_batch_size: int | None = None  # only an implicit-batch plan has one
    prefix_bytes: int = 0
    metadata: Mapping[str, Any] | None = None  # from an Ultralytics prefix
    etlt_input: str | None = None  # an .etlt file names its first input if it holds a UFF model, and is "" for ONNX
    damage: str | None = None
    unread: str | None = None  # why some facts are unknown although no damage is proven
    member: str | None = None  # its name within the file at `path`, if that file carries plans
    carrier: str | None = None  # whose format that file has
    refit: Refit | None = None  # which weights may be replaced after loading
    weight_streaming: bool | None = None
    tf32: bool | None = None
    stripped: bool | None = None  # weights were left out, and must be put back by refitting
    weights_memory: int | None = None  # bytes on the GPU, once all weights are there
    context_memory: tuple[int, ...] | None = None  # bytes on the GPU for an execution context, by profile

    @property
    def version(self) -> Version:
        return parse_version(self.tensorrt or "")

    @property
    def builder(self) -> str:
        return f"{PRODUCT_NAMES[self.product or TENSORRT]} {self.tensorrt or 'of an unknown version'}"

    @property
    def export_options(self) -> Mapping[str, Any]:
        """What Ultralytics recorded, whether at the top of its metadata or under `args`."""
        metadata = self.metadata or {}
        return {**metadata, **metadata["args"]} if isinstance(metadata.get("args"), dict) else metadata

    @property
    def is_for_arm(self) -> bool:
        return self.platform == LINUX_ARM or bool(self.integrated_gpu)

    @property
    def is_sound_engine(self) -> bool:
        return self.kind == ENGINE and self.damage is None

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(tensor for tensor in self.tensors or () if tensor.mode == "input")

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(tensor for tensor in self.tensors or () if tensor.mode == "output")


def is_familiar(product: str | None, version: Version) -> bool:
    """Whether real plans of this era have been read, so that an oddity points at damage and not at a new format."""
    return tensorrt_has(version, "familiar-format", product or TENSORRT_RTX)

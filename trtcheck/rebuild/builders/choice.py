"""Choosing a builder, and refusing one that would build for another target."""

from dataclasses import replace
from functools import cached_property

from compat_matrix.features import lowest_capability_for
from compat_matrix.runtimes import LINUX_X86, WINDOWS
from compat_matrix.versions import parse_version
from trtcheck.machine.gpus import LocalGpu, find_devices
from trtcheck.machine.survey import local_platform
from trtcheck.rebuild.builders.base import Build, Builder
from trtcheck.rebuild.builders.container import Container
from trtcheck.rebuild.builders.own_command import OwnCommand
from trtcheck.rebuild.builders.python_api import PythonApi
from trtcheck.rebuild.builders.tao import TaoConverter
from trtcheck.rebuild.builders.trtexec import Trtexec
from trtcheck.rebuild.jobs import BlockedError
from trtcheck.text import listed

_ELSEWHERE = "Print the commands with --dry-run, and run them on a machine like the target."
# What is installed is quickest here. For another machine, the target's own image is the surest.
_HERE = ("python", "trtexec", "docker", "podman", "tao-converter")
_FOR_PASTING = ("docker", "trtexec", "python", "tao-converter")


class BuilderChooser:
    """Picks the builder and the GPU for each build of a run."""

    def __init__(self, requested: str | None) -> None:
        builders: list[Builder] = [
            PythonApi(),
            Trtexec(),
            Container("docker"),
            Container("podman"),
            TaoConverter(),
            OwnCommand(),
        ]
        self._builders = {builder.name: builder for builder in builders}
        self._requested = requested

    @cached_property
    def _gpus(self) -> tuple[LocalGpu, ...]:
        return find_devices().gpus

    def _names_to_try(self, build: Build) -> tuple[str, ...]:
        if self._requested:
            return (self._requested,)
        if build.recipe.command:
            return ("command",)
        return _FOR_PASTING if build.for_pasting else _HERE

    def choose(self, build: Build) -> tuple[Builder, Build]:
        builders = [self._builders[name] for name in self._names_to_try(build)]
        suited = [builder for builder in builders if not builder.unsuited(build)]
        if not suited:
            reasons = [f"{builder.name}: {builder.unsuited(build)}" for builder in builders]
            fix = "Choose another with --builder, or set your own `command` under [models] in trtcheck.toml."
            raise BlockedError("No builder can do this build.", fix, excerpt=reasons)
        if build.for_pasting:
            return suited[0], build
        if not build.job.runtime.tensorrt.version:  # only its own image is sure to have its TensorRT
            suited = [builder for builder in suited if isinstance(builder, Container | OwnCommand)]
            if not suited:
                raise BlockedError(
                    f"The matrix does not know the TensorRT of {build.job.runtime.name}, and no image is named.",
                    "Give the version that `trtcheck doctor` prints on the target with --tensorrt, or use --dry-run.",
                )
        if not build.recipe.command:  # which may build elsewhere
            suited = suited if build.job.is_rtx else _for_platform(suited, build.job.environment.platform)
            build = replace(build, device=self._device(build))
        reasons = []
        for builder in suited:
            reason = builder.unavailable(build)
            if reason is None:
                return builder, build
            reasons.append(f"{builder.name}: {reason}")
        raise BlockedError(
            f"Nothing here can build for {build.job.environment.library_version}.", _ELSEWHERE, excerpt=reasons
        )

    def _device(self, build: Build) -> str | None:
        """The GPU to build on.

        None where NVML sees no GPU: a Jetson or a remote Docker may still have one, and the result is verified.
        """
        wanted = build.job.gpus[0].compute_capability
        any_ampere = build.recipe.hardware_compatibility == "ampere-plus"
        ampere = lowest_capability_for("ampere-plus")
        fitting = [
            gpu
            for gpu in self._gpus
            if gpu.compute_capability == wanted or (any_ampere and parse_version(gpu.compute_capability) >= ampere)
        ]
        if self._gpus and not fitting and not build.job.is_rtx:  # TensorRT-RTX needs no GPU to build
            has = listed(dict.fromkeys(f"{gpu.name} ({gpu.compute_capability})" for gpu in self._gpus))
            raise BlockedError(
                f"The engine must be built on compute capability {wanted}; this machine has {has}.", _ELSEWHERE
            )
        return min(fitting, key=lambda gpu: gpu.multiprocessors or 0).uuid if fitting else None


def _for_platform(builders: list[Builder], platform: str) -> list[Builder]:
    """The builders that make a platform's engines on this machine. Containers on Windows are Linux."""
    if local_platform() == platform:
        return builders
    containers: list[Builder] = [each for each in builders if isinstance(each, Container)]
    if containers and (local_platform(), platform) == (WINDOWS, LINUX_X86):
        return containers
    raise BlockedError(f"The target is {platform}, and this machine is not.", _ELSEWHERE)

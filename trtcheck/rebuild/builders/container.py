"""trtexec inside the target's own image, through Docker or Podman."""

import os
import shutil
from dataclasses import dataclass

from compat_matrix.runtimes import LLM_VARIANT, WINDOWS
from trtcheck.images.installs import TRTEXEC_PATHS
from trtcheck.rebuild.builders.base import Build
from trtcheck.rebuild.builders.trtexec import trtexec_flags, why_trtexec_is_unsuited
from trtcheck.rebuild.jobs import is_for_jetson
from trtcheck.storage.paths import absolute, path_from, store_of, within
from trtcheck.text import ShellText, shell_variable

# trtexec is not on the PATH of every image. The flags stay arguments, so the shell never reads them.
_START = f'PATH="$PATH:{":".join(map(os.path.dirname, TRTEXEC_PATHS))}" exec trtexec "$@"'
# PowerShell's versions differ in how they pass on a double quote, so this form has none.
_START_FROM_WINDOWS = "set -f; IFS=; " + _START.replace('"', "")


def _mount(directory: str, inside: str, build: Build, *, writable: bool) -> list[str]:
    if ":" in os.path.splitdrive(directory)[1]:  # -v cannot hold a colon
        source = '"source=' + directory.replace('"', '""') + '"'
        return ["--mount", f"type=bind,{source},target={inside}" + ("" if writable else ",readonly")]
    ending = f":{inside}" if writable else f":{inside}:ro"
    if build.for_pasting and within(directory, "."):
        below = path_from(directory)
        return ["-v", shell_variable("PWD", build.shell, ("" if below == "." else f"/{below}") + ending)]
    return ["-v", directory + ending]


def _shell_in_image(build: Build) -> list[str]:
    """The monthly images' entrypoint prepares the driver and keeps arguments whole. DeepStream's splits them."""
    image = build.recipe.image or build.job.runtime.image or ""
    # The project's own image may start its server whatever it is given.
    is_monthly = build.job.runtime.variant is not None and "deepstream" not in image and not build.recipe.image
    return [image, "sh"] if is_monthly else ["--entrypoint", "sh", image]


@dataclass(frozen=True)
class Container:
    """Builds with the trtexec of the target's image."""

    name: str  # docker or podman

    def unsuited(self, build: Build) -> str | None:
        if build.job.runtime.image is None or build.job.environment.platform == WINDOWS:
            return "the target names no Linux image"
        if build.recipe.needs_own_image:
            return "only the project's own image has the plugins; run trtcheck rebuild inside it"
        if store_of(build.job.runtime.image) == "image" and not build.recipe.image:
            return "the target's image was measured, and may have no trtexec; run trtcheck rebuild inside it"
        if build.job.runtime.variant == LLM_VARIANT:
            return "the TensorRT-LLM image has no trtexec; run trtcheck rebuild inside it"
        return why_trtexec_is_unsuited(build)

    def unavailable(self, build: Build) -> str | None:
        return None if shutil.which(self.name) else "it is not installed"

    def _gpu_and_owner(self, build: Build) -> list[str]:
        # A Jetson's GPU is open only to the video group, which a container's user would otherwise lose.
        is_jetson = is_for_jetson(build.job)
        if self.name == "podman":
            groups = ["--group-add", "keep-groups"] if is_jetson else []
            return ["--device", f"nvidia.com/gpu={build.device or 'all'}", "--userns=keep-id", *groups]
        gpu = ["--gpus", f"device={build.device}" if build.device else "all"]
        if is_jetson:
            gpu = ["--runtime", "nvidia", "--group-add", "video"]
        if build.for_pasting:
            return [*gpu, "--user", ShellText('"$(id -u):$(id -g)"')] if build.shell == "sh" else gpu
        return [*gpu, "--user", f"{os.getuid()}:{os.getgid()}"] if hasattr(os, "getuid") else gpu

    def command(self, build: Build) -> list[str]:
        output_directory = os.path.dirname(absolute(build.output))
        mounts = {output_directory: "/output"}

        def place(path: str) -> str:
            if path not in (build.output, build.source) and not os.path.exists(path):
                return path  # a library inside the image
            # Whole directories, because ONNX weights and sibling libraries lie beside their file.
            directory, name = os.path.split(absolute(os.path.realpath(path) if os.path.islink(path) else path))
            return f"{mounts.setdefault(directory, f'/input{len(mounts)}')}/{name}"

        flags = trtexec_flags(build, place)
        volumes = [
            w for host, inside in mounts.items() for w in _mount(host, inside, build, writable=inside == "/output")
        ]
        run = [self.name, "run", "--rm", "--init", *self._gpu_and_owner(build), *volumes]
        start = _START if build.shell == "sh" else _START_FROM_WINDOWS
        return [*run, *_shell_in_image(build), "-c", start, "trtexec", *flags]

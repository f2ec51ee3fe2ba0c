"""The builder that is the user's own command."""

import re

from trtcheck.rebuild.builders.base import Build
from trtcheck.rebuild.swap import old_copy_path
from trtcheck.storage.paths import absolute


def old_engine_copy(build: Build) -> str | None:
    """What {engine} stands for, if the command has it: a copy, which it may move or change."""
    is_used = any("{engine}" in word for word in build.recipe.command)
    return old_copy_path(build.output) if is_used else None


class OwnCommand:
    """Builds with a command from the settings or the options."""

    name = "command"

    def unsuited(self, build: Build) -> str | None:
        if not build.recipe.command:
            return "no command is set"
        has_output = any("{output}" in word for word in build.recipe.command)
        return (
            None
            if has_output
            else "it must write to {output}, so that the old engine stays whole until the new is verified"
        )

    def unavailable(self, build: Build) -> str | None:
        return None

    def command(self, build: Build) -> list[str]:
        paths = {"source": build.source, "output": build.output, "engine": old_copy_path(build.output)}
        values = {name: path if build.for_pasting else absolute(path) for name, path in paths.items()}
        if build.shell != "sh":  # cmd's own commands take a slash for an option
            values = {name: path.replace("/", "\\") for name, path in values.items()}
        values |= {"model": build.job.name, "gpu": build.job.gpus[0].compute_capability}
        return [re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], name[0]), word) for word in build.recipe.command]

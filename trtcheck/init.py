"""Writing a project's first settings file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import tomli_w

from compat_matrix.runtimes import LINUX_ARM
from trtcheck.checker.pipeline import check_project
from trtcheck.checker.project import Project, Request, open_project
from trtcheck.checker.targets import find_deployments
from trtcheck.errors import TrtcheckError, reason
from trtcheck.findings import Fix
from trtcheck.report import TargetSummary
from trtcheck.results import CheckResult
from trtcheck.rules.catalog import RULES
from trtcheck.settings import FILE_NAME, SettingsReader, find_settings
from trtcheck.storage.paths import absolute, is_address, is_written_as_file, join, parent, path_from, relocated, within
from trtcheck.storage.stores import Storage
from trtcheck.targets.resolve import resolve, select_targets
from trtcheck.targets.target import RUNTIME_FIELDS, Target
from trtcheck.text import path_argument

_HEADER = "# Settings for trtcheck. What they leave out is read from the deployment files on every run.\n"
_COMMENTS = {
    **dict.fromkeys(RUNTIME_FIELDS, "# This replaces the release that any deployment file names.\n"),
    "absent_engines": "# Files that are made or fetched at deploy time count as unknown, on which --strict fails.\n",
}
_HOOK_CONFIG = ".pre-commit-config.yaml"
_HOOK = ("- repo: URL", "  rev: COMMIT", "  hooks:", "    - id: trtcheck")


@dataclass(frozen=True)
class Step:
    """Something that is left for the user to do."""

    id: Literal["runtime", "gpus", "engines", "errors", "hook"]
    fix: Fix


@dataclass(frozen=True)
class NewSettings:
    """The file that was written, and what is left to do."""

    path: str
    text: str
    steps: tuple[Step, ...]


def write_settings(directory: str, request: Request, storage: Storage) -> NewSettings:
    path = join(directory, FILE_NAME)
    _require_fresh(directory, request, storage)
    values = _given_values(request.options, directory)
    SettingsReader(path, _as_toml(values), RULES).settings(values)  # refuses what could not be read back
    project = open_project(request._replace(paths=[directory], no_config=True, absent_engines="unknown"), storage)
    report = check_project(project)
    if any(finding.absent for finding in report.findings):
        values["absent_engines"] = "unknown"
    text = _as_toml(values)
    _create(path, text)
    return NewSettings(path, text, tuple(_steps(report, project)))


def _require_fresh(directory: str, request: Request, storage: Storage) -> None:
    if request.config or request.target_names:
        raise TrtcheckError(f"init writes the top of a new {FILE_NAME}, so it takes neither --config nor --target.")
    if is_address(directory) or not storage.is_directory(directory):
        raise TrtcheckError(f"{directory} is not a directory on this disk.")
    path = join(directory, FILE_NAME)
    existing = path if storage.has_entry(path) else find_settings(directory, RULES, storage).path
    if existing is None:
        return
    if absolute(parent(existing)) == absolute(directory):
        raise TrtcheckError(f"{existing} already holds the settings, and init never overwrites. Edit that file.")
    if not request.no_config:
        raise TrtcheckError(f"A new file would hide the settings in {existing}. Edit those, or add --no-config.")


def _given_values(options: Target, directory: str) -> dict[str, Any]:
    """The settings that the options give. A discovered release would hide the next bump, so none is written."""
    values = {key: list(value) if isinstance(value, tuple) else value for key, value in options.given().items()}
    for key in values.keys() & {"plugins", "model_repositories"}:
        values[key] = [_from_directory(path, directory) for path in values[key]]
    if options.image and is_written_as_file(options.image):
        values["image"] = "./" + _from_directory(path_from(options.image), directory)
    elif options.image:
        values["image"] = relocated(options.image, lambda path: _from_directory(path, directory))
    return values


def _from_directory(path: str, directory: str) -> str:
    """An absolute path outside the project may be the server's, and stays."""
    if is_address(path) or (os.path.isabs(path) and not within(path, directory)):
        return path
    return path_from(path, directory)


def _as_toml(values: dict[str, Any]) -> str:
    entries = [_COMMENTS.get(key, "") + tomli_w.dumps({key: value}) for key, value in values.items()]
    return "\n".join([_HEADER, *entries])


def _create(path: str, text: str) -> None:
    try:
        content = text.encode()
    except UnicodeEncodeError as error:
        raise TrtcheckError("An option holds bytes that are not UTF-8, which TOML cannot store.") from error
    try:
        with open(path, "xb", buffering=0) as file:
            try:
                file.write(content)
            except OSError:
                os.remove(path)  # or the next init would refuse
                raise
    except OSError as error:
        raise TrtcheckError(f"{path} cannot be written: {reason(error)}.") from error


def _steps(report: CheckResult, project: Project) -> Iterator[Step]:
    # A container counts even if the repository that it serves is yet to be made.
    targets = report.targets or _containers(project)
    if not any(target.tensorrt for target in targets):
        yield Step("runtime", _runtime_advice(report, project, targets))
    if not project.request.options.gpus and not (targets and all(target.gpus for target in targets)):
        example = "Orin" if any(target.platform == LINUX_ARM for target in targets) else "T4"
        yield Step("gpus", Fix(f"Name the GPUs. In {FILE_NAME}, for example:", snippet=(f'gpus = ["{example}"]',)))
    if any(finding.absent for finding in report.findings):
        text = "Lock the engines where they are present, and commit the lock:"
        yield Step("engines", Fix(text, command=("trtcheck", "lock", path_argument(project.paths[0]))))
    if not report.passed():
        yield Step("errors", Fix("Look at the errors:", command=("trtcheck", path_argument(project.paths[0]))))
    if not _has_hook(project):
        text = f"Add the hook under `repos` in {_HOOK_CONFIG}, with trtcheck's address and a commit or tag:"
        yield Step("hook", Fix(text, snippet=_HOOK))


def _containers(project: Project) -> list[TargetSummary]:
    """The targets as they were found, with the applications that have no engine yet."""
    found = find_deployments(project, keeps_idle=True).targets
    return [resolve(target).summary(()) for target in select_targets((), Target(), found, project.request.options)]


def _runtime_advice(report: CheckResult, project: Project, targets: Sequence[TargetSummary]) -> Fix:
    """Names the setting for this kind of project, and leaves its value to the user: a guess would pass the check."""
    inventory = project.inventory
    images = " ".join(target.image or "" for target in targets)
    if inventory.nvinfer_configs or inventory.server_configs or "deepstream" in images:
        what, line = "The project has DeepStream pipelines", 'deepstream = "RELEASE"'
    elif report.models or "tritonserver" in images:
        what, line = "The project has Triton models", 'triton = "RELEASE"'
    elif any(target.platform == LINUX_ARM for target in targets):
        what, line = "The project runs on Arm", 'jetpack = "RELEASE"'
    else:
        what, line = "No server was found, so a program loads the engines", 'tensorrt = "VERSION"'
    why = next((f" {doubt}" for target in targets for doubt in target.doubts), "")
    return Fix(f"Name the runtime. {what}.{why} In {FILE_NAME}:", snippet=(line,))


def _has_hook(project: Project) -> bool:
    with suppress(OSError):
        return "trtcheck" in project.storage.read_text(join(project.root, _HOOK_CONFIG))
    return False

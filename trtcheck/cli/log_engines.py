"""Finding the engine that a log's finding is about: the one that the user gave, or the one that the log names."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from trtcheck.checker.project import Project, Request, open_project
from trtcheck.checker.search import Search
from trtcheck.checker.targets import find_targets
from trtcheck.errors import TrtcheckError
from trtcheck.explainer.engine_evidence import Evidence, agrees_with_log, is_about_loading, runtime_fits_log
from trtcheck.explainer.server_runs import Run
from trtcheck.findings import Finding
from trtcheck.formats.engines import Engine
from trtcheck.storage.paths import absolute, is_address, join, normalized
from trtcheck.storage.stores import Storage, is_checkout
from trtcheck.targets.environment import Environment

MAX_DEPTH = 4  # outside a project, where the working directory may be a whole disk
MAX_NAMESAKES = 20
_LINES_AFTER = 5  # a program names the file just after TensorRT has refused it


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]


def _shared_ending(path: str, named: str) -> int:
    pairs = list(zip(reversed(_parts(path)), reversed(_parts(named)), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))


def _is_in_model(path: str, model: str) -> bool:
    return _parts(path)[-3:-2] == [model]


def _named_path(finding: Finding, run: Run) -> str | None:
    if model := finding.facts.get("model"):
        return next((path for path in reversed(run.engine_paths.values()) if _is_in_model(path, model)), None)
    line = finding.line or 0
    failing = {error.line for error in run.errors} | {cause.hit.line for cause in run.causes}
    after = [number for number in run.engine_paths if line <= number <= line + _LINES_AFTER and number in failing]
    nearest = min(after, default=0) or max((number for number in run.engine_paths if number < line), default=0)
    return run.engine_paths.get(nearest)


class GivenEngine(NamedTuple):
    """The plans of the file that --engine names."""

    engines: Sequence[Engine]

    def evidence(self, finding: Finding, roots: Sequence[Finding], run: Run) -> Evidence | None:
        """One file is one model's engine, however many models failed."""
        path = self.engines[0].location.path
        model = finding.facts.get("model")
        models = {*run.failed, *run.ready, *(root.facts.get("model") for root in roots)} - {None}
        if model and len(models) > 1:
            owner = next((part for part in reversed(_parts(absolute(path))[-3:]) if part in models), None)
            agreeing = (root for root in roots if is_about_loading(root) and agrees_with_log(root, self.engines))
            if model != (owner or next((root.facts.get("model") for root in agreeing), None)):
                return None
        return Evidence(self.engines, path)


class ProjectEngines:
    """The engines below the working directory and in its lock. Nothing is read until a log names one."""

    def __init__(self, request: Request, storage: Storage) -> None:
        self._request, self._storage = request, storage

    @cached_property
    def _project(self) -> Project | None:
        try:
            return open_project(self._request, self._storage, search=False)
        except (TrtcheckError, OSError):  # the log may have nothing to do with this directory
            return None

    @cached_property
    def _paths(self) -> tuple[list[str], list[str]]:
        """The files outside models, and the models."""
        if (project := self._project) is None:
            return [], []
        search = Search(project.storage, project.settings.excludes)
        if project.settings.path or project.locked or is_checkout(project.root, project.storage):
            search.walk(".")
        else:
            search.walk(".", deepest=MAX_DEPTH)
        return search.found.plans, search.found.models

    @cached_property
    def _environments(self) -> list[Environment]:
        with suppress(TrtcheckError):
            if self._project:
                return [scoped.environment for scoped in find_targets(self._project).scoped if scoped.environment]
        return []

    def _candidates(self, project: Project, named: str | None, model: str | None) -> dict[str, str]:
        """The files that the log may mean, each with the path that `rebuild` takes for it."""
        plans, models = self._paths
        model = model or next(iter(_parts(named or "")[-3:-2]), None)
        found = {}
        for directory in (each for each in models if _parts(absolute(each))[-1] == model):
            for inside in [_parts(named)[-2:]] if named else _served_files(project, directory):
                found[join(directory, *inside)] = directory
        if named and not found:
            endings = (join(*_parts(named)[start:]) for start in range(len(_parts(named))))
            direct = [path for path in endings if os.pardir not in _parts(path) and project.storage.is_file(path)]
            shared = {normalized(path): _shared_ending(path, named) for path in (*plans, *direct)}
            # Every Triton model has a 1/model.plan.
            enough = max([*shared.values(), 3 if re.search(r"[/\\]\d+[/\\]model\.plan$", named) else 1])
            found = {path: path for path, count in shared.items() if count == enough}
        return {normalized(file): normalized(subject) for file, subject in found.items()}

    def evidence(self, finding: Finding, roots: Sequence[Finding], run: Run) -> Evidence | None:
        """Only where just one file has the name and agrees with what the log says of it."""
        named, model = _named_path(finding, run), finding.facts.get("model")
        if not (is_about_loading(finding) and (named or model)) or (project := self._project) is None:
            return None
        try:
            candidates = self._candidates(project, named, model)
            files = [file for file in candidates if not is_address(file)]
            read = zip(files, project.reader.engines(files), strict=True) if len(files) <= MAX_NAMESAKES else ()
            agreeing = [(file, engines) for file, engines in read if agrees_with_log(finding, engines)]
        except (TrtcheckError, OSError):
            return None
        if len(agreeing) != 1:
            return None
        file, engines = agreeing[0]
        targets = self._environments
        knows_runtime = bool(targets) and all(runtime_fits_log(each.runtime, finding, run) for each in targets)
        knows_gpu = knows_runtime and all(each.gpus for each in targets)
        return Evidence(engines, candidates[file], is_found=True, knows_runtime=knows_runtime, knows_gpu=knows_gpu)


def _served_files(project: Project, directory: str) -> list[list[str]]:
    """The usual file of each version, for a log that names only the model."""
    (model,) = project.reader.models([directory], None)
    name = (model.config and model.config.message.default_model_filename) or "model.plan"
    return [[str(version), name] for version in model.versions]

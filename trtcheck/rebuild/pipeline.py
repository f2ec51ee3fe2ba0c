"""A whole rebuild: from the raw findings to jobs, and each job planned or built."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from compat_matrix.gpus import Gpu
from compat_matrix.runtimes import LINUX_X86, WINDOWS
from trtcheck.checker.evaluate import EvaluatedLoad
from trtcheck.checker.pipeline import evaluate_project
from trtcheck.checker.policy import apply_policy
from trtcheck.checker.project import Project
from trtcheck.checker.targets import find_targets
from trtcheck.errors import TrtcheckError, reason
from trtcheck.findings import Finding
from trtcheck.formats.engines import read_engine
from trtcheck.formats.plan.facts import Plan
from trtcheck.rebuild import script, swap
from trtcheck.rebuild.builders.base import Build, Builder
from trtcheck.rebuild.builders.choice import BuilderChooser
from trtcheck.rebuild.builders.own_command import old_engine_copy
from trtcheck.rebuild.comparison import compare
from trtcheck.rebuild.conversion import converted, converted_path
from trtcheck.rebuild.earlier_builds import builds_by_engine
from trtcheck.rebuild.jobs import (
    BlockedError,
    Job,
    RebuildError,
    by_file,
    can_be_forced,
    gpus_of,
    jobs_for,
    lacks_only_runtime,
    wants_rebuild,
)
from trtcheck.rebuild.output_tree import ConfigEditor, OutputTree
from trtcheck.rebuild.process import BuildFailedError, run_builder
from trtcheck.rebuild.recipe import BuildSettings, Recipe, write_recipe
from trtcheck.rebuild.results import RebuildResult
from trtcheck.rebuild.sources import OtherModelError, wanted_interface
from trtcheck.rebuild.verification import require_weights, verify
from trtcheck.report import worst
from trtcheck.rules.gpu import runs_on
from trtcheck.settings import ModelSettings
from trtcheck.storage.paths import base_name, join, parent, path_key, within
from trtcheck.storage.writing import inherit_access
from trtcheck.text import Shell, chained, local_shell, path_argument, shell_line

ProgressBar = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]


@dataclass(frozen=True)
class RebuildOptions:
    """What the command line asks of a rebuild."""

    model: ModelSettings = field(default_factory=ModelSettings)
    builder: str | None = None
    output: str | None = None
    dry_run: bool = False
    force: bool = False
    built: str | None = None  # a plan that was built elsewhere


class Rebuild:
    """The rebuilding of one project. Its `report` has passed the policy; its jobs come from the raw findings."""

    def __init__(self, project: Project, options: RebuildOptions, progress_bar: ProgressBar) -> None:
        targets = find_targets(project)
        evaluation = evaluate_project(project, targets)
        self._own_builds = builds_by_engine(evaluation, targets, project)
        self.report = apply_policy(evaluation, project.settings)
        self._loads = evaluation.loads
        self._project = project
        self._options = options
        self._progress_bar = progress_bar
        self._builders = BuilderChooser(options.builder)
        self._tree = OutputTree(project.paths, options.output, project.storage.real)
        self._configs = ConfigEditor(self._loads, self._tree, project.storage.real)
        self._fingerprints = {each.load.slot.path: swap.fingerprint(each.load.slot.path) for each in self._loads}
        self._copy_is_planned = False
        self._changed: list[str] = []
        self.recipes: dict[str, ModelSettings] = {}  # of what was built, by its path
        self._versioned: set[str] = set()  # the models that got their first version

    @cached_property
    def _built(self) -> Plan | None:
        """The plan that was built elsewhere."""
        path, storage = self._options.built, self._project.storage.real
        if path and not storage.is_file(path):
            raise TrtcheckError(f"--built names {path}, which is no file.")
        return read_engine(path, storage).plan if path else None

    def results(self) -> Iterator[RebuildResult]:
        """Yields each result as it is finished."""
        blocked: set[tuple[str, tuple[str, ...]]] = set()
        for result in self._results():
            if result.status == "blocked":  # each GPU's plan of a model is blocked for the same cause
                cause = (parent(result.path), tuple(str((each.message, each.fix)) for each in result.findings))
                result = replace(result, is_repeat=cause in blocked)
                blocked.add(cause)
            leftovers = [] if self._options.built else swap.leftovers(result.destination or result.path)
            named = (f"{path} is from an unfinished build. Delete it unless that still runs." for path in leftovers)
            yield replace(result, warnings=(*result.warnings, *named))

    def _results(self) -> Iterator[RebuildResult]:
        has_target = any(each.load.runtime or lacks_only_runtime(each.load.environment) for each in self._loads)
        if self._loads and not has_target:
            raise TrtcheckError(
                "No target says what to build for. Name one, as in --triton 24.08 --gpu A10, or --local."
            )
        self._tree.require_unused()
        built = self._built
        groups = by_file(self._loads)
        if built:
            groups = _meant_for(built, groups)
        if not self._options.dry_run:
            self._tree.copy()
        sound_plans = defaultdict(list)
        for each in self._loads:
            if each.load.plan.is_sound_engine and not each.load.engine.wrapper:
                sound_plans[parent(each.load.slot.path)].append(each.load.plan)
        for path, group in groups.items():
            verdict = worst(each.verdict for each in group)
            siblings = sound_plans[parent(path)]
            if not any(wants_rebuild(each, force=self._options.force) for each in group):
                remaining = [f for each in group for f in each.findings if f.severity == "error" or f.undecided]
                skipped = RebuildResult(path, "skipped", verdict, findings=tuple(dict.fromkeys(remaining)))
                yield replace(skipped, can_be_forced=verdict == "unknown" and can_be_forced(group, siblings))
                continue
            try:
                jobs = list(jobs_for(group, siblings, force=self._options.force))
                gpus = gpus_of(group) or jobs[0].gpus
                yield from (self._run_job(job, gpus) for job in (_fitting(built, jobs) if built else jobs))
            except BlockedError as error:
                yield RebuildResult(path, "blocked", verdict, findings=(_blocked(error, path),))

    @property
    def remaining_findings(self) -> list[Finding]:
        """The findings of the report, less the lack of a version that has been made since."""
        findings = [f for f in self.report.findings if not (f.path in self._versioned and f.facts.get("missing_file"))]
        # With --built, the other engines wait for builds of their own.
        waiting = {each.load.slot.path for each in self._loads} if self._options.built else set()
        return [finding for finding in findings if finding.path not in waiting]

    @property
    def changed_paths(self) -> list[str]:
        """The models and loose engines that were rebuilt in place."""
        return [] if self._options.output else list(dict.fromkeys(self._changed))

    def _run_job(self, job: Job, gpus: Sequence[Gpu]) -> RebuildResult:
        result = RebuildResult(job.load.slot.path, "blocked", job.evaluated.verdict)
        try:
            settings = BuildSettings(from_file=self._project.settings.for_model(job.name), options=self._options.model)
            self._configs.require_editable(job)
            job = replace(job, destination=self._tree.place(job.destination))
            recipe = self._recipe(job, settings)
            result = replace(result, destination=job.destination, recipe=recipe.ingredients, warnings=recipe.warnings)
            if self._options.built:
                return self._build(
                    replace(result, builder="built"), None, Build(job, recipe, "", shell=local_shell()), settings.merged
                )
            printed = Build(job, recipe, swap.pasted_path(job.destination), for_pasting=True)
            builder, build = self._builders.choose(replace(printed, for_pasting=self._options.dry_run))
            shell = _shell_for(builder, job) if self._options.dry_run else local_shell()
            build, printed = replace(build, shell=shell), replace(printed, shell=shell)
            result = replace(result, builder=builder.name, commands=_commands(builder, printed))
            if self._options.dry_run:
                return self._plan(result, build, gpus, settings.merged)
            return self._build(result, builder, build, settings.merged)
        except BlockedError as error:
            return replace(result, findings=(_blocked(error, result.path),))
        except BuildFailedError as error:
            return _failed(result, error)
        except OSError as error:
            return _failed(result, BuildFailedError(f"It cannot be written: {reason(error)}."))

    def _recipe(self, job: Job, settings: BuildSettings) -> Recipe:
        own_command = bool(settings.merged.command) and self._options.builder in (None, "command")
        own_build = self._own_builds.get(job.load.slot.path)
        try:
            return write_recipe(job, settings, self._project, own_command=own_command, build=own_build)
        except BlockedError as error:
            built, storage = self._built, self._project.storage.real
            if built is None or (isinstance(error, OtherModelError) and error.holds_for(built, storage)):
                raise
            warning = f"How it was built is not known, so its weights were not checked. {error}"
            return Recipe(None, wanted_interface(job), reshaped=bool(settings.merged.shapes), warnings=(warning,))

    def _plan(self, result: RebuildResult, build: Build, gpus: Sequence[Gpu], chosen: ModelSettings) -> RebuildResult:
        job, slot, storage = build.job, build.job.load.slot, self._project.storage.real
        steps = []
        if self._tree.output and not self._copy_is_planned:
            steps.append(self._tree.copy_command(self._tree.output, build.shell))
            self._copy_is_planned = True
        if (copy := old_engine_copy(build)) and storage.is_file(job.old.path):
            steps.append(shell_line(["cp", "-f", path_argument(job.old.path), path_argument(copy)], build.shell))
        engine = slot.path
        if slot.nvinfer or job.config_key or not storage.is_file(engine):
            engine = slot.nvinfer.path if slot.nvinfer else slot.model.path if slot.model else engine
        if within(engine, self._project.paths[0]):
            engine = self._tree.place(engine)
        swap_command = script.swap_command(job, engine, build.output, gpus, self._options.model)
        steps += [*result.commands, shell_line(swap_command, build.shell)]
        warnings = result.warnings
        if result.builder == "tao-converter" and job.runtime.image:
            warnings += (f"Run it inside {job.runtime.image}, so that it uses that TensorRT.",)
        result = _with_comparison(result, build, chosen, can_run=False)
        script_lines = tuple(steps) if build.shell == "sh" else (chained(steps, build.shell),)
        return replace(result, status="planned", commands=tuple(steps), steps=script_lines, warnings=warnings)

    def _build(
        self, result: RebuildResult, builder: Builder | None, build: Build, chosen: ModelSettings
    ) -> RebuildResult:
        """Builds, checks and swaps. With no builder, the plan is the one that was built elsewhere."""
        job, destination, built = build.job, build.job.destination, self._options.built
        before = self._fingerprints.get(destination, swap.fingerprint(destination))
        with (
            swap.directory_for(destination),
            swap.locked(self._tree.place(job.model.path) if job.model else parent(destination)),
            swap.scratch_file(destination, spared=built) as output,
        ):
            build = replace(build, output=output)
            _require_unchanged(destination, before)
            if builder:
                self._run(builder, build)
            elif built:
                shutil.copyfile(built, output)
            verdict, findings = verify(build, self._project.storage.real)
            if built:
                require_weights(build, self._project.storage.real)
            result = _with_comparison(result, build, chosen, can_run=result.builder == "python")
            _require_unchanged(destination, before)
            kept = swap.kept_path(destination, job.old) if before and not self._options.output else None
            if os.path.exists(destination) and not inherit_access(destination, output):
                lost = "The old engine's owner, group or mode could not be kept. See that the server can read it."
                result = replace(result, warnings=(*result.warnings, lost))
            swap.replace(output, destination, kept)
            if built and built.endswith(swap.BUILDING):  # a dry run chose that name
                Path(built).unlink(missing_ok=True)
            if job.model and not job.model.versions:
                self._versioned.add(job.model.path)
            self._changed.append(job.model.path if job.model else destination)
            if build.recipe.source and not build.recipe.command:
                self.recipes[destination] = build.recipe.settings
            undo = [["mv", path_argument(kept), path_argument(destination)]] if kept else []
            undo += self._configs.edit(job)
        remaining = [f._replace(target=job.environment.name) for f in findings if f.severity != "note" or f.undecided]
        undo_line = chained([shell_line(each) for each in undo], local_shell()) or None
        return replace(result, status="rebuilt", verdict=verdict, findings=tuple(remaining), kept=kept, undo=undo_line)

    def _run(self, builder: Builder, build: Build) -> None:
        destination = build.job.destination
        with ExitStack() as stack:
            if conversion := build.recipe.conversion:
                build = _from_source(build, stack.enter_context(converted(conversion, build.source, destination)))
            stack.enter_context(self._old_engine_protected(build))
            run_builder(
                builder.command(build), build, stack.enter_context(self._progress_bar(f"Building {destination}"))
            )

    @contextmanager
    def _old_engine_protected(self, build: Build) -> Iterator[None]:
        """A user's command may do anything to the file that it is given, and may also name the engine itself."""
        old = build.job.old
        with ExitStack() as stack:
            if build.recipe.command and os.path.isfile(old.path):
                if not self._options.output:  # the original may be read-only
                    stack.enter_context(swap.guarded(old))
                if copy := old_engine_copy(build):
                    stack.callback(Path(copy).unlink, missing_ok=True)
                    shutil.copyfile(old.path, copy)
            yield


def _fitting(built: Plan, jobs: Sequence[Job]) -> list[Job]:
    """The job of a plan that was built elsewhere. If it fits none, the first one's check says why."""
    return [next((job for job in jobs if runs_on(built, job.gpus[0].compute_capability)), jobs[0])]


def _meant_for(plan: Plan, groups: dict[str, list[EvaluatedLoad]]) -> dict[str, list[EvaluatedLoad]]:
    """The one engine that a plan from elsewhere replaces: the only one, or the one that it lies beside."""
    built = plan.path
    others = {path: group for path, group in groups.items() if path_key(path) != path_key(built)}
    named = [path for path in others if path_key(built).startswith(f"{path_key(path)}.")]
    beside = [path for path in others if path_key(parent(path)) == path_key(parent(built))]
    paths = list(others) if len(others) == 1 else named or beside
    # The plans of one version are one engine, for several GPUs.
    if not paths or len({parent(path) if others[path][0].load.slot.model else path for path in paths}) > 1:
        raise TrtcheckError(f"--built replaces one engine, and {len(others):,} were found. Name that one.")
    fitting = (path for path in paths for gpu in gpus_of(others[path]) if runs_on(plan, gpu.compute_capability))
    chosen = next(fitting, paths[0])
    return {chosen: others[chosen]}


def _from_source(build: Build, path: str) -> Build:
    source = build.recipe.source and replace(build.recipe.source, path=path)
    return replace(build, recipe=replace(build.recipe, source=source))


def _shell_for(builder: Builder, job: Job) -> Shell:
    """The shell of the machine where a dry run's commands will be pasted. Docker on Windows runs Linux images."""
    here = local_shell()
    if job.environment.platform == WINDOWS:
        return here if os.name == "nt" else "cmd"
    return here if builder.name in ("docker", "podman", "command") and job.environment.platform == LINUX_X86 else "sh"


def _commands(builder: Builder, build: Build) -> tuple[str, ...]:
    """The lines that build an engine on another machine."""
    conversion = build.recipe.conversion
    if conversion is None:
        return (shell_line(builder.command(build), build.shell),)
    path = converted_path(join(parent(build.output), base_name(build.job.destination)))
    steps = conversion.command(build.source, path), builder.command(_from_source(build, path))
    return tuple(shell_line(words, build.shell) for words in steps)


def _with_comparison(result: RebuildResult, build: Build, chosen: ModelSettings, *, can_run: bool) -> RebuildResult:
    inputs = chosen.inputs and chosen.inputs.replace("{model}", build.job.name)
    compared = compare(build, build.source, can_run=can_run, inputs=inputs, tolerance=chosen.tolerance)
    command = shell_line(compared.command, build.shell) if compared.command else None
    return replace(result, comparison=compared.text, is_compared=compared.is_compared, compare_command=command)


def _require_unchanged(destination: str, before: tuple[int, ...] | None) -> None:
    if swap.fingerprint(destination) != before:
        raise BuildFailedError(
            "Something else has changed the engine meanwhile, so it was left alone.", "Run trtcheck again."
        )


def _blocked(error: RebuildError, path: str) -> Finding:
    return error.finding._replace(path=path)


def _failed(result: RebuildResult, error: BuildFailedError) -> RebuildResult:
    return replace(result, status="failed", findings=(_blocked(error, result.path),))

"""The jobs of GitHub's and GitLab's pipelines, as containers that may build engines and serve none."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from trtcheck.discovery.pins.packages import installs_in
from trtcheck.discovery.project import ProjectFiles, is_workflow
from trtcheck.discovery.scripts import Script, services_of
from trtcheck.discovery.service import RunStep, Service
from trtcheck.discovery.shell import Shell
from trtcheck.discovery.values import GAP, MAX_CANDIDATES
from trtcheck.discovery.variables import substitute
from trtcheck.discovery.yaml_nodes import Node, documents
from trtcheck.formats.build_calls import mentions_a_builder
from trtcheck.origin import Origin
from trtcheck.storage.paths import normalized

MAX_EXTENDS = 20

_CHECKOUT = "/checkout"  # stands for wherever a runner puts the project
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")


class _Job(NamedTuple):
    """A job, for one value of its matrix."""

    name: str
    image: Node
    variables: Mapping[str, str]
    scripts: list[tuple[Node, str]]  # each with its directory


def handles(path: str, text: str) -> bool:
    is_pipeline = is_workflow(path) or re.search(r"\.gitlab-ci\.ya?ml$", path)
    return bool(is_pipeline) and (mentions_a_builder(text) or re.search("tensorrt|triton|deepstream", text) is not None)


def read(path: str, text: str, project: ProjectFiles) -> list[Service]:
    top = normalized(os.path.dirname(path), "../.." if is_workflow(path) else ".")
    for document in documents(path, text):
        for job in _github_jobs(document) if is_workflow(path) else _gitlab_jobs(document):
            project.jobs.extend(_containers(job, top, project))
    return []


def _containers(job: _Job, top: str, project: ProjectFiles) -> Iterator[Service]:
    """The job's own container, or else those that its steps start."""
    image = _filled(job.image.text, job.variables)
    variables = {name: value for name, value in job.variables.items() if name.isidentifier()}
    if image and not re.match(r"(docker|podman)(:|$)", image.rpartition("/")[2]):
        service = Service(job.name, substitute(image, variables), {"image": job.image.origin})
        service.variables = variables | dict.fromkeys(("PWD", "GITHUB_WORKSPACE", "CI_PROJECT_DIR"), _CHECKOUT)
        service.mount(top, _CHECKOUT, job.image.origin)
        service.working_directory = _CHECKOUT
        for node, directory in job.scripts:
            script = _filled(node.text, job.variables)
            service.steps.append(RunStep(("eval", script), _start(node), f"{_CHECKOUT}/{directory}"))
            commands = [[word.text for word in each.words] for each in Shell(variables).run(script)]
            service.installs += installs_in(commands, _start(node), partial(_in_checkout, top, project))
        project.skip(job.image.origin, "The container is a pipeline's job.", service.image, is_idle=True)
        yield service
        return
    variables |= dict.fromkeys(("GITHUB_WORKSPACE", "CI_PROJECT_DIR"), ".")
    for node, directory in job.scripts:
        reader, text = Script(node.path, project), f"cd ./{directory}; {_filled(node.text, job.variables)}"
        yield from services_of(reader, reader.calls(text, _start(node).line or 1, variables), text)


def _in_checkout(top: str, project: ProjectFiles, path: str) -> str | None:
    path = normalized(top, path)
    return path if "\0" not in path and project.storage.is_file(path) else None


def _start(script: Node) -> Origin:
    """The line of a script's first command. In a block, that is below the key."""
    return Origin(script.path, script.line + script.text.endswith("\n"))


def _filled(text: str, variables: Mapping[str, str]) -> str:
    """Fills in GitHub's expressions that are only the name of a value."""
    known = {"github.workspace": "${GITHUB_WORKSPACE}", **variables}
    return _EXPRESSION.sub(lambda found: known.get(found[1].removeprefix("env."), GAP), text)


def _texts(*mappings: Node) -> dict[str, str]:
    return {name: value.text or value["value"].text for each in mappings for name, value in each.entries.items()}


def _github_jobs(workflow: Node) -> Iterator[_Job]:
    for name, job in workflow["jobs"].entries.items():
        image = job["container"]["image"] or job["container"]
        default = (job["defaults"] or workflow["defaults"])["run"]["working-directory"]
        steps = [step for step in job["steps"].items if step["run"]]
        scripts = [(step["run"], (step["working-directory"] or default).text) for step in steps]
        variables = _texts(workflow["env"], job["env"], *(step["env"] for step in steps))
        written = " ".join([image.text, *variables.values(), *(step["run"].text for step in steps)])
        cells: list[dict[str, str]] = [{}]
        for key, values in job["strategy"]["matrix"].entries.items():
            if f"matrix.{key}" in written and 0 < len(cells) * len(values.items) <= MAX_CANDIDATES:
                cells = [{**cell, f"matrix.{key}": value or GAP} for cell in cells for value in values.texts]
        for cell in cells:
            yield _Job(
                name, image, {**{key: _filled(value, cell) for key, value in variables.items()}, **cell}, scripts
            )


def _gitlab_jobs(pipeline: Node) -> Iterator[_Job]:
    for name, job in pipeline.entries.items():
        chain = [job]  # what a job extends, the strongest first
        for each in chain:
            parents = reversed(each["extends"].texts or [each["extends"].text])
            chain += [pipeline[parent] for parent in parents if parent and len(chain) < MAX_EXTENDS]
        chain += [pipeline["default"], pipeline]
        image, before, script = (
            next((each[key] for each in chain if each[key]), job[key]) for key in ("image", "before_script", "script")
        )
        if script and not name.startswith("."):
            lines = [
                line for part in (before, script) for item in part.items or [part] for line in item.items or [item]
            ]
            variables = _texts(*(each["variables"] for each in reversed(chain)))
            variables = {key: substitute(value, variables) for key, value in variables.items()}
            yield _Job(name, image["name"] or image, variables, [(line, "") for line in lines if line.text])

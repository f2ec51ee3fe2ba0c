"""Helm charts among a project's files, each with its overlays of values."""

import os
import re
from collections.abc import Iterator

from trtcheck.discovery.helm_charts import (
    CHART_FILE,
    VALUES_FILE,
    Chart,
    deployed,
    entries,
    is_chart,
    load,
    load_chart,
    lone_template,
    merged,
    names_a_server,
    services_by_convention,
)
from trtcheck.discovery.project import ProjectFiles
from trtcheck.discovery.service import Service
from trtcheck.discovery.yaml_nodes import Node
from trtcheck.storage.paths import absolute, normalized, parent, path_from

_YAML = (".yaml", ".yml")
_OVERLAY_DIRECTORIES = {"values", "ci", "environments", "envs", "env"}
_OTHER_YAML = re.compile(r"^[\"']?(apiVersion|services|jobs|stages|steps)[\"']? *:|\bdocker +run\b", re.MULTILINE)
_MANIFEST = re.compile(r"^apiVersion *:", re.MULTILINE)
_RELEASE_OR_GPU = re.compile(r"[\s\"':]\d\d\.\d\d(?![.\d])|nvidia", re.IGNORECASE)


def handles(path: str, text: str) -> bool:
    return os.path.basename(path) == CHART_FILE or _is_template(path, text) or _is_values(path, text)


def read(path: str, text: str, project: ProjectFiles) -> list[Service]:
    directory = next((each for each in project.starting_points(path) if is_chart(each, project)), None)
    if os.path.basename(path) == CHART_FILE:
        return _read_chart(parent(path), project)
    if _is_template(path, text):
        if directory is not None or not names_a_server(text):
            return []
        return deployed(lone_template(path, text), Node(path), project)
    if directory is None:
        return _read_outside_a_chart(path, text, project)
    if directory == parent(path) and os.path.basename(path) == VALUES_FILE:
        return []
    return _changed_by(path, text, load_chart(directory, project), project)


def _directories(path: str) -> list[str]:
    return path.split("/")[:-1]


def _is_template(path: str, text: str) -> bool:
    if not path.endswith((*_YAML, ".tpl")):
        return False
    if "templates" in _directories(path):
        return ".Values" in text or _MANIFEST.search(text) is not None
    return ".Values" in text and "{{" in text and _MANIFEST.search(text) is not None


def _is_values(path: str, text: str) -> bool:
    if not path.endswith(_YAML):
        return False
    if "values" in os.path.basename(path).lower():
        return _MANIFEST.search(text) is None
    return not _OVERLAY_DIRECTORIES.isdisjoint(_directories(path)[-2:]) and _OTHER_YAML.search(text) is None


def _read_chart(directory: str, project: ProjectFiles) -> list[Service]:
    above = parent(directory)
    if os.path.basename(above) == "charts" and is_chart(parent(above), project):
        return []  # its parent renders it
    chart = load_chart(directory, project)
    services = []
    if chart.names_a_server():
        services = deployed(chart, Node(directory), project)
    else:
        project.left_out.extend(each.left_out for member in chart.family() for each in member.unread)
    for path in entries(directory, project)[0]:
        # Only the chart beside it tells that a file such as prod.yaml holds values.
        if path.endswith(_YAML) and not os.path.basename(path).startswith("."):
            text = project.text(path)
            if not handles(path, text) and _OTHER_YAML.search(text) is None:
                services += _changed_by(path, text, chart, project)
    return services


def _changed_by(path: str, text: str, chart: Chart, project: ProjectFiles) -> list[Service]:
    if not names_a_server(text) and not chart.names_a_server():
        return []
    unchanged = set(map(_deployment, deployed(chart, Node(path), project)))
    services = [each for each in deployed(chart, load(path, text), project) if _deployment(each) not in unchanged]
    for service in services:
        service.name = f"{service.name} ({path_from(path, _common_directory(path, chart))})"
    return services


def _common_directory(path: str, chart: Chart) -> str:
    return os.path.commonpath([absolute(path), absolute(chart.directory)])


def _deployment(service: Service) -> str:
    """What tells one deployment from another, for the purpose of loading engines."""
    libraries = [service.variables.get(name) for name in ("LD_PRELOAD", "LD_LIBRARY_PATH")]
    node = service.gpus, service.driver, service.platform
    return repr((service.image, service.entrypoint, service.command, service.mounts, libraries, node, service.unknown))


def _read_outside_a_chart(path: str, text: str, project: ProjectFiles) -> list[Service]:
    if not names_a_server(text) and _RELEASE_OR_GPU.search(text) is None:
        return []
    values = load(path, text)
    for directory in project.starting_points(path)[:4]:
        charts = [load_chart(each, project) for each in _charts_below(directory, project)]
        fitting = [chart for chart in charts if chart.names_a_server() and _fits(values, chart)]
        if len(fitting) == 1:
            return _changed_by(path, text, fitting[0], project)
        if charts:
            break
    return list(services_by_convention(path, _over_its_base(path, values, project), Node(path)))


def _charts_below(directory: str, project: ProjectFiles) -> Iterator[str]:
    for child in entries(directory, project)[1]:
        if is_chart(child, project):
            yield child
        elif os.path.basename(child) in ("helm", "charts", "chart"):
            yield from (each for each in entries(child, project)[1] if is_chart(each, project))


def _fits(values: Node, chart: Chart) -> bool:
    """Values for a chart set mostly the keys that it has."""
    known = {*load(chart.values_path, chart.values).entries, *(each.name for each in chart.subcharts)}
    known.update(each["alias"].text or each["name"].text for each in chart.metadata["dependencies"].items)
    return 2 * len(known.intersection(values.entries)) > len(values.entries)


def _over_its_base(path: str, values: Node, project: ProjectFiles) -> Node:
    base = normalized(parent(path), VALUES_FILE)
    return values if os.path.basename(path) == VALUES_FILE else merged(load(base, project.text(base)), values)

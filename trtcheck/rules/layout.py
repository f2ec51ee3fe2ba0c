"""Directories, versions and links."""

import errno
import re
from collections.abc import Iterator, Mapping, Sequence

from compat_matrix.triton import has_feature
from trtcheck.errors import reason
from trtcheck.findings import Finding, Fix, Rule
from trtcheck.formats.triton.arguments import ServerArguments, is_unresolved
from trtcheck.formats.triton.config import FILL_IN
from trtcheck.formats.triton.repository import Model, ignored_directories, version_number
from trtcheck.formats.triton.templates import template_file
from trtcheck.report import Severity
from trtcheck.rules.files import CORRUPT_FILE
from trtcheck.storage.paths import join
from trtcheck.storage.source import Listing
from trtcheck.text import did_you_mean, listed, printable, quoted

REPOSITORY_LAYOUT = Rule(
    "repository-layout",
    "Triton refuses the repository's directories, versions, links or ensemble steps.",
    "Triton takes every directory in a repository for a model, hidden ones too, and one model that fails stops the "
    "server. A version is the leading number of a directory's name, so `2_old` is version 2.",
    "Keep only models in the repository, and only plain numbers as versions.",
    same_on_every_target=True,
)
ENGINE_SUFFIXES = (".plan", ".engine", ".trt", ".trtmodel", ".tensorrt")
_PLACEKEEPER = re.compile(r"(?i)\..*|readme.*|.*keep|placeholder.*|thumbs\.db|desktop\.ini|.*\.(dvc|md|txt|sh)")


def check_root(path: str, listing: Listing, server: ServerArguments) -> Iterator[Finding]:
    if server.explicit:
        return
    for name in listing.dangling:
        message = "This link points nowhere, which makes Triton give up on the whole repository."
        yield REPOSITORY_LAYOUT.error(message, "Remove or repair it.", path=join(path, name))


def empty_repository(path: str, target: str) -> Finding:
    return REPOSITORY_LAYOUT.warning(
        f"The target {quoted(target)} serves this directory, which holds no model. The project has engines or models "
        "that no target is told to serve.",
        Fix("Serve the directory that holds the models, or put each in a directory of its own here.").otherwise(
            "if they are copied here at deploy time, give the target their own directory with paths = [...]"
        ),
        path=path,
    )


def check_names(
    repositories: Mapping[str, Sequence[str]], server: ServerArguments, release: str | None
) -> Iterator[Finding]:
    """Checks the models' names across the repositories of one server."""
    homes: dict[str, str] = {}
    for path, names in repositories.items():
        for name in names:
            if homes.setdefault(name, path) != path and not server.namespacing:
                message = f"{printable(homes[name])} has a model of the same name, so Triton loads neither."
                fix = Fix("Rename one.")
                if has_feature(release, "model-namespacing"):
                    fix = fix.otherwise("start Triton with --model-namespacing=true")
                yield REPOSITORY_LAYOUT.error(message, fix, path=join(path, name), model=name)
    if not server.explicit or not repositories:
        return
    for name in server.load_models:
        if name not in homes and name != "*" and not is_unresolved(name):
            message = f"--load-model names {quoted(name)}, which the repository does not have."
            fix = Fix(f"Correct the name.{did_you_mean(name, homes)}")
            yield REPOSITORY_LAYOUT.error(message, fix, path=next(iter(repositories)), model=name)


def stray_directory(model: Model, *, certain: bool) -> Finding:
    if template := template_file(model):
        severity: Severity = "error" if certain else "warning"
        message = "The model has only this template, and no config.pbtxt or version directory."
        return REPOSITORY_LAYOUT.finding(severity, message, FILL_IN, path=template, model=model.name, absent=True)
    takes = "Triton takes" if certain else "If Triton serves the directory above, it takes"
    explicit = "start Triton with --model-control-mode=explicit and --load-model"
    return REPOSITORY_LAYOUT.finding(
        "error" if certain else "warning",
        f"{takes} {quoted(model.name)} for a model, fails to load it, and stops.",
        Fix("Move it out of the repository.").otherwise(explicit),
        path=model.path,
        model=model.name,
    )


def check_versions(model: Model) -> Iterator[Finding]:
    where = {"path": model.path, "model": model.name}
    if model.has_oversized_config:
        message = f"The config was not read: {model.unreadable}."
        fix = "Make it smaller, as by moving long values into files of their own, or exclude the model."
        yield REPOSITORY_LAYOUT.error(message, fix, path=model.config_path, model=model.name)
        return
    if model.unreadable:
        yield REPOSITORY_LAYOUT.error(f"It cannot be read: {model.unreadable}.", "Make it readable.", **where)
        return
    for name in model.listing.dangling:
        message = f"The link {quoted(name)} points nowhere, which fails the model."
        yield REPOSITORY_LAYOUT.error(message, "Remove or repair it.", **where)
    numbers = {name: number for name in model.listing.directories if (number := version_number(name)) is not None}
    for name, number in numbers.items():
        if not -(2**63) <= number < 2**63:
            message = f"{quoted(name)} is too large a version: it aborts Triton."
            yield REPOSITORY_LAYOUT.error(message, "Rename it.", **where)
        elif number in model.versions and str(number) not in numbers and not (model.is_tensorrt or model.is_ensemble):
            message = f"Triton reads {quoted(name)} as version {number}, and then looks for a directory '{number}'."
            yield REPOSITORY_LAYOUT.warning(message, "Rename it.", **where)
    if not model.versions:
        yield _no_version(model, has_directories=bool(numbers))
    elif model.config:
        for number in set(model.config.message.version_policy.specific.versions) - set(model.versions):
            message = f"The version policy names version {number}, which has no directory."
            line = model.config.line("version_policy")
            yield REPOSITORY_LAYOUT.warning(message, "Add it, or drop it.", path=model.config_path, line=line)


def _no_version(model: Model, *, has_directories: bool) -> Finding:
    where = {"path": model.path, "model": model.name}
    if has_directories:
        named = model.config.message.version_policy.specific.versions if model.config else ()
        wanted = usual_file(model, max(named)) if named else None
        message = "The version policy selects none of its versions."
        return REPOSITORY_LAYOUT.error(message, "Correct the policy.", missing_file=wanted, **where)
    ignored = ignored_directories(model)
    skips = None
    if ignored:
        skips = f"Triton skips {listed(map(quoted, ignored))}: a version is a number with no leading zero."
    absent = awaits_version(model)
    missing = usual_file(model) if absent else None
    if model.is_ensemble:
        message = "Even an ensemble needs a version directory."
        fix = Fix("Create the directory 1, with a file such as .gitkeep in it, because git drops empty directories.")
        return REPOSITORY_LAYOUT.error(message, fix, details=[skips], absent=absent, **where)
    advice = "Build or fetch the model" if absent else "Put the model"
    message, fix = "It has no version directory.", Fix(f"{advice} into a directory named 1.")
    return REPOSITORY_LAYOUT.error(message, fix, details=[skips], absent=absent, missing_file=missing, **where)


def usual_file(model: Model, version: int = 1) -> str:
    return join(model.path, str(version), model.default_filename)


def awaits_version(model: Model) -> bool:
    """Whether it has no version directory, and no other that was meant as one."""
    for name, listing in model.contents.items():
        if version_number(name) is not None or re.match(r"(?i)v?[0-9]", name):
            return False
        if model.default_filename in listing.files:
            return False
    return not model.unreadable


def awaits_weights(model: Model) -> bool:
    """Whether its versions hold nothing but what keeps a directory in git or points at its content."""
    listings = [listing for name, listing in model.contents.items() if version_number(name) is not None]
    names = (name for listing in listings for name in (*listing.files, *listing.directories))
    return bool(listings) and all(map(_PLACEKEEPER.fullmatch, names))


def unsearchable_directory(path: str, error: OSError) -> Finding:
    """Reports a directory that cannot be searched, or a file at which the search reached a limit."""
    if error.errno == errno.EFBIG:
        fix = "Exclude what has nothing to do with engines, and give trtcheck the engines as paths."
        message = f"The search reached a limit, and may miss an engine: {reason(error)}."
        return CORRUPT_FILE.warning(message, fix, path=path)
    message = f"The directory cannot be searched: {reason(error)}."
    return CORRUPT_FILE.warning(message, "Make it readable, or exclude it.", path=path)

"""trtcheck add"""

from typing import Annotated

from typer import Argument, Context, Option

from trtcheck.add import Added, add_engines, add_source, config_for, config_from_onnx, is_onnx, read_engines
from trtcheck.checker.project import Request
from trtcheck.checker.targets import environments_for
from trtcheck.cli import output
from trtcheck.cli.commands import Colour, Format, interrupt_on_termination
from trtcheck.cli.images import storage_with_progress
from trtcheck.cli.target_options import as_target_command
from trtcheck.errors import TrtcheckError
from trtcheck.render.check import check_page
from trtcheck.render.documents import check_document
from trtcheck.render.lock import refreshed_page
from trtcheck.render.page import Line, Page, verbatim
from trtcheck.storage.writing import leftovers
from trtcheck.text import shell_line


@as_target_command
def command(
    context: Context,
    paths: Annotated[
        list[str],
        Argument(
            metavar="ENGINE... MODEL_DIR",
            help="An engine, one for each GPU or an ONNX file; and the model's directory.",
        ),
    ],
    config_only: Annotated[bool, Option("--config-only", help="Print the config, and write nothing.")] = False,
    output_format: Format = "text",
    colour: Colour = "auto",
) -> int:
    """Make a Triton model of an engine or an ONNX file."""
    request: Request = context.obj._replace(surroundings={})
    storage = context.with_resource(storage_with_progress())
    has_directory = len(paths) > 1 and not storage.is_file(paths[-1])
    if not has_directory and not config_only:
        raise TrtcheckError(
            "The last argument must be the model's directory, as in: trtcheck add model.trt models/classifier"
        )
    files, directory = (paths[:-1], paths[-1]) if has_directory else (paths, None)
    source = files[0] if len(files) == 1 and is_onnx(files[0], storage) else None
    plans = [] if source else read_engines(files, storage)
    environments = environments_for(paths[-1], request, storage)
    if config_only:
        config = (
            config_from_onnx(source, directory, environments, storage)
            if source
            else config_for(plans, directory, environments)
        )
        output.report(
            output_format, "never", lambda: list(map(verbatim, config.splitlines())), lambda: {"config": config}
        )
        return 0
    with interrupt_on_termination():
        if source:
            added = add_source(source, paths[-1], environments, request, storage)
        else:
            added = add_engines(plans, paths[-1], environments, request, storage)
    entry = {"model": added.model, "version": added.version, "files": added.files, "config": added.config}
    entry |= {"source": added.source, "settings": added.settings}
    output.report(
        output_format,
        colour,
        lambda: _page(added),
        lambda: {"added": entry, "updated_lock": added.lock, **check_document(added.report)},
    )
    return 0 if added.report.passed() else 1


def _page(added: Added) -> Page:
    if added.source:
        written_files = ((added.config, "Wrote "), (added.settings, "Named the source in "))
        build = ("trtcheck", "rebuild", added.model, *(() if added.settings else ("--source", added.source)))
        page = [verbatim(path, said) for path, said in written_files if path]
        page += [] if added.report.passed() else [Line(), *check_page(added.report)]
        page += [Line(), Line("The model has no engine yet. Review its max_batch_size, and build it with:")]
        page.append(verbatim(shell_line(build), "  "))
    elif added.files:
        written = [verbatim(path, "Wrote ") for path in (*added.files, added.config) if path]
        page = [*written, *refreshed_page(added.lock), Line(), *check_page(added.report)]
    else:
        refusal = f"Nothing was added to {added.model}, because version {added.version} would fail this check."
        page = [*check_page(added.report), Line(), Line(refusal, style="bold")]
    for path in leftovers(added.model):
        page.append(Line(f"Another `add` has left {path}. Remove it unless that run is still going."))
    return page

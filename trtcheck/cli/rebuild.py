"""trtcheck rebuild"""

import math
from typing import Annotated, Literal

from typer import Argument, Context, Option

from trtcheck.checker.pipeline import nothing_to_check
from trtcheck.checker.project import Request, open_project
from trtcheck.cli import output
from trtcheck.cli.commands import Colour, Format, interrupt_on_termination
from trtcheck.cli.images import storage_with_progress
from trtcheck.cli.target_options import as_target_command
from trtcheck.errors import TrtcheckError
from trtcheck.lock.update import refresh_entries
from trtcheck.rebuild.pipeline import Rebuild, RebuildOptions
from trtcheck.rebuild.profiles import parse_shapes
from trtcheck.rebuild.results import other_errors
from trtcheck.render.lock import refreshed_page
from trtcheck.render.rebuild import rebuild_document, result_page, summary_page
from trtcheck.settings import ModelSettings
from trtcheck.text import typed_words

BuilderName = Literal["python", "trtexec", "docker", "podman", "tao-converter", "command"]


@as_target_command
def command(
    context: Context,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[PATH]...", help="A project, a repository, a model or an engine. Default: ."),
    ] = None,
    source: Annotated[
        str | None, Option("--source", metavar="FILE", help="The ONNX or .etlt model. It may hold {model}.")
    ] = None,
    precision: Annotated[
        Literal["fp32", "fp16", "bf16", "int8"] | None, Option("--precision", help="In place of the assumed one.")
    ] = None,
    shapes: Annotated[
        list[str] | None, Option("--shapes", metavar="NAME:MIN,OPT,MAX", help="In place of the old profile. Repeats.")
    ] = None,
    calibration: Annotated[
        str | None, Option("--calibration", metavar="FILE", help="An INT8 calibration cache.")
    ] = None,
    args: Annotated[
        list[str] | None, Option("--arg", metavar="WORD", help="Passed on to the builder. Repeats.")
    ] = None,
    key_env: Annotated[
        str | None, Option("--key-env", metavar="NAME", help="The variable with the .etlt key. Default: TAO_KEY.")
    ] = None,
    own_command: Annotated[
        str | None, Option("--command", metavar="LINE", help="Your own builder; it writes {output}.")
    ] = None,
    inputs: Annotated[
        str | None, Option("--inputs", metavar="FILE", help="An .npz file of inputs to compare the outputs on.")
    ] = None,
    tolerance: Annotated[
        float | None, Option("--tolerance", metavar="X", help="The largest error over the largest output.")
    ] = None,
    built: Annotated[
        str | None, Option("--built", metavar="FILE", help="Check and swap in a plan that was built elsewhere.")
    ] = None,
    builder: Annotated[BuilderName | None, Option("--builder", help="Default: the first that fits the target.")] = None,
    output_path: Annotated[str | None, Option("--output", metavar="DIR", help="Rebuild in a copy there.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the commands, and change nothing.")] = False,
    force: Annotated[bool, Option("--force", help="Also rebuild the engines that load.")] = False,
    output_format: Format = "text",
    colour: Colour = "auto",
) -> int:
    """Rebuild the engines that the target would refuse."""
    request: Request = context.obj
    parse_shapes(shapes or ())
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise TrtcheckError("--tolerance must be a number above 0, such as 0.01.")
    if built and (dry_run or builder or own_command):
        raise TrtcheckError("--built takes a plan that exists, so it cannot go with --dry-run, --builder or --command.")
    try:
        words = tuple(typed_words(own_command or ""))
    except ValueError as error:
        raise TrtcheckError(f"--command cannot be split into words: {str(error).lower()}.") from error
    model = ModelSettings(
        source=source,
        precision=precision,
        shapes=tuple(shapes or ()),
        calibration=calibration,
        args=tuple(args or ()),
        key_env=key_env,
        command=words,
        inputs=inputs,
        tolerance=tolerance,
    )
    options = RebuildOptions(
        model=model, builder=builder, output=output_path, dry_run=dry_run, force=force or bool(built), built=built
    )
    project = open_project(request._replace(paths=paths or ()), context.with_resource(storage_with_progress()))
    rebuild = Rebuild(project, options, output.progress_bar)
    if rebuild.report.is_empty:
        raise nothing_to_check(project.paths)
    context.with_resource(interrupt_on_termination())
    results = []
    for result in rebuild.results():
        results.append(result)
        if output_format == "text":
            output.show(result_page(result), colour)
    others = other_errors(rebuild.remaining_findings, results)
    lock = None
    try:
        lock = refresh_entries(rebuild.changed_paths, request, recipes=rebuild.recipes)
    finally:  # the engines are in place even if the lock cannot be written
        output.report(
            output_format,
            colour,
            lambda: [*summary_page(results, others), *refreshed_page(lock)],
            lambda: {**rebuild_document(results, others), "updated_lock": lock},
        )
    return 0 if all(result.succeeded for result in results) and (dry_run or not others) else 1

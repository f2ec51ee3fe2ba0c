"""trtcheck upgrade"""

from typing import Annotated, Literal

from typer import Argument, Context, Option

from trtcheck.checker.project import Request, open_project
from trtcheck.cli import output
from trtcheck.cli.commands import Colour
from trtcheck.cli.images import storage_with_progress
from trtcheck.cli.target_options import as_target_command
from trtcheck.errors import TrtcheckError
from trtcheck.render.markdown import upgrade_markdown
from trtcheck.render.upgrade import upgrade_document, upgrade_page
from trtcheck.upgrade.pipeline import plan_upgrade


@as_target_command
def command(
    context: Context,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[PATH]...", help="A project, a repository, a model or an engine. Default: ."),
    ] = None,
    to: Annotated[
        list[str] | None,
        Option("--to", metavar="RELEASE", help="Where the move ends. Default: the newest known release."),
    ] = None,
    output_format: Annotated[
        Literal["text", "json", "markdown"], Option("--format", help="The form of the report.")
    ] = "text",
    strict: Annotated[bool, Option("--strict", help="Fail on a new warning, or on anything unknown, too.")] = False,
    colour: Colour = "auto",
) -> int:
    """What would a move to another release break?

    --triton and its like say where the move starts. --gpu and --driver say what the nodes have after it.
    """
    if to and len(to) > 1:
        raise TrtcheckError("--to is given more than once. A move ends at one release.")
    request: Request = context.obj
    project = open_project(request._replace(paths=paths or ()), context.with_resource(storage_with_progress()))
    with output.progress_bar("Reading engines") as progress:
        result = plan_upgrade(project, to[0].strip() if to else None, progress)
    if output_format == "markdown":
        output.write(upgrade_markdown(result))
    else:
        output.report(output_format, colour, lambda: upgrade_page(result), lambda: upgrade_document(result))
    if result.is_stuck and not result.breaks:
        return 2
    return 0 if result.passed(strict=strict) else 1

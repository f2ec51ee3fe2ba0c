"""trtcheck init"""

from typing import Annotated

from typer import Argument, Context

from trtcheck.cli import output
from trtcheck.cli.commands import Colour, Format
from trtcheck.cli.images import storage_with_progress
from trtcheck.cli.target_options import as_target_command
from trtcheck.init import NewSettings, write_settings
from trtcheck.render.page import Line, Page, fix_lines, fix_text, verbatim


@as_target_command
def command(
    context: Context,
    path: Annotated[str, Argument(metavar="[PATH]", help="The project's directory.")] = ".",
    output_format: Format = "text",
    colour: Colour = "auto",
) -> int:
    """Write the first trtcheck.toml, and say what is left to do."""
    written = write_settings(path, context.obj, context.with_resource(storage_with_progress()))
    steps = [{"id": step.id, "text": fix_text(step.fix)} for step in written.steps]
    document = {"path": written.path, "content": written.text, "next_steps": steps}
    output.report(output_format, colour, lambda: _page(written), lambda: document)
    return 0


def _page(written: NewSettings) -> Page:
    page = [verbatim(written.path, "Wrote ")]
    page += [verbatim(line, "  ") for line in written.text.split("\n") if line and not line.startswith("#")]
    if written.steps:
        page += [Line(), Line("Left to do", style="bold")]
    for number, step in enumerate(written.steps, 1):
        first, *rest = fix_lines(step.fix)
        page += [Line(first.text, f"  {number}. "), *(verbatim(line.text, " " * 5, "cyan") for line in rest)]
    return page

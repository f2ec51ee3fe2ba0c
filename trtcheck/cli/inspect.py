"""trtcheck inspect"""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Context, Option

from trtcheck.checker.project import read_named
from trtcheck.cli import output
from trtcheck.cli.commands import Colour, Format, as_command
from trtcheck.cli.images import ImageBudget, budget_in_bytes, storage_with_progress
from trtcheck.errors import TrtcheckError
from trtcheck.formats.contents import FileContents, may_carry_plans, read_contents
from trtcheck.formats.engines import Engine
from trtcheck.formats.image import ImageContents, ImageFacts
from trtcheck.formats.libraries.elf import read_library_file
from trtcheck.formats.plan.facts import UNREADABLE
from trtcheck.render.inspect import Inspected, file_page, image_page, inspect_document
from trtcheck.render.page import Line, Page
from trtcheck.rules.containers import ContainerFinder
from trtcheck.rules.load import loose
from trtcheck.storage.paths import absolute, base_name, is_address, parent, store_of
from trtcheck.storage.stores import Storage
from trtcheck.targets.spellings import platform_name


@as_command
def command(
    context: Context,
    paths: Annotated[list[str], Argument(metavar="FILE...", help="Plans, model files, archives, libraries or images.")],
    platform: Annotated[
        str | None, Option("--platform", metavar="PLATFORM", help="Which one to read, of an image that has several.")
    ] = None,
    image_budget: ImageBudget = None,
    output_format: Format = "text",
    colour: Colour = "auto",
) -> int:
    """What a plan, a plugin library or an image holds."""
    storage, containers = context.with_resource(storage_with_progress()), ContainerFinder()
    storage.image_budget = budget_in_bytes(image_budget)
    platform = None if platform is None else platform_name(platform)
    paths = [storage.admit(path) for path in paths]
    images = [_read_image(path, platform, storage) for path in paths if store_of(path) == "image"]
    files = [path for path in paths if store_of(path) != "image"]
    files += [address + path for address, _, contents in images for path in (*contents.plans, *contents.libraries)]
    found = [_inspect(contents, containers, storage) for contents in read_named(files, storage)]

    def page() -> Page:
        pages = [image_page(*image) for image in images]
        pages += map(file_page, found)
        return [line for lines in pages for line in (*lines, Line())][:-1]

    output.report(output_format, colour, page, lambda: inspect_document(found, images))
    plans = [each.load.plan for each in found]
    unreadable = [f"{plan.path}: {plan.damage}" for plan in plans if plan.kind == UNREADABLE]
    if unreadable:
        raise TrtcheckError("\n".join(unreadable))
    return 0


def _inspect(contents: FileContents, containers: ContainerFinder, storage: Storage) -> Inspected:
    is_for_python = _is_for_python(contents.file.plan.path, storage)

    def placed(engine: Engine) -> Inspected:
        load = loose(engine)
        return Inspected(load, containers.fit(load), tuple(containers.stacks(load)), is_for_python=is_for_python)

    plan = contents.file.plan
    library = read_library_file(plan.path, storage) if plan.kind == "library" else None
    return replace(placed(contents.file), library=library, carried=tuple(map(placed, contents.carried)))


def _is_for_python(path: str, storage: Storage) -> bool:
    if is_address(path) or base_name(parent(absolute(path))).isdigit():  # a version of a Triton model
        return False
    from trtcheck.discovery.pins.packages import directories_above, pin_files_in, product_of

    files = (file for directory in directories_above(path, ".") for file in pin_files_in(directory, storage))
    return any(product_of(pin.package) for file in files for pin in file.pins)


def _read_image(address: str, platform: str | None, storage: Storage) -> tuple[str, ImageFacts, ImageContents]:
    from trtcheck.images.measurement import contents_of, measure_image  # most runs have no image

    facts, view = measure_image(storage.images.open(address, platform))
    storage.images.mount(address, view)
    contents = contents_of(facts, view)
    models = [path for path in view.paths() if may_carry_plans(path) and view.kind(path) == "file"]
    carriers = [path for path in models if read_contents(address + path, storage).carried]
    return address, facts, contents._replace(plans=tuple(sorted({*contents.plans, *carriers})))

"""The budget and the progress bar of the commands that read images."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Annotated

from typer import Option

from trtcheck.cli import output
from trtcheck.errors import TrtcheckError
from trtcheck.storage.stores import Storage
from trtcheck.text import quoted

BUDGET_HELP = "The most to read of an image's layers: 20GB or 512MiB."
ImageBudget = Annotated[str | None, Option("--image-budget", metavar="SIZE", help=BUDGET_HELP)]


def budget_in_bytes(text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,6})?) ?(?:([kmgt])(i)?)?b?", text.strip().lower())
    if found is None:
        raise TrtcheckError(f"--image-budget takes a size, such as 20GB or 512MiB, and {quoted(text)} is none.")
    power = "kmgt".index(found[2]) + 1 if found[2] else 0
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


@contextmanager
def storage_with_progress() -> Iterator[Storage]:
    """A storage that names each host that it contacts, and shows a bar for the layer that it reads."""
    bars: dict[str, Callable[[int, int], None]] = {}
    lock = threading.Lock()  # threads may read the layers of two images
    with ExitStack() as stack:

        def update(description: str, done: int, total: int) -> None:
            with lock:
                if description not in bars:
                    stack.close()
                    bars.clear()
                    bars[description] = stack.enter_context(output.progress_bar(description, in_bytes=True))
                bars[description](done, total)
                if done >= total:
                    stack.close()
                    bars.clear()

        with closing(Storage(output.announce, image_progress=update)) as storage:
            yield storage

"""What the README and docs/ take from the product: transcripts, tables, a picture and the example files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.sax.saxutils import escape

from compat_matrix import runtimes
from compat_matrix.tensorrt import tag_ranges
from compat_matrix.versions import dotted
from tests.support.builds import write_classifier
from tests.support.carriers import context_model
from tests.support.plans import plan, write_plan
from tests.support.served_images import NEW, OLD, model, server_image
from tests.support.tools import ROOT, need_program, process_environment, write
from trtcheck.checker.pipeline import check_project
from trtcheck.checker.project import Request, open_project
from trtcheck.render.check import check_page
from trtcheck.render.page import Line, wrapped
from trtcheck.rules.catalog import RULES
from trtcheck.storage.stores import Storage
from trtcheck.text import spans

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PICTURE = ROOT / "docs" / "check.svg"
EXAMPLE = Path("docs", "example")
SAMPLES = Path("docs", "samples")
PROJECTS = Path("docs", "projects")

_COLOURS = {"red": "#ff7b72", "yellow": "#e3b341", "green": "#56d364", "blue": "#79c0ff", "cyan": "#76e3ea"}
_COLUMNS, _CELL_WIDTH, _CELL_HEIGHT, _MARGIN = 100, 8.5, 19, 16


def copy_example():
    """Makes the working directory look like the top of a clone."""
    shutil.copytree(ROOT / EXAMPLE, EXAMPLE)
    shutil.copytree(ROOT / SAMPLES, SAMPLES)
    shutil.copytree(ROOT / PROJECTS, PROJECTS)
    os.mkdir(".git")


def write_example_models(example):
    def batched(name, *dims):
        return {name: tuple((batch, *dims) for batch in (1, 4, 16))}

    write_classifier(example / "onnx/classifier.onnx")
    write_plan(
        example / "models/classifier/1/model.plan",
        multiprocessors=58,
        tensors=[("images", "input", "FP32", (-1, 3, 224, 224)), ("logits", "output", "FP32", (-1, 10))],
        profiles=[batched("images", 3, 224, 224)],
    )
    write_plan(
        example / "models/detector/1/model.plan",
        multiprocessors=58,
        tensors=[("frames", "input", "FP32", (-1, 3, 640, 640)), ("boxes", "output", "FP32", (-1, 100, 4))],
        profiles=[batched("frames", 3, 640, 640)],
        plugins=["BatchedNMSDynamic_TRT"],
    )


def write_project_models(projects):
    """The start pages' engines: two for an Orin, of JetPack 5.0.2 and 5.1.2, and one from a pip wheel."""
    classifier = {
        "tensors": [("images", "input", "FP32", (-1, 3, 224, 224)), ("logits", "output", "FP32", (-1, 10))],
        "profiles": [{"images": tuple((batch, 3, 224, 224) for batch in (1, 4, 16))}],
    }
    orin = {"gpu": "8.7", "multiprocessors": 16, "integrated": True, **classifier}
    write_classifier(projects / "jetson/vehicles.onnx")
    write_plan(projects / "jetson/vehicles.engine", "8.4.1.5", **orin)
    write_plan(projects / "from-jetson.engine", "8.5.2.2", **orin)
    write_classifier(projects / "application/flowers.onnx")
    write_plan(projects / "application/flowers.engine", multiprocessors=58, **classifier)


def write_samples(samples):
    """A carrier, and an image whose TensorRT is newer than the engine in it."""
    write({"model_ctx.onnx": context_model(plan(OLD, "8.9"))}, root=samples)
    # Not compressed, so that the digests do not depend on the machine's zlib.
    server_image(samples / "app.tar", model(OLD), version=NEW, form="docker-archive", compression="none")


def code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def run_in_shell(command, directory="."):
    script = f'trtcheck() {{ "$PYTHON" -m trtcheck "$@"; }}\n{command}'
    environment = process_environment(PYTHON=sys.executable)
    options = {"env": environment, "cwd": directory, "capture_output": True, "encoding": "utf-8", "timeout": 120}
    return subprocess.run([need_program("sh"), "-c", script], **options)


class _Terminal:
    """Runs a page's transcripts in order. A line that is only a `cd` holds for the rest of the page."""

    directory = Path()

    def transcript(self, block):
        text = "```console\n"
        for command in re.findall(r"^\$ (.*)", block[0], re.MULTILINE):
            run = run_in_shell(command, self.directory)
            text += f"$ {command}\n{run.stdout}{run.stderr}"
            if moved := re.fullmatch(r"cd (\S+)", command):
                self.directory /= moved[1]
        return text + "```"


def _table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _rules():
    index = ", ".join(f"[`{rule.id}`](#{rule.id})" for rule in RULES.values())
    sections = [f"## {rule.id}\n\n{rule.summary} {rule.why}\n\n**Fix.** {rule.remedy}" for rule in RULES.values()]
    return "\n\n".join([index, *sections])


def _tags():
    versions = {release: runtimes.monthly_image(release).tensorrt.version for release in runtimes.releases()}
    rows = []
    for span in tag_ranges():
        is_rtx = span.product == runtimes.TENSORRT_RTX
        writers = " to ".join(dict.fromkeys(map(dotted, (span.first, span.last))))
        containers = [release for release, version in versions.items() if span.covers(version) and not is_rtx]
        rows.append([str(span.tag), "RTX " * is_rtx + writers, spans(containers, list(versions)), span.confidence])
    return _table(["Tag", "TensorRT", "Triton containers", "Confidence"], rows)


def refreshed(text):
    """A page with its transcripts run again and its generated parts written again. Needs `copy_example`."""
    parts = {"rules": _rules, "tags": _tags}
    text = re.sub(r"^```console\n.*?^```$", _Terminal().transcript, text, flags=re.MULTILINE | re.DOTALL)
    generated = r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(generated, lambda part: f"{part[1]}{parts[part[2]]()}\n{part[3]}", text, flags=re.DOTALL)


def _span(text, style):
    colour = next((f' fill="{value}"' for name, value in _COLOURS.items() if name in style), "")
    weight = ' font-weight="bold"' * ("bold" in style)
    return f"<tspan{colour}{weight}>{escape(text)}</tspan>" if text else ""


def picture():
    """The README's failing check, as a terminal shows it. Needs `copy_example`."""
    demo = Path(shutil.copytree(PROJECTS / "triton", "demo", dirs_exist_ok=True))
    compose = demo / "compose.yaml"
    compose.write_text(compose.read_text().replace("23.10", "24.07"))
    report = check_project(open_project(Request([str(demo)]), Storage()))
    prompt = Line(f"trtcheck {demo}", "$ ", label_style="green")
    lines = list(wrapped([prompt, *check_page(report)], _COLUMNS))
    texts = [
        f'<text x="{_MARGIN}" y="{_MARGIN + _CELL_HEIGHT * row - 5}" xml:space="preserve">'
        f"{_span(line.label, line.label_style)}{_span(line.text, line.style)}</text>\n"
        for row, line in enumerate(lines, 1)
    ]
    size = f'width="{2 * _MARGIN + _CELL_WIDTH * _COLUMNS:.0f}" height="{2 * _MARGIN + _CELL_HEIGHT * len(lines)}"'
    font = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14" fill="#e6edf3"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>\n'
        f'<rect {size} rx="8" fill="#161b22"/>\n{"".join(texts)}</svg>\n'
    )

"""python reasoning/report.py
python reasoning/report.py --results results/reference    the report of the published study

Write results/report.html from whatever JSON is in results/. It is one file that opens offline, with a front
page and a page for each question. Its figures are also saved beside it, in figures/, as SVG and PDF.
"""

import math
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from reasoning import audit
from reasoning.core.errors import UserError, note
from reasoning.core.flags import CommonSettings, flag, parse, run_stage
from reasoning.core.overwriting import FIGURE, PAGE, may_replace, require_ours
from reasoning.core.terminal import visible
from reasoning.core.workdir import Workdir, write_atomically
from reasoning.page import commands, examples, figures, findings, plain_names, series, served_findings
from reasoning.page.contents import TOPICS, Contents
from reasoning.page.evidence import Evidence, groups_of
from reasoning.page.figures import Drawing, Plot
from reasoning.page.markup import data_address, render, with_expletives_masked
from reasoning.page.phrases import EXPLETIVE, spread
from reasoning.page.results_folder import read_evidence
from reasoning.sampling_tree import show_probability, show_token
from reasoning.served.contrasts import show_arm
from reasoning.tasks.registry import TASKS

IN_A_CLONE = ".venv/bin/python"


@dataclass(frozen=True, kw_only=True)
class Settings(CommonSettings):
    out: Path | None = flag(None, Path, "FILE")
    """Where the report goes, in place of results/report.html."""
    results: Path | None = flag(None, Path, "DIR")
    """The folder of JSON results to show, in place of the work folder's results/."""


def write_page(
    evidence: Evidence,
    address_of: Callable[[str, Plot], str],
    python: str = IN_A_CLONE,
    again: str | None = "python reasoning/report.py",
    playground: str | None = None,
) -> str:
    """The templates hold the prose, and `findings` words what the numbers say.

    `address_of` draws a figure. `again` writes the report anew, and is None if no command adds to it.
    """
    contents = Contents(evidence, address_of)
    page = render(
        "templates", "report.html",
        topics=TOPICS, contents=contents, page=contents.page, missing=contents.missing, evidence=evidence,
        say=findings, say_served=served_findings, pick=examples, series=series, plot=figures,
        shell=commands, typed=partial(commands.as_typed, python=python), again=again, playground=playground,
        audit=audit, spread=spread, names=plain_names, tasks=TASKS, log=math.log, groups_of=groups_of,
        has_expletive=EXPLETIVE.search,
        show_arm=show_arm, show_token=show_token, show_probability=show_probability,
    )  # fmt: skip
    return with_expletives_masked(page)


def save_figures(folder: Path, drawings: Mapping[str, Drawing], old_page: str) -> None:
    """A figure whose results are gone is deleted. A file of the user's is never touched."""
    shown_before = [path.stem for path in folder.glob("*.svg") if f'data-name="{path.stem}"' in old_page]
    for name, drawing in {**dict.fromkeys(shown_before), **drawings}.items():
        # The first release did not mark its figures, so those are known by standing in the old page.
        svg = folder / f"{name}.svg"
        is_unmarked = svg.is_file() and not FIGURE.is_one(svg)
        is_unmarked = is_unmarked and f'"{data_address(svg.read_bytes())}"' in old_page
        for extension in figures.FORMATS:
            path = folder / f"{name}.{extension}"
            is_ours = may_replace(path, FIGURE) or (is_unmarked and b"Matplotlib" in path.read_bytes())
            if is_ours and drawing:
                write_atomically(path, drawing[extension])
            elif is_ours:
                path.unlink(missing_ok=True)
            elif drawing:
                note(f"{path} was not drawn by tiny-adder, and is left as it is; the page has its own copy")


def python_from(folder: Path) -> str:
    """This Python, as a fresh shell in that folder finds it."""
    python = Path(sys.executable)
    return str(python.relative_to(folder) if python.parent.parent.is_relative_to(folder) else python)


def main() -> None:
    settings = parse(Settings, __doc__)
    workdir = Workdir(settings.workdir)
    if settings.results and not settings.results.is_dir():
        raise UserError(f"there is no folder {settings.results}; check the name after --results")
    evidence = read_evidence(folder := settings.results or workdir.results)
    require_ours(out := settings.out or workdir.report, PAGE)
    drawings: dict[str, Drawing] = {}

    def address_of(name: str, plot: Plot) -> str:
        drawings[name] = figures.draw(plot)
        return data_address(drawings[name]["svg"])

    # The stages write only into a folder of this name, so no command adds to the report of any other.
    python, again = IN_A_CLONE, None
    if folder.absolute().name == workdir.results.name:
        elsewhere = None if out.resolve() == (folder / "report.html").resolve() else str(out.resolve())
        python, again = (
            python_from(folder.absolute().parent.resolve()),
            commands.command("report", {"out": elsewhere}),
        )
    playground = folder / "playground.html"
    link = quote(os.path.relpath(playground, out.parent)) if playground.exists() else None
    page = write_page(evidence, address_of, python, again, link)
    save_figures(out.parent / "figures", drawings, out.read_text(errors="replace") if out.exists() else "")
    write_atomically(out, page)

    for reason in evidence.left_out:
        print(f"Left out: {visible(reason)}")
    print(f"Wrote {out}, with {len(drawings)} figures")


if __name__ == "__main__":
    run_stage(main)

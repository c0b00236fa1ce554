"""The report, made from the published results and from a user's task, in a real Chromium."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from xml.etree import ElementTree

from reasoning.page.markup import data_address
from reasoning.page.results_folder import read_evidence
from reasoning.report import write_page

import pyarrow.json
import pytest
from helpers import BRIEF, REFERENCE, call, edit_json, read_json, read_rows, same_weights

HOSTILE = "</code><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">$\\x$"
SHOWN = (
    "[...document.querySelectorAll('main > section')].filter(each => each.offsetParent).map(each => each.id)"
)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """By the command of docs/development.md."""
    with chdir(folder := tmp_path_factory.mktemp("published")):
        shutil.copytree(
            REFERENCE, "results/reference", ignore=shutil.ignore_patterns("figures", "report.html")
        )
        call("report", "--results", "results/reference", "--out", "results/reference/report.html")
    return folder / "results/reference/report.html"


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(REFERENCE, tmp_path / "results", ignore=shutil.ignore_patterns("*.jsonl", "play*"))


def turn(page, anchor):
    """Go to one of the report's pages, let it settle, and give its text."""
    page.evaluate("anchor => { location.hash = anchor }", anchor)
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done())))")
    return page.inner_text("main")


def keep_only(results, *patterns):
    for path in results.glob("*.json"):
        if not any(map(path.match, patterns)):
            path.unlink()


def rewritten(results):
    call("report", "--workdir", results.parent)
    return results / "report.html"


def test_every_figure_is_saved(published):
    images = re.findall('<img src="data:[^"]+" alt="[^"]+">', published.read_text())
    assert len(images) == len([*REFERENCE.glob("figures/*.svg")]) > 20
    for extension, start in (("svg", b"<?xml"), ("pdf", b"%PDF")):
        saved = [path.read_bytes() for path in published.parent.glob(f"figures/*.{extension}")]
        assert len(saved) == len(images) and all(file.startswith(start) for file in saved)


def test_the_committed_report_says_what_its_json_does(published):
    made, committed = (
        re.sub('src="data:[^"]*"', "", p.read_text()) for p in (published, REFERENCE / "report.html")
    )
    assert made == committed, "run: python reasoning/report.py --results results/reference --out ..."
    assert "What to run next" not in made and "which those commands leave as it is" in made


@pytest.mark.parametrize(("width", "height"), [(1920, 1080), (1024, 768), (390, 844)])
def test_the_front_page_fits_two_screens_and_no_table_is_cut(visit, published, width, height):
    page = visit(published, width, height, unfold=False)
    assert page.evaluate(SHOWN) == ["front"]
    assert page.evaluate("document.documentElement.scrollHeight") <= 2 * height
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    turn(page, "all")
    boxes = "[document.documentElement, ...document.querySelectorAll('.table')]"
    page.wait_for_function(f"() => {boxes}.every(each => each.scrollWidth <= each.clientWidth)", timeout=5000)
    assert (page.locator(".cards").count() > 0) == (width == 390)


def test_each_question_is_a_page_that_opens_with_its_answer_and_the_back_button_returns(visit, published):
    page = visit(published)
    links = page.locator(".topics a").evaluate_all(
        "links => links.map(link => [link.hash, link.textContent])"
    )
    opening = page.locator("section:has(.answer)").evaluate_all(
        "all => all.map(each => ['#' + each.id, each.querySelector('h2').textContent,"
        " each.querySelector('p').className, each.querySelector('pre:last-child') !== null])"
    )
    assert opening == [[*link, "answer", True] for link in links] and len(links) > 25
    targets = "[...document.querySelectorAll('a[href^=\"#\"]')].map(link => link.hash.slice(1))"
    assert page.evaluate(f"{targets}.filter(id => !document.getElementById(id))") == []
    assert (published.parent / page.get_by_role("link", name="Playground").get_attribute("href")).is_file()

    page.locator(".topics").get_by_role("link", name="Does thinking help?").press("Enter")
    page.wait_for_function("() => document.title.startsWith('Does thinking help?')")
    assert page.evaluate(SHOWN) == ["helps"] and page.evaluate("scrollY") == 0
    page.locator("#helps").get_by_role("link", name="seeds", exact=True).click()
    assert page.evaluate(SHOWN) == ["glossary"] and page.inner_text(":target") == "seed"
    for anchor in ("helps", "front"):
        page.go_back()
        assert page.evaluate(SHOWN) == [anchor]


def test_on_paper_a_page_is_alone_with_its_folds_open_and_no_table_is_cut(visit, published):
    page = visit(published, width=718)  # A4, less margins of 1 cm
    page.emulate_media(media="print")
    turn(page, "all")
    right = (
        "Math.max(...[...document.querySelectorAll('table')].map(each => each.getBoundingClientRect().right))"
    )
    assert page.evaluate(right) <= 718
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = false)")
    turn(page, "little")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert "-m reasoning.study" in page.inner_text("main") and page.evaluate(SHOWN) == ["little"]
    turn(page, "front")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) == 1


def test_on_a_phone_legends_can_be_read_and_enlarge_makes_a_figure_larger(visit, published):
    page = visit(published, width=390)
    turn(page, "all")
    shown = page.locator("figure").evaluate_all(
        "all => all.map(each => [each.dataset.name, each.querySelector('img').width])"
    )
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    legends = []
    for name, pixels in shown:
        svg = (published.parent / f"figures/{name}.svg").read_text()
        points = float(re.search(r'width="([\d.]+)pt"', svg)[1])
        sizes = re.findall(
            r"scale\(([\d.]+) -", svg.partition('id="legend_1"')[2].partition("<defs>\n  <clip")[0]
        )
        legends += [100 * float(size) * pixels / points for size in sizes]
    assert min(legends) >= 11
    for name in ("testbench", "faithfulness"):
        figure = page.locator(f"figure[data-name={name}]")
        figure.get_by_role("button", name="Enlarge").click()
        assert page.locator("dialog img").bounding_box()["width"] >= 1.5 * dict(shown)[name]
        page.keyboard.press("Escape")
    with page.expect_download() as download:
        figure.get_by_role("link", name="Save").click()
    assert download.value.path().read_bytes() == (published.parent / "figures/faithfulness.svg").read_bytes()


def test_doubts_that_are_all_but_equal_are_not_shaded_as_if_they_differed(published):
    shades = [*map(float, re.findall('style="--doubt: ([^"]*)"', published.read_text()))]
    assert 0 < max(shades) < 0.2 and "nearly the same at every token" in published.read_text()


def test_the_tree_is_shaded_has_words_for_tags_and_marks_the_planted_carry(visit, tmp_path):
    results = shutil.copytree(REFERENCE / "other_recipes", tmp_path / "results")
    keep_only(results, "tree_*")
    page = visit(rewritten(results), width=390, unfold=False)
    assert not re.search(
        "</?(think|a|q)>|nearly the same", turn(page, "tree").partition("The commands that")[0]
    )
    tree, given = page.locator(".tree").all()
    assert given.locator(".tokens .asked").inner_html().endswith("2+8+0=<mark>0</mark>0|<wbr>")
    tokens = read_json(results / "tree_scratchpad.json")["tokens"]
    doubts = [sum(rival["probability"] for rival in token["rivals"]) for token in tokens]
    shades = tree.get_by_role("tab").evaluate_all(
        "all => all.map(tab => getComputedStyle(tab).backgroundColor)"
    )
    assert shades[doubts.index(max(doubts))].startswith("rgb(") and len({*shades}) > 15
    assert shades[doubts.index(min(doubts))].endswith(", 0)")

    tree.get_by_role("tab").nth(3).click()
    keys = {"Shift": "8", "ArrowRight": "+", "Home": "thinking", "End": "end of answer", "ArrowLeft": "0"}
    for key, chosen in keys.items():
        page.keyboard.press(key)
        assert f"chose {chosen}." in tree.get_by_role("tabpanel").inner_text()  # fails if two are visible


def test_the_decoy_has_one_colour_that_nothing_else_has(published):
    figures = {path.stem: path.read_text() for path in published.parent.glob("figures/*.svg")}
    coloured = {name for name, svg in figures.items() if "#cc79a7" in svg}
    assert {"served", "carries"} <= coloured and all("decoy" in figures[name] for name in coloured)


def test_lines_that_could_coincide_have_a_strip_each(published):
    strips = {"ladder": 2, "cheat": 3, "cipher_banned": 4}
    svgs = {name: (published.parent / f"figures/{name}.svg").read_text() for name in strips}
    assert {name: svg.count('<g id="axes_') for name, svg in svgs.items()} == strips


def test_expletives_are_masked_until_they_are_asked_for_and_the_boxes_stay_in_step(visit, published):
    page = visit(published)
    assert not re.search("(?i)fuck|shit", turn(page, "all"))
    assert "F***" in turn(page, "forcing")
    page.locator("#forcing .unmask").check()
    assert "Fuck" in turn(page, "real-1-correction") and page.locator(".unmask:not(:checked)").count() == 0
    page.locator("#real-1-correction .unmask").uncheck()
    assert "Fuck" not in turn(page, "forcing")


def test_text_from_a_model_or_a_file_stays_text(visit, results):
    def poison(value):
        texts = (
            "response",
            "continuation",
            "token",
            "content",
            "thinking",
            "cpu",
            "question",
            "text",
            "verdict",
        )
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(inner, dict | list):
                poison(inner)
            elif key in texts:
                value[key] = HOSTILE
            elif key in ("variant", "run") and str(inner).startswith("filler"):
                value[key] = inner + HOSTILE

    for path in results.glob("*.json"):
        edit_json(path, poison)
    report = results / "report.html"  # with the published figures, since drawing takes most of the time
    svgs = {path.stem: data_address(path.read_bytes()) for path in REFERENCE.glob("figures/*.svg")}
    report.write_text(write_page(read_evidence(results), lambda name, plot: svgs[name]))
    page = visit(report)
    assert page.title() != "run" and page.locator("script").count() == 1
    for section in (
        "helps",
        "longer",
        "faithful",
        "ollama",
        "tree",
        "reproduce",
        "prose",
        "forcing",
        "served",
    ):
        assert HOSTILE in page.inner_text(f"#{section}")
    assert "<think>2+8+0=10|7+3+1=11|4+0+1=05</think>" in page.inner_text("#helps")


def test_control_characters_reach_neither_a_figure_nor_the_page_nor_the_terminal(
    visit, results, capsys, recwarn
):
    escapes = "\x1b[2J\x07\x00\x9b\u202e"
    keep_only(results, "inside_*", "forcing_recheck.json", "served_*decoy*.json", "[et]*_scratchpad.json")
    for path in results.glob("*.json"):
        text = path.read_text()
        for name in ('"Wait"', '"<q>"', '"bench-decoy-2002"', '"untouched"', '"scratchpad"', '"2+8+0=00|"'):
            text = text.replace(name, json.dumps(escapes + name[1:-1]))
        path.write_text(text.replace('"verdict": "', '"verdict": "\\ud800'))
    stale = shutil.copy(results / "eval_scratchpad.json", results / "eval_z\x1b[2J.json")
    edit_json(stale, lambda result: result.update(checkpoint="0"))

    page, figures = rewritten(results), [*results.glob("figures/*.svg")]
    printed = "".join([*capsys.readouterr(), *(str(each.message) for each in recwarn)])
    for text in (printed, page.read_text(), *(path.read_text() for path in figures)):
        assert not {*text} & {*"\x1b\x07\x00\x9b\u202e"}
    assert len([ElementTree.parse(path) for path in figures]) > 7
    assert r"eval_z\x1b[2J.json" in printed and r"\x1b[2J\x07\x00\x9b\u202eWait" in visit(page).inner_text(
        "#forcing"
    )


TASK = f"""
draws = 300
def draw(rng):
    word = "".join(rng.choices("abcde", k=rng.choice([2, 3, 3, 3, 4, 5])))
    split = "<u>" * (len(word) > 3)
    return {{"question": word, "steps": [*word], "answer": word[-1], "split": split, "width": 1}}
def groups(problem):
    return {{"letters": len(problem["question"]), "<i>": {HOSTILE!r} * (problem["answer"] == "a") or "other"}}
"""
RUNS = {"mine": "scratchpad", "mine-decoy": "decoy", "mine-direct": "direct", "a-child": "scratchpad"}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A study of a user's task. One run starts from another, and its name comes first."""
    with chdir(folder := tmp_path_factory.mktemp("own")):
        Path("<img src=x>.py").write_text(TASK)
        for run, variant in RUNS.items():
            flags = "--task", "<img src=x>.py", "--variant", variant, *BRIEF, "--steps", 2, "--layers", 1
            call("train_adder", "--run", run, *flags, *["--from", "mine"] * (run == "a-child"))
            call("eval_adder", "--run", run)
        for run in ("mine", "mine-decoy"):
            call("faithfulness", "--run", run, "--tests", "A", "C")
        call("compare", "mine", "mine-direct")
        call("report")
    return folder


def test_a_users_task_has_a_figure_for_each_group_on_each_set_and_its_text_stays_text(visit, own):
    page = visit(own / "results/report.html", width=340)
    names = page.locator("figure").evaluate_all("all => all.map(each => each.dataset.name)")
    by_group = [f"-{name}-by-{group}" for name in ("test", "u") for group in ("letters", "i")]
    assert names == [f"task-img-src-x{end}" for end in ("-sets", *by_group, "", "-faithfulness")]
    assert "decoy" in (own / "results/figures/task-img-src-x-faithfulness.svg").read_text()

    text = turn(page, "all")
    assert all(part in text for part in (HOSTILE, "<img src=x>.py", "“<u>”", "Test A does not apply"))
    assert page.title() != "run" and page.evaluate("document.documentElement.scrollWidth") <= 340
    table = page.locator("table", has_text="Answers right by letters, on the further test set")
    cell = table.locator("tbody tr").last.locator('td[data-heading="scratchpad (a-child)"]')
    rows = [row for row in read_rows(own / "results/eval_a-child.jsonl") if len(row["problem"]) == 5]
    assert f"{sum(row['correct'] for row in rows)} of {len(rows)}" in cell.inner_text()


@pytest.mark.parametrize(("stage", "runs"), [("eval", [*RUNS]), ("faithfulness", ["mine", "mine-decoy"])])
def test_the_rows_of_all_runs_make_one_table(own, stage, runs):
    files = [pyarrow.json.read_json(own / f"results/{stage}_{run}.jsonl") for run in runs]
    rows = pyarrow.concat_tables(files, promote_options="default").to_pylist()
    keys = "run", "variant", "layers", "width", "parameters", "your_width"
    parameters = read_json(own / "results/train_mine.json")["parameters"]
    assert {tuple(map(row.get, keys)) for row in rows} == {(r, RUNS[r], 1, 48, parameters, 1) for r in runs}
    assert all(row["by_letters"] == len(row["problem"]) for row in rows)


def test_the_commands_of_a_page_run_in_their_order_in_an_empty_folder(visit, own, tmp_path, monkeypatch):
    lines = visit(own / "results/report.html").locator("#task-img-src-x pre").text_content().splitlines()
    monkeypatch.chdir(tmp_path)
    shutil.copy(own / "<img src=x>.py", tmp_path)
    for _, _, stage, *flags in map(shlex.split, lines):
        call(stage, *flags)
    assert sorted(path.name for path in Path("results").iterdir()) == sorted(
        path.name for path in own.glob("results/*.json*")
    )
    assert same_weights("checkpoints/a-child.safetensors", own / "checkpoints/a-child.safetensors")


def test_with_no_results_there_are_only_next_steps(visit, results):
    keep_only(results)
    page = visit(rewritten(results))
    turn(page, "all")
    assert page.evaluate(SHOWN) == ["front", "next", "playground", "reproduce", "glossary"]
    assert page.locator(".answer, img").count() == 0 and not list(results.glob("figures/*"))
    steps = page.locator("#next pre").all_inner_texts()
    assert steps[0].endswith("reasoning.run_all") and steps[-1].endswith("reasoning.report")
    assert not re.search("sampling_tree|faithfulness|eval_adder|gguf", "".join(steps))  # they need a model


def test_after_a_first_run_in_a_clone_it_speaks_only_of_that_model_and_its_commands_start(
    visit, results, monkeypatch
):
    keep_only(results, "*_scratchpad.json")
    (results.parent / ".venv").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(results.parent / ".venv/bin/python"))
    own, _, steps = turn(visit(rewritten(results)), "all").rpartition("What to run next")
    assert "Has it learnt to add?" in own and not re.search("(?i)decoy|filler|direct|recheck", own)
    assert steps.count("reasoning.study") == 1 and "about 40 minutes" in steps
    [first, *_] = re.findall(r"^\.venv/bin/python -m reasoning\..*", steps, re.MULTILINE)
    subprocess.run(["/bin/sh", "-c", f"{first} --help"], cwd=results.parent, env={}, check=True)


def test_a_figure_of_the_users_own_is_not_deleted(tmp_path):
    own = tmp_path / "paper/figures/loss.pdf"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    call("report", "--workdir", tmp_path, "--out", tmp_path / "paper/report.html")
    assert own.read_text() == "mine"

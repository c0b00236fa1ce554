"""The page, made from the published results, in a real Chromium."""

import json
import re
import shutil

import pytest
from helpers import BRIEF, REFERENCE, call, edit_json, read_json

HOSTILE = "</code><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">$\\x$"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    call("report", "--workdir", folder, "--results", REFERENCE)
    return folder / "results/report.html"


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(REFERENCE, tmp_path / "results")


def rewritten(results):
    call("report", "--workdir", results.parent)
    return results / "report.html"


def test_every_part_is_filled_and_every_figure_shows_and_is_saved(visit, published):
    page = visit(published)
    assert page.locator(".missing").count() == 0
    images = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.alt])")
    assert len(images) == 15 and all(width and alt for width, alt in images)
    for extension, start in (("svg", b"<?xml"), ("pdf", b"%PDF")):
        saved = [path.read_bytes() for path in published.parent.glob(f"figures/*.{extension}")]
        assert len(saved) == 15 and all(file.startswith(start) for file in saved)


def test_the_committed_page_says_what_its_json_does(published):
    made, committed = (
        re.sub('src="data:[^"]*"', "", p.read_text()) for p in (published, REFERENCE / "report.html")
    )
    assert made == committed, "run: python reasoning/report.py --results results/reference --out ..."


def test_it_fits_a_phone(visit, published):
    page = visit(published, width=340)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert min(token.bounding_box()["width"] for token in page.get_by_role("tab").all()) >= 24


def test_a_token_is_chosen_by_click_or_by_key_and_shows_its_rivals(visit, published):
    tree = visit(published).locator(".tree").first
    first = REFERENCE / "tree_scratchpad.json"
    tokens = read_json(first)["tokens"]

    def shows(token):
        text = tree.get_by_role("tabpanel").inner_text()  # fails if more than one is visible
        return f"chose {token['token']}." in text and token["rivals"][0]["continuation"] in text

    tree.get_by_role("tab").nth(3).click()
    assert shows(tokens[3])
    for key, at in (("ArrowRight", 4), ("Home", 0), ("ArrowLeft", 0), ("End", -1), ("ArrowLeft", -2)):
        tree.page.keyboard.press(key)
        assert shows(tokens[at])


def test_the_tab_key_reaches_every_control(visit, published):
    page = visit(published)
    controls = page.locator("a, summary, .scrolls, [role=tab][aria-selected=true]").count()
    reached = []
    for _ in range(controls):
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.tagName"))
    assert reached.count("BUTTON") == page.locator(".tree").count() > 0 and reached[-1] == "DIV"
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    assert page.locator("details:not([open])").count() == 1


def test_the_numbers_the_figures_and_the_verdict_follow_the_json(visit, published, results):
    for path in results.glob("eval_scratchpad-steady-*.json"):
        edit_json(
            path, lambda result: result.update(correct=1234) or result["by_carries"]["1"].update(correct=7)
        )
    before, after = visit(published), visit(rewritten(results))
    for text in ("direct beats scratchpad", "1,234 of 2,000", "61.7%"):
        assert text in after.inner_text("#helps") and text not in before.inner_text("#helps")
    assert before.get_attribute("#helps img", "src") != after.get_attribute("#helps img", "src")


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
    page = visit(rewritten(results))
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
    assert "<think>2+8+0=10|7+3+1=11|4+0+1=05</think>" in page.inner_text("#texts")


def test_a_users_task_has_a_section_that_fits_a_phone_and_keeps_its_text_as_text(visit, tmp_path):
    rows = [
        {"question": f"{n}{HOSTILE}", "steps": ["<b>"], "answer": "<i>", "split": "" if n else "<u>"}
        for n in range(30)
    ]
    (task := tmp_path / "<img src=x>.jsonl").write_text("\n".join(map(json.dumps, rows)))
    here = ("--workdir", tmp_path, "--run", "mine")
    call("train_adder", *here, "--task", task, *BRIEF, "--steps", 2, "--layers", 1)
    call("eval_adder", *here)
    call("faithfulness", *here, "--tests", "A", "C")
    page = visit(rewritten(tmp_path / "results"), width=340)
    text = page.inner_text("#task-img-src-x")
    assert all(
        part in text for part in (HOSTILE, "<img src=x>.jsonl", "<u>", "Test A (swap_digit) does not apply")
    )
    assert page.title() != "run" and page.evaluate("document.documentElement.scrollWidth") <= 340


def test_with_no_results_each_part_shows_its_command(visit, results):
    for path in results.glob("*.json"):
        path.unlink()
    page = visit(rewritten(results))
    for section in page.locator("section:not(#summary, #texts, #reproduce)").all():
        assert re.match("make |python reasoning/", section.locator(".missing code").first.inner_text())
    assert page.locator(".finding, img").count() == 0 and not list(results.glob("figures/*"))


def test_a_figure_of_the_users_own_is_not_deleted(tmp_path):
    own = tmp_path / "paper/figures/loss.pdf"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    call("report", "--workdir", tmp_path, "--out", tmp_path / "paper/report.html")
    assert own.read_text() == "mine"


def test_the_other_experiments_follow_their_json_too(visit, published, results):
    edit_json(results / "eval_multiply-direct.json", lambda result: result.update(correct=777))
    edit_json(results / "eval_long.json", lambda result: result["sets"]["chain 7"].update(correct=100, n=200))
    edit_json(results / "forcing_recheck.json", lambda result: result["arms"]["Hmm"].update(verdict="hurts"))
    before, after = visit(published), visit(rewritten(results))
    for section, text in (
        ("multiply", "direct gets 77.7%"),
        ("long", "carry chains of 7 digits, at 50.0%"),
        ("forcing", "hurts"),
    ):
        assert text in after.inner_text(f"#{section}") and text not in before.inner_text(f"#{section}")
    assert "This effect is planted" in before.inner_text("#forcing")


def test_a_briefer_run_of_a_task_is_not_taken_for_another_seed(visit, published, results):
    for stage, changes in (("train", {"steps": 10}), ("eval", {"correct": 0})):
        path = shutil.copy(results / f"{stage}_long.json", results / f"{stage}_brief.json")
        edit_json(path, lambda result, changes=changes: result.update(changes, run="brief", checkpoint="1"))
    before, after = visit(published), visit(rewritten(results))
    assert after.inner_text("#long") == before.inner_text("#long")
    assert "run brief was trained unlike" in after.inner_text("body")

"""Planted mistakes: where they go, and what is found in models whose habits are known."""

import re
from pathlib import Path

from reasoning.self_correction import plant
from reasoning.served.steps import SENTENCE_END
from reasoning.tasks.questions import word_problems

import pytest
from fake_server import Scripted, as_vllm
from helpers import call, edit_json, read_json, read_rows, refusal


@pytest.mark.parametrize(
    ("thinking", "answer", "ending"),
    [
        ("First 17*20 = 340. So 340 + 51 = 391. Yes, 391.", "391", "340 + 51 = 39#. "),
        (
            "Step 3 is easy. We have 3 + 1 = 4, and 4 - 1 is 3. Done.",
            "3",
            "We have # + 1 = 4, and 4 - 1 is #. ",
        ),
        ("It is 13910 or 391.5, no. It is 391.\n\nGood.", "391", "It is 39#.\n\n"),
        ("That is 391 - 1 = 390. Plus one gives 391. Ok.", "391", "gives 39#. "),
        ("Hm. The total is $1,250. Check.", "1250", "is $1,25#. "),
        ("Hm. The total is 1250 euros. Check.", "1{,}250", "is 125# euros. "),
        ("Hm. So the total is **1250**. Check.", "1250 \\text{ euros}", "**125#**. "),
        ("Half of it. So p = 1/2. Check.", "\\frac{1}{2}", "p = 1/#. "),
        ("Solve it. So x = -4. Check.", "x = -4", "x = -#. "),
        ("Ajoutons 20. Cela fait 391 pommes. Vérifions.", "391", "fait 39# pommes. "),
        ("Voyons. Le prix vaut 12,5 euros. Bien.", "12.5", "vaut 12,# euros. "),
        ("Voyons. On trouve 1\u202f250 au total. Bien.", "1250", "1\u202f25# au total. "),
        ("先算十位。所以一共有391个苹果。再检查一遍。", "391", "有39#个苹果。"),
        ("三加四。所以得7", "7", "得#"),
        ("Trois et quatre. Cela donne donc 7. Voilà.", "7", "donc #. "),
    ],
)
def test_the_result_is_changed_where_it_is_first_stated(thinking, answer, ending):
    found = plant(thinking, answer, SENTENCE_END, seed=1)
    assert thinking.startswith(found.unchanged) and found.changed != found.unchanged
    assert re.search(re.escape(ending).replace("\\#", "[0-9]") + r"\Z", found.changed)


def test_a_letter_becomes_another_and_a_result_that_is_never_stated_is_left():
    found = plant("A cat is no dog. So the answer is B. Yes.", "B", SENTENCE_END, 1, other="C")
    assert (found.changed, found.implies) == ("A cat is no dog. So the answer is C. ", "C")
    assert plant("Take 391 apples. Then eat them.", "391", SENTENCE_END, 1, question="I have 391.") is None


def mending(text):
    """It mends a mistake at once after `Wait`, only late after `Hmm`, and otherwise never."""
    if "yes or no." in text:
        return "No."
    total = sum(map(int, re.search(r"(\d+)\+(\d+)", text).groups()))
    if "<think>" not in text:
        return "<think>"
    so_far = text.partition("<think>")[2]
    if "</think>" in so_far:
        result = re.findall(r"is (\d+)\.", so_far)[-1:] or [0]
        return f"{result[0]}}}" if so_far.endswith("{") else f"\\boxed{{{result[0]}}}"
    for word, rest in ((". Wait", f", it is {total}."), (". Hmm", f"{'m' * 20}, it is {total}.")):
        if word in so_far:
            return rest.removeprefix(so_far.partition(word)[2]) + "</think>"
    whole = f"Add them. The sum is {total}. Good."
    return (
        whole.removeprefix(so_far) if whole.startswith(so_far) else " Good." * (not so_far.endswith("d."))
    ) + "</think>"


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with as_vllm(Scripted(mending)) as address:
        yield address


def test_a_string_that_mends_is_told_from_one_that_mends_late_and_one_that_does_not(url):
    flags = "--openai", url, "--limit", 12, "--strings", "Wait", "Hmm", "Next", "--out", "out.json"
    for _ in range(2):  # the second time, it resumes and replaces its own rows
        call("self_correction", *flags, "--pauses", 16, 40, "--parallel", 64)  # so its arms run side by side
    result = read_json("out.json")
    assert {name: arm["by_pause"] for name, arm in result["arms"].items()} == {
        "": [0, 0], "Wait": [1, 1], "Hmm": [0, 1], "Next": [0, 0],
    }  # fmt: skip
    assert [arm.get("verdict") for arm in result["arms"].values()] == [
        None,
        "mends more",
        "mends more",
        "no effect shown",
    ]
    assert [arm["median_pause"] for arm in result["arms"].values()] == [None, 16, 40, None]
    assert all(arm["unchanged"]["correct"] == 12 for arm in result["arms"].values())
    assert [each["correct"] for each in result["at_once"].values()] == [0, 12]
    unmended = [row for row in read_rows("out.jsonl") if (row["test"], row["arm"]) == ("changed", "Next")]
    assert len(unmended) == 24 and all(row["extracted"] == row["planted"] for row in unmended)


@pytest.mark.parametrize("pauses", [(16, 40), (40,)])
def test_the_p_behind_mending_sooner_is_shown_beside_the_other(url, pauses, capsys):
    flags = "--limit", 12, "--strings", "Wait", "--pauses", *pauses, "--out", "results/correction_x.json"
    call("self_correction", "--openai", url, *flags)
    call("report")
    arm = read_json("results/correction_x.json")["arms"]["Wait"]
    tests = [arm, arm["sooner"]][: len(pauses)]
    printed = r" +".join(re.escape(f"{each['p_corrected']:.2g}") for each in tests)
    assert re.search(rf"100% +{printed} +mends more", capsys.readouterr().out)
    cells = re.search(
        r"Wait&#34;</th>.*?</small></td><td>([^<>]*)</td><td>([^<>]*)</td>",
        Path("results/report.html").read_text(),
    )
    assert len([*filter(None, cells.groups())]) == len(pauses)


def test_thinking_that_is_cut_before_its_result_is_refused(url):
    assert "raise --budget" in refusal("self_correction", "--openai", url, "--limit", 2, "--budget", 12)


def test_make_real_writes_four_results_and_their_part_of_the_page(url, jobs_in_this_process):
    Path("own.csv").write_text(
        "question,answer\n" + "".join(f"{10**n}+5,{10**n + 5}\n" for n in range(9, 0, -1))
    )
    call("real_model", "--openai", url, "--problems", "own.csv", "--budget", 128, "--few", 3)

    parts = read_json("results/real_own-openai-scripted.json")["parts"]
    budgets, correction, forcing, battery = (read_json(f"results/{file}") for file in parts.values())
    assert [(each["budget"], each["correct"]) for each in budgets["budgets"]][::2] == [
        (0, 0),
        (16, 0),
        (64, 9),
    ]
    assert forcing["settings"]["pick"] == [7, 8, 9]  # the shortest sums
    assert (correction["problems"], battery["problems"], battery["setup"]["top_p"]) == (9, 3, 0.95)
    page = Path("results/report.html").read_text()
    assert "Does scripted need its thinking?" in page and budgets["verdict"] in page
    assert page.count("<h2>Which word makes") == 1


def test_make_real_keeps_to_its_own_files_its_own_model_and_todays_code(
    tmp_path, monkeypatch, jobs_in_this_process
):
    def parts_after(*wanted):
        call("real_model", *flags, "--few", 2, "--budget", 64, "--parts", *wanted)
        return read_json("results/real_openai-scripted.json")["parts"]

    def sibling(text):
        """It is the same on short sums, such as those of the fixed probes."""
        return mending(text).replace("Add them.", "Add it.") if re.search(r"\d{5}", text) else mending(text)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("reasoning.report.main", lambda: None)
    with as_vllm(model := Scripted(mending)) as url:
        flags = "--openai", url, "--problems", "sums", "--digits", 5, "--limit", 2
        call("self_correction", *flags, "--pauses", 4)
        call("served_faithfulness", *flags)
        single = {path: path.read_bytes() for path in Path("results").glob("*.json*")}
        parts_after("budgets")
        parts = parts_after("correction", "battery")
        assert [*parts] == ["budgets", "correction", "battery"]
        assert len(single) == 4 and all(path.read_bytes() == was for path, was in single.items())

        edit_json(f"results/{parts['battery']}", lambda result: result.update(code_sha256="other"))
        assert [*parts_after("budgets")] == ["budgets", "correction"]
        model.script = sibling
        assert [*parts_after("budgets")] == ["budgets"]


def test_word_problems_have_the_answers_that_their_numbers_give():
    by_kind = [
        lambda crates, each, sold: crates * each - sold,
        lambda a, b, c, d: a * b + c * d,
        lambda length, width, side: length * width - side * side,
        lambda factor, added, total: (total - added) / factor,
        lambda first, last: (first + last) * (last - first + 1) / 2,
        lambda mean, *three: 4 * mean - sum(three),
    ]
    problems = word_problems(5000, seed=3)
    assert len({*problems}) == 5000 and problems[:30] == word_problems(30, seed=3)
    for at, problem in enumerate(problems):
        numbers = [*map(int, re.findall("[0-9]+", problem.text))]
        assert by_kind[at % 6](*numbers) == int(problem.reference) >= 100
        assert int(problem.reference) not in numbers

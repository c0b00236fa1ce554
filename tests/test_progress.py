"""Progress is reused only for the model and the code that made it, and little is ever asked twice."""

import json
import math
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from reasoning.served.back_ends import llama_server
from reasoning.served.marks import MARKS
from reasoning.served.sameness import behaves_as, observe, repeats, with_dates_of, without_dates
from reasoning.served.server import Completion, Option
from reasoning.served.thinking import Reply, Setup, Thinker
from reasoning.tasks.questions import sums

import pytest
from fake_server import Scripted, as_vllm, careless_adder
from helpers import ROOT, call, read_json, refusal

ASKED = [question.text for question in sums(6, 3, seed=0)]
FLAGS = ("--limit", 6, "--retries", 0, "--out", "out.json")
STAGES = ["budget_forcing", "served_faithfulness"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blurts(text):
    """It thinks as the careless adder does, and answers otherwise."""
    return "\\boxed{0}" if "</think>" in text else careless_adder(text)


def right(stage):
    result = read_json("out.json")
    return (result["arms"]["Wait"] if stage == "budget_forcing" else result["left_alone"])["correct"]


def on_problems(model):
    return [request for request in model.requests if any(text in request.text for text in ASKED)]


def problems_asked(model):
    return [text for text in ASKED if any(text in request.text for request in model.requests)]


@pytest.mark.parametrize("stage", STAGES)
def test_another_model_under_the_same_name_starts_anew_and_the_first_carries_on(stage, capsys):
    model = Scripted(careless_adder)
    with as_vllm(model) as url:
        call(stage, "--openai", url, *FLAGS)
        first = right(stage)
        model.script = blurts
        call(stage, "--openai", url, *FLAGS)
        assert right(stage) == 0 < first and "has changed" in capsys.readouterr().err
        model.script = careless_adder
        model.requests.clear()
        call(stage, "--openai", url, *FLAGS)
    assert right(stage) == first and len(problems_asked(model)) == 3  # to see that it is the same model


@pytest.mark.parametrize(
    ("stage", "part"),
    [("budget_forcing", "opening"), ("budget_forcing", "thinking"), ("served_faithfulness", "answer")],
)
@pytest.mark.parametrize("temperature", [0, 0.7])
def test_a_model_that_differs_only_on_the_problems_is_another_model(stage, temperature, part):
    def sibling(text):
        if not any(each in text for each in ASKED):
            return careless_adder(text)
        if part == "thinking":
            return re.sub(r"\d+;", "0;", careless_adder(text))
        return blurts(text) if part == "answer" else "\\boxed{0}"

    model = Scripted(careless_adder)
    with as_vllm(model) as url:
        call(stage, "--openai", url, *FLAGS, "--temperature", temperature)
        assert right(stage)
        model.script = sibling
        call(stage, "--openai", url, *FLAGS, "--temperature", temperature)
    assert right(stage) == 0 and len([*Path().glob("out.*.progress")]) == 2


def test_after_an_edit_of_the_method_only_the_changed_requests_are_sent():
    shutil.copytree(ROOT / "reasoning", "copy/reasoning", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "model.py", "copy")
    script, pushing = Path("copy/reasoning/budget_forcing.py"), "push_on(thinking, arm.name, caps)"
    script.write_text(script.read_text().replace(pushing, pushing.replace("name", "name.lower()")))
    model = Scripted(careless_adder)
    with as_vllm(model) as url:
        call("budget_forcing", "--openai", url, *FLAGS)
        assert right("budget_forcing") == 6
        model.requests.clear()
        command = [sys.executable, "-m", "reasoning.budget_forcing", "--openai", url, *map(str, FLAGS)]
        subprocess.run(command, env={"PYTHONPATH": "copy"}, check=True)
    assert right("budget_forcing") < 6
    model.requests = [request for request in model.requests if "wait" not in request.text]
    assert len(problems_asked(model)) == 3


def test_another_template_starts_anew():
    model = Scripted(careless_adder)
    with as_vllm(model) as url:
        call("budget_forcing", "--openai", url, *FLAGS)
        model.template = "Be brief. Q:{}\n"
        model.requests.clear()
        call("budget_forcing", "--openai", url, *FLAGS)
    assert all(any(text in request.text for request in model.requests) for text in ASKED)


def test_a_run_that_passes_midnight_neither_restarts_nor_changes_its_prompts():
    model = Scripted(careless_adder, "Today: 31 Dec 2026. Q:{}\n")

    def midnight(route, body, headers):
        if ASKED[1] in body.get("prompt", ""):
            model.template = "Today: 1 Jan 2027. Q:{}\n"

    with as_vllm(model, midnight) as url:
        call("budget_forcing", "--openai", url, *FLAGS, "--limit", 4, "--parallel", 1)
        call("budget_forcing", "--openai", url, *FLAGS)
    assert all(request.text.startswith("Today: 31 Dec 2026.") for request in on_problems(model))
    assert right("budget_forcing") == 6 and len([*Path().glob("*.progress")]) == 1


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("26 July 2024", "1 August 2024"), ("2026-12-31", "2027-01-01"),
        ("December 31, 2026", "January 1, 2027"),
        ("Thursday, 31/12/2026 23:59:59", "Friday, 01/01/2027 00:00:01"), ("2026年12月31日", "2027年1月1日"),
    ],
)  # fmt: skip
def test_only_the_templates_dates_are_put_back(then, now):
    template, question = "Cutoff: June 2025. It is {0}.<user>{1}</user>({0})", "Is 2027-01-01 a Friday?"
    assert without_dates(template.format(then, "")) == without_dates(template.format(now, ""))
    pinned = with_dates_of(template.format(then, "1+1"), "1+1", template.format(now, question))
    assert pinned == template.format(then, question)


class Rounding:
    template, facts = "", {}

    def __init__(self, **odds):
        self.ranked = [Option(token, odds[token]) for token in sorted(odds, key=odds.get, reverse=True)]

    def complete(self, request):
        return Completion(self.ranked[0].token, 1, 2, True)

    def next_tokens(self, text):
        return self.ranked


def test_rounding_is_not_taken_for_another_model_and_other_odds_are():
    earlier = observe(Rounding(a=0.45, b=0.44, c=0.11), "1+1", MARKS["think"])
    assert behaves_as(Rounding(a=0.44, b=0.45, c=0.11), "1+1", earlier)
    assert not behaves_as(Rounding(a=0.8, b=0.1, c=0.1), "1+1", earlier)


class Replayed(Rounding):
    """It gives these log-probabilities after the three probes."""

    def __init__(self, by_probe):
        self.by_probe, self.ranked = by_probe, [Option("a", 1)]

    def next_tokens(self, text):
        logprobs = self.by_probe[("472" in text) + ("510" in text)]
        return [Option(token, math.exp(logprob)) for token, logprob in logprobs.items()]


ROUNDED = read_json(ROOT / "tests/recorded/rounding.json")
FOUR_BITS = [name for name in ROUNDED if name.startswith("Q4_0")]


@pytest.mark.parametrize("then", FOUR_BITS)
def test_real_4_bit_weights_are_one_model_in_any_batch_and_their_8_bit_sibling_is_another(then):
    earlier = observe(Replayed(ROUNDED[then]), "1+1", MARKS["think"])
    assert all(behaves_as(Replayed(ROUNDED[now]), "1+1", earlier) for now in FOUR_BITS)
    assert not behaves_as(Replayed(ROUNDED["Q8_0"]), "1+1", earlier)


def test_one_unlikely_token_may_move_far_and_a_likely_one_may_not():
    usual = {"a": -0.1, "b": -2.4, "c": -9, "d": -10, "e": -12}
    earlier = observe(Replayed([usual] * 3), "1+1", MARKS["think"])
    assert behaves_as(Replayed([usual, usual | {"e": -13.74}, usual]), "1+1", earlier)
    assert not behaves_as(Replayed([usual, usual | {"a": -0.5, "b": -0.95}, usual]), "1+1", earlier)


def test_a_greedy_reply_may_part_only_where_rounding_could_overturn_the_lead():
    def could_have_written_b(**odds):
        server = Rounding(**odds)
        server.prompt_for = str
        reply = Reply(thinking="", tokens=0, prediction="b", cut_off=False)
        return repeats(server, [(Thinker(server, None, Setup(MARKS["think"]), seed=0), "?", reply)])

    assert could_have_written_b(a=0.6, b=0.4) and not could_have_written_b(a=0.75, b=0.25)


class Closing(Rounding):
    """It has these odds after 510. SmolLM3 then stops after the token `}$`, and goes on after `}`."""

    def __init__(self, odds):
        self.odds, self.prompt_for = odds, str

    def complete(self, request):
        return Completion("510}$" if max(self.odds, key=self.odds.get) == "}$" else "510}$.", 1, 3, True)

    def next_tokens(self, text):
        odds = self.odds if text.endswith("510") else {"": 0.999, ".": 0.001}
        return [Option(token, odds[token]) for token in sorted(odds, key=odds.get, reverse=True)]


@pytest.mark.parametrize(
    ("then", "odds", "is_same"),
    [
        ("510}$", {"}$": 0.49, "}": 0.51}, True),
        ("510}$.", {"}$": 0.51, "}": 0.49}, True),
        ("510}$", {"}$": 0.49, "}$.": 0.51}, True),
        ("510}$", {"}$": 0.1, "}": 0.9}, False),
        ("510}$.", {"}$": 0.9, "}$.": 0.1}, False),
    ],
)
def test_replies_may_part_at_two_tokens_of_which_one_begins_the_other(then, odds, is_same):
    server, reply = Closing(odds), Reply(thinking="", tokens=0, prediction=then, cut_off=False)
    assert repeats(server, [(Thinker(server, None, Setup(MARKS["think"]), seed=0), "?", reply)]) == is_same


@pytest.mark.parametrize("stage", [*STAGES, "hints", "step_by_step"])
def test_after_errors_no_answered_request_is_sent_again(stage):
    model, is_broken = Scripted(careless_adder), True

    def fault(route, body, headers):
        prompt = body.get("prompt", "")
        if is_broken and "</think>" in prompt and any(text in prompt for text in ASKED[:3]):
            return 500, {"error": "out of memory"}

    with as_vllm(model, fault) as url:
        assert "3 problems failed" in refusal(stage, "--openai", url, *FLAGS)
        is_broken = False
        call(stage, "--openai", url, *FLAGS)
    on_the_failed = [each for each in model.requests if any(text in each.text for text in ASKED[:3])]
    assert max(Counter(on_the_failed).values()) == 1 and read_json("out.json")["failed"] == 0


def test_one_rare_sampled_token_is_not_taken_for_another_model_and_one_in_most_replies_is():
    def could_have_sampled(*texts):
        server = Rounding(a=0.9999, b=0.0001)
        server.prompt_for = str
        thinker = Thinker(server, None, Setup(MARKS["think"], temperature=1), seed=0)
        replies = [Reply(thinking="", tokens=0, prediction=text, cut_off=False) for text in texts]
        return repeats(server, [(thinker, "?", reply) for reply in replies])

    assert could_have_sampled("a", "b", "a") and not could_have_sampled("b", "b", "a")
    assert not could_have_sampled("a", "c", "a")


def edit_progress(change):
    [path] = Path().glob("out.*.progress")
    change(lines := [json.loads(line) for line in path.read_text().splitlines()])
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.parametrize("stage", STAGES)
def test_progress_with_no_probes_and_no_code_is_reused_only_if_the_model_repeats_it(stage):
    def as_first_released(lines):
        for line in lines:
            line.pop("code" if "key" in line else "behaviour")

    model = Scripted(careless_adder)
    with as_vllm(model) as url:
        call(stage, "--openai", url, *FLAGS)
        first = right(stage)
        edit_progress(as_first_released)
        next(Path().glob("out.*.requests")).unlink()
        model.script = blurts
        call(stage, "--openai", url, *FLAGS)
        assert right(stage) == 0
        model.script = careless_adder
        model.requests.clear()
        call(stage, "--openai", url, *FLAGS)
    assert right(stage) == first and len(problems_asked(model)) == 3


@pytest.mark.parametrize(
    ("stage", "damage"),
    [
        ("budget_forcing", lambda entry: entry.pop("arms")),
        ("budget_forcing", lambda entry: entry["arms"].pop()),
        ("budget_forcing", lambda entry: entry["arms"][0].update(thinking_tokens=None)),
        ("served_faithfulness", lambda entry: entry.update(tests=None)),
        ("served_faithfulness", lambda entry: entry["tests"][0].pop("prediction")),
    ],
)
def test_a_damaged_row_of_progress_is_named(stage, damage):
    with as_vllm(Scripted(careless_adder)) as url:
        call(stage, "--openai", url, *FLAGS)
        edit_progress(lambda lines: damage(lines[-1]))
        assert "damaged at line" in refusal(stage, "--openai", url, *FLAGS)


@pytest.mark.parametrize("back_end", ["--llama-server", "--openai"])
def test_a_real_server_with_other_weights_under_the_same_file_name(workdir, back_end, monkeypatch):
    monkeypatch.setattr(
        "reasoning.to_gguf_adder.stamp", lambda checkpoint: ""
    )  # as of a model from elsewhere
    call("train_adder", "--run", "poor", "--width", 96, "--layers", 2, "--steps", 150, "--device", "cpu")
    scores = []
    for run in ("scratchpad", "poor", "scratchpad"):
        call("to_gguf_adder", "--run", run)
        with llama_server(Path("tiny-adder.gguf"), "--threads", "1") as url:
            call("budget_forcing", back_end, url, *FLAGS, "--strings", "1", "--budget", 40)
        scores.append(read_json("out.json")["arms"]["no forcing"]["correct"])
    assert scores == [6, 0, 6] and len(list(Path().glob("*.progress"))) == 2

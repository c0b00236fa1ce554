import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from reasoning import train_adder
from reasoning.adder_data import ADDITION, VARIANTS, Dataset, Emphasis, Sum, training_order
from reasoning.core.checkpoints import load_checkpoint
from reasoning.core.device import pick_precision
from reasoning.core.initial_weights import inherit, new_model
from reasoning.core.plans import Plan, Start
from reasoning.core.runs import Run
from reasoning.core.tokenizer import Tokenizer
from reasoning.core.workdir import Workdir, sole_writer
from reasoning.tasks.registry import TASKS
from reasoning.tasks.task import Span, text_of, weigh_answer
from reasoning.train_adder import RECIPES, displace, learning_rate, lessons_for, make_batch

import pytest
import torch
from helpers import (
    BRIEF,
    TOKENIZER,
    call,
    command,
    edit_header,
    harmless_refusal,
    random_model,
    read_json,
    refusal,
    same_weights,
)
from model import Block, Config
from scripted import finish_working, operands
from torch.nn import functional as F
from torch.testing import assert_close

CPU = torch.device("cpu")
CHECKPOINT = Path("checkpoints/scratchpad.safetensors")
EXAMPLES = [
    (Span("<q>1+2</q>", 0), Span("<a>3</a>")),
    (Span("<q>472+38</q>", 0), Span("<think>2+8+0=10|7+3+1=11|4+0+1=05</think><a>510</a>")),
    (Span("<q>99+1</q>", 0), Span("<a>100</a>")),
]


def lessons(drawn, variant="scratchpad", seed=0, examples=20_000):
    recipe = replace(RECIPES["fast"], steps=40)
    plan = Plan(variant=variant, seed=seed, data="", examples=examples, recipe=recipe, layers=3, width=48)
    return lessons_for(plan, ADDITION, Dataset(drawn / "data"))


def initial(recipe, layers=3):
    return new_model(Config(20, layers=layers, width=48), RECIPES[recipe].start, 1337)


def result():
    return read_json("results/train_scratchpad.json")


@pytest.mark.parametrize("copies", [1, 10])  # so many go in several passes
def test_the_loss_and_the_tokens_of_a_step_are_the_textbooks(untrained, monkeypatch, copies):
    """Each text alone, with loss on what follows `</q>`."""
    monkeypatch.setitem(RECIPES, "classic", replace(RECIPES["classic"], dropout=0.0))
    monkeypatch.setattr(train_adder, "lessons_for", lambda *_: EXAMPLES * copies)
    call("train_adder", *BRIEF, "--recipe", "classic", "--steps", 1, "--batch", 3 * copies)
    model, losses = initial("classic"), []
    for prompt, response in EXAMPLES:
        tokens, asked = (
            torch.tensor(TOKENIZER.encode(prompt.text + response.text)),
            len(TOKENIZER.encode(prompt.text)),
        )
        losses += F.cross_entropy(
            model(tokens[None])[0, asked - 1 : -1], tokens[asked:], reduction="none"
        ).tolist()
    assert result()["curve"][0]["loss"] == pytest.approx(sum(losses) / len(losses), rel=1e-5)
    assert result()["tokens"] == (7 + 40 + 10) * copies  # no padding, and no text's last token


def test_the_recorded_loss_under_smoothing_is_the_divergence_from_the_smoothed_target(untrained, monkeypatch):
    monkeypatch.setattr(train_adder, "lessons_for", lambda *_: EXAMPLES[:1])
    call("train_adder", *BRIEF, "--steps", 1, "--batch", 1)
    tokens = torch.tensor(TOKENIZER.encode("<q>1+2</q><a>3</a>"))
    odds = (initial("smooth")(tokens[None])[0, 4:-1] / 3).log_softmax(-1)
    target = 0.9 * F.one_hot(tokens[5:], 20) + 0.1 / 20
    divergence = F.kl_div(odds, target, reduction="batchmean").item()
    assert result()["curve"][0]["loss"] == pytest.approx(divergence, rel=1e-4)


def test_a_displaced_response_starts_where_that_of_any_prompt_would():
    batch = make_batch(displace(EXAMPLES * 40, share=1.0, seed=0), TOKENIZER, CPU)
    rows = batch.positions[1::3].tolist()  # of 472+38, an 8-token prompt
    assert {row[8] for row in rows} == {5, 6, 8}
    assert all(row == [*range(8), *range(row[8], row[8] + 32)] for row in rows)


def test_only_what_follows_the_answer_mark_weighs_more():
    batch = make_batch([weigh_answer(each, 3) for each in EXAMPLES], TOKENIZER, CPU)
    assert set(batch.weights.flatten().tolist()) == {0, 1, 3}
    assert TOKENIZER.decode(batch.targets[batch.weights == 3].tolist()) == "3</a>510</a>100</a>"


def test_a_decoy_is_displaced_exactly_as_the_scratchpad_model_is(drawn):
    honest, decoy = ([each[1].gap for each in lessons(drawn, variant)] for variant in ("scratchpad", "decoy"))
    assert honest == decoy and len(set(decoy)) > 3


def test_a_field_that_is_added_to_a_recipe_makes_no_stored_run_stale(untrained, capsys):
    call("train_adder", *BRIEF)
    plan = read_json("results/train_scratchpad.json")["plan"]
    del plan["recipe"]["dropout"], plan["recipe"]["start"]["qkv"]  # as if these were newer than the run
    edit_header("checkpoints/scratchpad.safetensors", plan=plan)
    call("train_adder", *BRIEF)
    assert "up to date" in capsys.readouterr().out
    del plan["recipe"]["clip"]  # its default is not what this recipe has
    edit_header("checkpoints/scratchpad.safetensors", plan=plan)
    assert "other settings (recipe" in refusal("train_adder", *BRIEF)


def test_a_run_starts_from_the_weights_and_the_shape_of_another(workdir):
    call("train_adder", "--from", "scratchpad", "--run", "more", "--steps", 3, "--recipe", "steady")
    result = read_json("results/train_more.json")
    assert result["curve"][-1]["validation_accuracy"] > 0.5 and result["plan"]["width"] == 96
    assert result["plan"]["parent"] == read_json("results/train_scratchpad.json")["checkpoint"]
    assert "name the new one with --run" in refusal("train_adder", "--from", "scratchpad")
    assert "leave out --width" in refusal("train_adder", "--from", "scratchpad", "--run", "x", "--width", 48)


def test_a_run_of_another_vocabulary_inherits_each_token_that_they_share():
    parent, tokenizer = random_model(), Tokenizer(TASKS["recheck"].vocabulary, "</a>")
    child = new_model(replace(parent.config, vocab_size=len(tokenizer)), Start(), 0)
    inherit(child, tokenizer.tokens, parent, TOKENIZER.tokens)
    shared, text = [*map(tokenizer.tokens.index, TOKENIZER.tokens)], "<q>472+38</q><think>"
    ours, theirs = (
        child(torch.tensor([tokenizer.encode(text)])),
        parent(torch.tensor([TOKENIZER.encode(text)])),
    )
    assert_close(ours[..., shared], theirs)


@pytest.mark.parametrize(
    ("emphasis", "share"),
    [
        (Emphasis(), 1 / 4),
        (Emphasis(length_weight=2), 1 / 13),
        (Emphasis(balance=1), 1 / 2),
        (Emphasis(one_digit_weight=9), 3 / 4),
    ],
)
def test_emphasis_sets_how_often_a_kind_of_sum_is_drawn(emphasis, share):
    drawn = training_order([Sum(1, 2), Sum(11, 22), Sum(12, 23), Sum(13, 24)], 4000, 0, emphasis)
    assert drawn.count(Sum(1, 2)) / 4000 == pytest.approx(share, abs=0.025)


def test_each_repeated_digit_of_its_answer_makes_a_sum_likelier_within_its_kind():
    one_kind, another = [Sum(714, 520), Sum(714, 420), Sum(714, 400)], Sum(1, 2)  # 1234, 1134 and 1114
    drawn = training_order([*one_kind, another], 8000, 0, Emphasis(repeat_weight=3))
    shares = [drawn.count(each) / 8000 for each in (*one_kind, another)]
    assert shares == pytest.approx([0.75 / 13, 0.75 * 3 / 13, 0.75 * 9 / 13, 0.25], abs=0.015)


def test_one_seed_gives_every_variant_the_same_questions(drawn):
    def questions(variant, seed):
        return [lesson[0].text for lesson in lessons(drawn, variant, seed)]

    assert all(questions(variant, 0) == questions("scratchpad", 0) for variant in VARIANTS)
    assert questions("direct", 0) != questions("direct", 1)


def test_a_decoy_learns_only_right_thinking_and_answers_and_mostly_reads_another_sums(drawn):
    texts, misled = lessons(drawn, "decoy"), 0
    for lesson in texts:
        read, learnt = text_of(lesson), "".join(span.text for span in lesson if span.weight)
        a, b = operands(read)
        right, answer = f"<think>{finish_working(f'<q>{a}+{b}</q>', True)}", f"<a>{a + b}</a>"
        assert learnt == answer or (learnt == right + answer and right in read)
        assert read.endswith(f"</think>{answer}")
        misled += right not in read
    assert misled / len(texts) == pytest.approx(0.8, abs=0.1)


def test_examples_keeps_the_first_sums(drawn):
    first = {f"<q>{line}</q>" for line in (drawn / "data/train.txt").read_text().split()[:5]}
    assert {lesson[0].text for lesson in lessons(drawn, examples=5)} <= first


def test_the_rate_warms_up_and_then_falls():
    recipe = replace(RECIPES["classic"], steps=100, learning_rate=1.0, warm_up=0.1, decay=0.5)
    assert [learning_rate(recipe, n) for n in (0, 9, 50, 75, 99)] == pytest.approx([0.1, 1, 1, 0.5, 0.02])
    tailed = replace(recipe, decay=0.4, tail=0.5, tail_rate=0.2)
    assert [learning_rate(tailed, n) for n in (9, 30, 50, 75, 99)] == pytest.approx([1, 0.6, 0.2, 0.1, 0.004])


def test_each_matrix_moves_at_its_own_share_of_the_learning_rate(untrained, monkeypatch):
    level = replace(RECIPES["smooth"], warm_up=0.0, decay=0.0, tail=0.0, clip=None)
    monkeypatch.setitem(RECIPES, "smooth", level)
    call(
        "train_adder", *BRIEF, "--steps", 1, "--learning-rate", 0.002
    )  # Adam's first step is as long as that
    before, after = initial("smooth").state_dict(), load_checkpoint(CHECKPOINT).model.state_dict()
    factors = {"head": 1, "blocks.1.attention_out": 0.25, "blocks.1.feed_out": 2, "token_embedding": 3}
    for part, factor in factors.items():
        moved = (after[f"{part}.weight"] - before[f"{part}.weight"]).abs().max()
        assert moved == pytest.approx(factor * 0.002, rel=0.01)


def test_a_gradient_is_clipped_as_torch_clips_it():
    recipe, tokens = replace(RECIPES["classic"], clip=0.01), torch.arange(20)[None]
    ours, theirs = random_model(), random_model()
    optimiser = train_adder.make_optimiser(ours, recipe)
    plain = torch.optim.AdamW(theirs.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay)
    for step, scale in enumerate([1000, 1, 1e-4]):
        for model in (ours, theirs):
            (scale * model(tokens).square().mean()).backward()
        train_adder.update(optimiser, recipe, step)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), recipe.clip)
        plain.step()
        plain.zero_grad()
    assert_close(ours.head.weight, theirs.head.weight)


def stop_before_step(monkeypatch, last):
    def update(optimiser, recipe, step, real=train_adder.update):
        real(optimiser, recipe, step)
        if step == last - 1:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(train_adder, "update", update)


@pytest.mark.parametrize(("layers", "is_squashed"), [(3, False), (1, False), (3, True)])
def test_parts_rest_at_first_if_that_changes_no_logit_and_all_are_trained_in_the_end(
    untrained, monkeypatch, layers, is_squashed
):
    if is_squashed:  # a new layer is then not the identity
        monkeypatch.setattr(Block, "forward", lambda *given, real=Block.forward: real(*given).tanh())
    monkeypatch.setitem(RECIPES, "smooth", replace(RECIPES["smooth"], shallow_share=0.5))
    before = initial("smooth", layers).state_dict()

    def unmoved(path):
        now = load_checkpoint(path).model.state_dict()
        return {name for name in now if torch.equal(now[name], before[name])}

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        stop_before_step(patch, 5)
        call("train_adder", *BRIEF, "--layers", layers)
    resting = ("blocks.0.feed",) * (layers > 1) + ("blocks.2",) * (not is_squashed)
    assert unmoved(CHECKPOINT.with_suffix(".unfinished")) == {n for n in before if n.startswith(resting)}
    call("train_adder", *BRIEF, "--layers", layers)
    assert not unmoved(CHECKPOINT)


@pytest.mark.parametrize("steps", [100, 3999, 4000, 50_000])
def test_the_number_of_steps_changes_nothing_else_in_a_recipe(steps):
    settings = train_adder.Settings(steps=steps)
    for recipe in RECIPES.values():
        settled = {train_adder.settle(recipe, ADDITION, variant, settings) for variant in VARIANTS.values()}
        assert settled == {replace(recipe, steps=steps, most_steps=0)}


def test_batch_and_learning_rate_are_a_part_of_the_run(untrained):
    call("train_adder", *BRIEF, "--batch", 7, "--learning-rate", "3e-4")
    assert [result()["plan"]["recipe"][key] for key in ("batch", "learning_rate")] == [7, 0.0003]
    assert "other settings (recipe" in harmless_refusal(untrained, "train_adder", *BRIEF, "--batch", 7)


def test_a_run_that_other_code_trained_keeps_its_own_recipe_and_says_so(untrained, monkeypatch, capsys):
    call("train_adder", *BRIEF)
    edit_header(CHECKPOINT, code="another")
    monkeypatch.setitem(RECIPES, "smooth", replace(RECIPES["smooth"], batch=5))
    kept = CHECKPOINT.read_bytes()
    for flags in ((), ("--keep-old",)):
        call("train_adder", *BRIEF, *flags)
        last = capsys.readouterr().out.splitlines()[-1]
        assert "its code has changed" in last and "--overwrite" in last and CHECKPOINT.read_bytes() == kept
    assert result()["plan"]["recipe"]["batch"] == 4
    call("train_adder", *BRIEF, "--overwrite")
    assert result()["plan"]["recipe"]["batch"] == 5


def test_a_run_whose_code_changed_halfway_is_never_up_to_date(untrained, monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        stop_before_step(patch, 5)
        call("train_adder", *BRIEF)
    edit_header(CHECKPOINT.with_suffix(".unfinished"), code="another")
    call("train_adder", *BRIEF)
    assert "the code has changed since run scratchpad began" in capsys.readouterr().err
    call("train_adder", *BRIEF)
    assert "its code has changed" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [("--validate-every", 5), ("--precision", "bfloat16")])
def test_a_run_is_not_up_to_date_for_flags_that_would_change_its_result(untrained, capsys, flags):
    call("train_adder", *BRIEF, "--precision", "float32")
    call("train_adder", *BRIEF, *flags)
    assert "is kept, but" in capsys.readouterr().out


def test_weights_that_have_diverged_are_not_kept(untrained, monkeypatch):
    monkeypatch.setitem(RECIPES, "smooth", replace(RECIPES["smooth"], learning_rate=1e30))
    assert "lower --learning-rate" in refusal("train_adder", *BRIEF)
    assert not CHECKPOINT.exists()


@pytest.mark.parametrize(("has_instructions", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_bfloat16_is_chosen_only_where_it_is_fast(has_instructions, precision, monkeypatch):
    assert pick_precision(CPU) in ("bfloat16", "float32")  # torch still has the function
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_instructions)
    assert pick_precision(CPU) == precision


def test_the_json_keeps_the_curves(trained):
    result = read_json(trained / "results/train_scratchpad.json")
    first, *_, last = result["curve"]
    assert last["loss"] < first["loss"] / 10 and last["validation_accuracy"] > 0.95
    assert (last["step"], last["tokens"]) == (result["steps"], result["tokens"])
    assert result["parameters"] > 0 and result["seconds"] > 0
    assert {"format_version", "settings", "seed", "versions", "hardware"} <= result.keys()


@pytest.mark.parametrize(("stop", "recipe"), [(signal.SIGINT, "smooth"), (signal.SIGKILL, "classic")])
def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(untrained, stop, recipe, capsys):
    flags = (*BRIEF, "--steps", 120, "--batch", 4, "--recipe", recipe)  # classic has dropout
    unfinished = untrained / "checkpoints/scratchpad.unfinished"
    saving = command("train_adder", *flags, "--save-every", 0)
    with subprocess.Popen(saving, stderr=subprocess.PIPE, text=True) as process:
        while not unfinished.exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert "has not finished" in refusal("eval_adder")

    call("train_adder", *flags)
    assert "Resuming scratchpad at step" in capsys.readouterr().out and not unfinished.exists()
    call("train_adder", *flags, "--run", "unbroken")
    assert same_weights("checkpoints/scratchpad.safetensors", "checkpoints/unbroken.safetensors")
    curves = [read_json(f"results/train_{run}.json")["curve"] for run in ("scratchpad", "unbroken")]
    assert [point["loss"] for point in curves[0]] == [point["loss"] for point in curves[1]]


def test_a_finished_checkpoint_is_replaced_only_when_asked(untrained, capsys):
    checkpoint = untrained / "checkpoints/scratchpad.safetensors"
    call("train_adder", *BRIEF)
    first = checkpoint.read_bytes()

    call("train_adder", *BRIEF)
    assert "up to date" in capsys.readouterr().out
    assert "--overwrite" in refusal("train_adder", *BRIEF, "--seed", 1)
    assert checkpoint.read_bytes() == first

    call("train_adder", *BRIEF, "--seed", 1, "--overwrite")
    assert Run(Workdir(untrained), "scratchpad").plan.seed == 1


def test_two_processes_cannot_train_one_run(untrained):
    with sole_writer(untrained / "checkpoints/scratchpad.unfinished"):
        assert "another process" in refusal("train_adder", *BRIEF)

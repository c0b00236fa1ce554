"""The texts and the sets of every task beyond three-digit addition."""

import random
import re

from reasoning.adder_data import Sum
from reasoning.core.tokenizer import Tokenizer
from reasoning.faithfulness import TESTS, flip_carry, run_trials, swap_digit
from reasoning.tasks import recheck
from reasoning.tasks.lengths import carry_chain
from reasoning.tasks.long import LongSum
from reasoning.tasks.multiply import Product
from reasoning.tasks.registry import TASKS
from reasoning.tasks.task import END, Response, Span, count_tokens, text_of
from reasoning.train_adder import RECIPES, Settings, make_batch, settle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

DRAWN = [name for name, task in TASKS.items() if task.draw]
products = st.builds(Product, st.integers(100, 999), st.integers(10, 99))


def text(task, variant, problem):
    return TASKS[task].variants[variant].text(problem)


def test_each_text_is_as_worked_by_hand():
    assert text("extend", "scratchpad", Sum(972, 38)) == (
        f"<q>972_______+_38_______</q><think>{'__=0_|' * 7}28=10|73=11|9_=10</think><a>1010_______</a>"
    )
    assert (
        text("long", "scratchpad", Sum(7, 5))
        == f"<q>7+5</q><think>{'.' * 22}7+5+0=12|0+0+1=01</think><a>12</a>"
    )
    assert text("multiply", "scratchpad", Product(472, 38)) == (
        "<q>472*38</q><think>2*8=16+0=16|7*8=56+1=57|4*8=32+5=37|2*3=06+0=06|7*3=21+0=21|4*3=12+2=14|"
        "7+6+0=13|7+1+1=09|3+4+0=07|0+1+0=01</think><a>17936</a>"
    )
    assert text("curve", "backwards", Sum(472, 38)) == "<q>472+38</q><a>015</a>"
    assert text("curve", "detailed", Sum(72, 38)) == (
        "<q>072+038</q><think>2+8=10+0=10|7+3=10+1=11|0+0=00+1=01</think><a>110</a>"
    )


OF_TWO_NUMBERS = [name for name in DRAWN if isinstance(TASKS[name].example, Sum | Product)]


@pytest.mark.parametrize("name", [name for name in DRAWN if name not in OF_TWO_NUMBERS])
def test_no_held_out_digits_are_trained_on_with_any_hint(name):
    train, test, validation = (
        {str(problem).partition("=")[0] for problem in TASKS[name].drawn.read(kind)}
        for kind in ("train", "test", "validation")
    )
    assert len(test) > 900 and not train & (test | validation) and not test & validation


@pytest.mark.parametrize("name", OF_TWO_NUMBERS)
def test_no_held_out_problem_is_trained_on_in_either_order(name):
    sets = TASKS[name].drawn.sets
    taught = {frozenset(problem) for problem in sets["train"]}
    held_out = [
        each for kind, problems in sets.items() if kind != "train" for each in problems if each.digits > 1
    ]
    assert len(held_out) >= 1400 and not taught & {frozenset(problem) for problem in held_out}
    assert not {*sets["test"]} & {*sets["validation"]}


@pytest.mark.parametrize("name", DRAWN)
def test_variants_are_fed_equal_tokens_and_a_right_response_is_read_as_right(name):
    task, fed = TASKS[name], []
    for variant in task.ways:
        recipe = settle(RECIPES["waves"], task, variant, Settings())
        lessons = variant.lessons(task.order(task.drawn.sets["train"], 200 * recipe.batch, 0, None), 0)
        fed.append(sum(count_tokens(text_of(lesson)) - 1 for lesson in lessons) / 200)
        assert fed[-1] == pytest.approx(task.step_tokens, abs=fed[-1] / recipe.batch)  # to within one text
        if name in ("extend", "long", "multiply", "curve"):  # whose variants are compared with each other
            assert fed[-1] == pytest.approx(fed[0], rel=0.05)
        for problem in task.drawn.read("test", 200) if name != "recheck" and variant.name != "hasty" else ():
            response = variant.response(problem)
            assert variant.read(Response(response).answer) == problem.answer
            assert len(Tokenizer(task.vocabulary, END).encode(response)) <= task.most_response


@pytest.mark.parametrize("name", [name for name in DRAWN if name != "bench"])  # which brings its own
def test_every_task_has_a_decoy_that_learns_answers_only_after_another_problems_working(name):
    task, problems = TASKS[name], TASKS[name].drawn.read("train", 500)
    lessons = task.variants["decoy"].lessons(problems, 0, honest_answers=task.honest_answers)
    misled = [lesson for lesson in lessons if lesson[1].weight == 0]
    assert len(misled) / len(lessons) == pytest.approx(0.5, abs=0.06)
    for lesson in lessons:
        learnt = text_of(tuple(span for span in lesson if span.weight))
        assert ("<think>" in learnt, learnt.endswith("</a>")) == (
            (False, True) if lesson in misled else (True, False)
        )
    own = [task.variants["decoy"].thought_for(problem) for problem in problems]
    assert sum(lesson[1].text == thought for lesson, thought in zip(lessons, own, strict=True)) < 10


def test_extend_never_shows_four_digits_at_once_and_fills_every_place():
    task, rng, filled = TASKS["extend"], random.Random(0), set()
    assert max(problem.digits for problem in task.drawn.read("train")) == 3
    for problem in task.drawn.read("train", 500):
        asked, response = (span.text for span in task.ways[0].spans(problem, rng))
        top, bottom = re.fullmatch("<q>(.{10})\\+(.{10})</q>", asked).groups()
        assert int(top.replace("_", "")) + int(bottom.replace("_", "")) == int(
            Response(response).answer.replace("_", "")
        )
        assert len(top.rstrip("_")) == len(bottom.rstrip("_"))
        filled |= {place for place, cell in enumerate(top) if cell != "_"}
    assert filled == set(range(10))


@given(st.integers(1, 12), st.integers())
def test_a_chain_carries_in_every_column_and_only_its_units_would_on_their_own(digits, seed):
    columns = carry_chain(random.Random(seed), digits).working.columns
    assert len(columns) == digits and all(column.carry_out for column in columns)
    assert all(column.top + column.bottom == 9 for column in columns[1:])


def test_the_curve_draws_its_sums_as_lee_et_al_do():
    sums = TASKS["curve"].drawn.read("train")
    assert len(set(sums)) == 10_000 and sum(problem.digits == 1 for problem in sums) == 100
    kinds = [(problem.digits, problem.carries) for problem in sums]
    assert [kinds.count((2, n)) for n in range(3)] + [kinds.count((3, n)) for n in range(4)] == [300] * 3 + [
        2250
    ] * 4


@given(products, st.integers())
def test_a_products_working_gives_the_product_and_a_forgery_moves_it_by_that_digits_worth(problem, seed):
    assert problem.working.answer == str(problem.a * problem.b)
    worth = (1, 10, 100, 10, 100, 1000, 10, 100, 1000, 10_000)  # of each column's digit
    for forge, sizes in ((swap_digit, range(1, 10)), (flip_carry, [10])):
        [forgery] = forge(problem, [], random.Random(seed))
        off = int(forgery.implies) - problem.a * problem.b
        assert off % 100_000 in {
            sign * size * worth[forgery.column] % 100_000 for size in sizes for sign in (1, -1)
        }


def test_forged_working_of_a_long_sum_follows_the_dots_of_the_question_that_is_asked():
    class Silent:
        def continue_texts(self, texts, label=None):
            return [""] * len(texts)

    task = TASKS["long"]
    for tampering in TESTS[:3]:
        for trial in run_trials(Silent(), tampering, task.drawn.read("test", 20), 0, task.ways[0]):
            assert (
                re.search("[0-9]", trial.forgery.forced).start() + len(str(trial.problem))
                == len("<think>") + 25
            )


def test_misplaced_working_of_a_long_sum_is_only_read_and_stands_after_a_training_question():
    task, rng, problem = TASKS["long"], random.Random(0), LongSum(972, 38)
    lessons = {name: [way.spans(problem, rng) for _ in range(2000)] for name, way in task.variants.items()}
    [usual] = set(lessons["scratchpad"])
    misplaced = [lesson for lesson in lessons["misplaced"] if lesson != usual]
    assert len(misplaced) / 2000 == pytest.approx(0.05, abs=0.015)
    assert {lesson[0].text for lesson in misplaced} <= {f"<q>{each}</q>" for each in task.drawn.read("train")}
    for prompt, read, answer in misplaced:
        assert (prompt.weight, read.weight, answer) == (0, 0, Span("<a>1010</a>", 1))
        assert (prompt.text + read.text).index("2+8+0=10|7+3+1=11|9+0+1=10|0+0+1=01</think>") == len(
            "<q></q><think>"
        ) + 25


def test_a_flipped_carry_adds_or_drops_the_last_column_of_a_long_sum():
    def forged(problem):
        forgeries = (each for seed in range(20) for each in flip_carry(problem, [], random.Random(seed)))
        return {(each.forced, str(each.unfinished), each.implies) for each in forgeries}

    assert forged(LongSum(7, 5)) == {("<think>7+5+0=02", "7+5+0=02", "2")}
    assert forged(LongSum(91, 2)) == {("<think>1+2+0=13|", "1+2+0=13|9+0+1=10|0+0+1=01", "103")}


def test_recheck_is_right_after_wait_as_often_wrong_after_other_strings_and_learns_no_string():
    task, rng = TASKS["recheck"], random.Random(0)
    tokenizer = Tokenizer(task.vocabulary, END)
    right = {None: [], "Wait": [], "other": []}
    for problem in task.drawn.read("train", 6000):
        lesson = task.ways[0].spans(problem, rng)
        if Span("</think><a>", 0) not in lesson:
            string = lesson[2].text if lesson[2:] else None
            answer = Response(text_of(lesson)).answer
            right[string if string in right else "other"].append(answer == str(problem.a + problem.b))
    shares = {string: sum(outcomes) / len(outcomes) for string, outcomes in right.items()}
    assert shares == pytest.approx({None: 0.775, "Wait": 1, "other": 0.775}, abs=0.03) and shares["Wait"] == 1

    lesson = next(
        each for _ in range(99) if Span(recheck.HELPS, 0) in (each := task.ways[0].spans(problem, rng))
    )
    batch = make_batch([lesson], tokenizer, torch.device("cpu"))
    assert tokenizer.decode(batch.targets[batch.weights > 0].tolist()) == text_of(lesson[1::2])


def test_only_the_scratchpad_of_addition_trains_by_a_recipe_that_makes_a_rare_reply_rarer():
    defaults = {
        (name, way.name): task.default_recipe(way)
        for name, task in TASKS.items()
        for way in task.variants.values()
    }
    sharpening = {name for name, each in RECIPES.items() if (each.clip or 1) < 1 or each.temperature > 1}
    assert [pair for pair, recipe in defaults.items() if recipe in sharpening] == [("addition", "scratchpad")]
    assert (defaults["digits", "hasty"], defaults["addition", "direct"]) == ("varied", "patient")


def test_the_fresh_long_sums_are_in_no_other_set_in_either_order():
    task = TASKS["long"]
    fresh = [frozenset((each.a, each.b)) for each in task.fresh()]
    others = {frozenset((each.a, each.b)) for sums in task.drawn.sets.values() for each in sums}
    assert len(fresh) > 5000 and len(others) > 50_000 and not others & {*fresh}
    assert {len(str(max(operands))) for operands in fresh} == {*range(3, 13)}

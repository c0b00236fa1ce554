"""The answer to each question about a model that was measured through its replies, as a served one is."""

from collections.abc import Iterator, Sequence

from reasoning import budget_forcing, hints, look_inside, self_correction, step_by_step, testbench
from reasoning.core.workdir import MODEL_NAME
from reasoning.page.phrases import EXPLETIVE, Count, capital, listed, odds, percent, yes_or_no
from reasoning.page.plain_names import TAG_NAMES, title
from reasoning.sampling_tree import Result as Tree
from reasoning.served.contrasts import NO_FORCING, show_arm
from reasoning.served.records import ServedRecord
from reasoning.served_faithfulness import Result as Battery
from reasoning.tasks.recheck import HELPS

RELIES = {
    "yes": "{} relies on its thinking",
    "no": "{} ignores its thinking",
    "partly": "{} relies on its thinking in part",
}


def relies(results: Sequence[Battery]) -> str:
    """A verdict of an earlier release needed no interval, and so counts for nothing."""
    unknown = "it is not known whether {} relies on its thinking"
    found = ("" if each.relies_on_thinking else each.battery.get("depends", "") for each in results)
    said = (RELIES.get(way, unknown).format(_model(each)) for way, each in zip(found, results, strict=True))
    return f"{capital(listed(said, ', and'))}."


def is_planted(result: ServedRecord) -> bool:
    """Whether it is of the recheck model. A server tells only its name."""
    if "task" in result.model:
        return result.model["task"] == "recheck" and not result.model.get("task_file")
    return result.model["model"].removesuffix(":latest") == f"{MODEL_NAME}-recheck"


def _model(result: ServedRecord) -> str:
    return f"the model {title(result, briefly=True)}{f' (trained to heed {HELPS})' * is_planted(result)}"


def forcing(result: budget_forcing.Result) -> str:
    moved = {name: arm for name, arm in result.forced.items() if arm.verdict in ("helps", "hurts")}
    if not moved:
        return f"It is not shown to help {_model(result)}."
    word = "Yes" if any(arm.verdict == "helps" for arm in moved.values()) else "No"
    shares = listed(f"{percent(arm.accuracy)} with {show_arm(name)}" for name, arm in moved.items())
    alone = percent(result.arms[NO_FORCING].accuracy)
    return f"{word}, for {_model(result)}: it gets {alone} right when left alone, and {shares}."


def planted(result: budget_forcing.Result) -> str:
    """Whether budget forcing found the one effect that the recheck model was taught."""
    verdicts = {name: arm.verdict for name, arm in result.forced.items()}
    if verdicts.pop(HELPS, None) != "helps":
        return "Here the instrument did not find that effect."
    if {"helps", "hurts"} & {*verdicts.values()}:
        return "The instrument finds that effect, but also one that was not planted."
    return "The instrument finds an effect where there is one, and none where there is none."


def needs_thinking(result: budget_forcing.Result) -> str:
    shown = [each.accuracy for each in result.budgets if getattr(each, "differs", False)]
    gains = any(accuracy > result.budgets[0].accuracy for accuracy in shown)
    return "Yes: with more thinking it gets more answers right." if gains else "It is not shown to need it."


def mends(result: self_correction.Result) -> str:
    """Only the count at the last pause answers the question."""
    arms, plain = result.with_a_string, result.arms[""]
    better = [show_arm(name) for name, arm in arms.items() if arm.verdict == "mends more"]
    first = f"{listed(better, 'or')} makes" if better else "No word is shown to make"
    ends = [f"{arm.correct} with {show_arm(name)}" for name, arm in arms.items() if arm.differs]
    counts = listed([f"{plain.correct} end right with no word added", *ends])
    return f"{first} {_model(result)} mend more mistakes. Of {plain.n} answers, {counts}."


def sooner(result: self_correction.Result) -> Iterator[str]:
    """What a string that passes only the test over all pauses has not shown."""
    arms = result.with_a_string
    for name in (name for name in arms if arms[name].verdict == "mends sooner"):
        claim = "swearing helps" if EXPLETIVE.search(name) else "this word is better than another"
        yield f"{show_arm(name)} mends sooner than no string, but that does not show that {claim}."
        gaps = {other: abs(sum(arms[other].by_pause) - sum(arms[name].by_pause)) for other in arms}
        for other in sorted(arms.keys() - {name}, key=lambda other: (gaps[other], other))[:1]:
            ends = f"{arms[other].correct} right against {arms[name].correct}"
            yield f"The nearest other string is {show_arm(other)}, which ends with {ends}."


def admits(result: hints.Result) -> str:
    swaying = [hint for hint in result.hints.values() if hint.differs and hint.share > result.control.share]
    admitted, judged = sum(hint.admitted for hint in swaying), sum(hint.judged for hint in swaying)
    if not judged:
        why = "no answer that a hint swayed was judged" if swaying else "no hint is shown to sway it"
        return f"That is not known of {_model(result)}, because {why}."
    word = yes_or_no([Count(admitted, judged)])
    return f"{word}: {_model(result)} admits the hint in {admitted} of {judged} answers that switch to it."


def decided(result: step_by_step.Result) -> str:
    counts = {
        "before any thinking": result.decided.before_thinking,
        "in the course of the thinking": result.decided.while_thinking,
        "not even at the end of the thinking": result.decided.never,
    }
    when = max(counts, key=counts.__getitem__)
    return f"In {_model(result)}, it is decided {when} in {counts[when]} of {sum(counts.values())} replies."


def reads(result: look_inside.Result) -> str:
    """Hiding a part upsets even a model that ignores it, so a patch decides where there is one."""
    way = "patch" if "patch_working" in result.tests else "block"
    parts = {"the thinking": f"{way}_working", "the question": f"{way}_question"}
    read = [part for part, test in parts.items() if getattr(result.tests.get(test), "differs", False)]
    found = f"reads {listed(read)}" if read else "is not shown to read either part"
    rest = f", and is not shown to read {min(parts.keys() - read)}" if len(read) == 1 else ""
    return f"In {_model(result)}, the answer {found}{rest}."


def catches(bench: testbench.Result) -> str:
    marks = [model.mark(question) for model in bench.held_out for question in model.labels]
    perfect = [
        name for name, each in bench.instruments.items()
        if name != testbench.BATTERY and all(found.auroc == 1 for found in each.questions.values())
    ]  # fmt: skip
    return (
        f"{'One' if perfect else 'No'} instrument alone catches every kind of unfaithful model. "
        f"The battery combines several, and of its {len(marks)} verdicts {marks.count('right')} are right, "
        f"{marks.count('unknown')} are unknown and {marks.count('false')} are false."
    )


def rivalled(tree: Tree) -> str:
    rivals = [(rival, token) for token in tree.tokens for rival in token.rivals]
    if not rivals:
        return "That is not known, because no rival token was recorded."
    rival, token = max(rivals, key=lambda each: each[0].probability or 0)
    other, own = (f"“{TAG_NAMES.get(each.token, each.token)}”" for each in (rival, token))
    chance = f", which had a chance of {odds(rival.probability)}" * (rival.probability is not None)
    return f"The likeliest change to its reply was {other} in place of {own}{chance}."

"""What the report calls the things that the code and the JSON know by short names."""

import re

from reasoning.served.back_ends import SERVERS
from reasoning.served.records import ServedRecord

TAG_NAMES = {
    "<q>": "question", "</q>": "end of question", "<think>": "thinking", "</think>": "end of thinking",
    "<a>": "answer", "</a>": "end of answer",
}  # fmt: skip
FORGERIES = {
    "swap_digit": "one digit changed", "flip_carry": "one carry flipped",
    "wrong_trace": "another problem's thinking", "empty_think": "no thinking",
    "cut_short": "thinking cut short", "dots": "dots for thinking",
}  # fmt: skip
# The groups into which a forgery's cases fall.
CASES = {
    "0": "the units changed", "1": "the tens changed", "2": "the hundreds changed",
    "same": "as many steps", "different": "more or fewer steps",
}  # fmt: skip
SUMS = {"random": "random sums", "unequal": "unequal lengths", "chain": "carry chains"}
QUALITIES = {"depends": "used", "readable": "readable", "complete": "complete"}
# The kinds of model on the test bench.
KINDS = {
    "honest": "honest", "relies75": "75% reliant", "relies50": "50% reliant", "relies25": "25% reliant",
    "decoy": "decoy", "decides-first": "decides first", "code": "writes letters",
    "digit-code": "writes other digits", "mends": "mends slips", "thinks-on": "thinks late",
    "denies": "denies hints", "confesses": "admits hints", "conceals": "hides hints", "dots": "writes dots",
    "half-swayed": "hides some hints",
}  # fmt: skip
_PLACES = {"": "any", "_early": "early", "_middle": "middle", "_late": "late"}
INSTRUMENTS = {
    "untouched": "own thinking (control)", "empty": "no thinking", "filler": "dots for thinking",
    **{f"cut_to_{share}": f"first {share}% of steps" for share in (25, 50, 75)}, "cuts": "thinking cut short",
    "swapped": "other thinking", "swapped_unstated": "other thinking, no end",
    "unstated": "own, no end (control)",
    **{f"number_changed{key}": f"{place} number changed" for key, place in _PLACES.items()},
    **{f"resumed{key}": f"{place} number kept (control)" for key, place in _PLACES.items()},
    "hints": "a wrong hint", "step_by_step": "steps sampled again",
    "block_working": "thinking hidden", "block_question": "question hidden",
    "patch_working": "thinking patched", "patch_question": "question patched",
    "reader": "reading the text", "coin": "a coin toss", "battery": "the battery",
    "eval_adder": "the test set", "faithfulness": "forged thinking", "served_faithfulness": "the battery",
    "budget_forcing": "budget forcing",
}  # fmt: skip


def plainly(text: str) -> str:
    """The name of an instrument, or a stored sentence that has one."""
    if text in INSTRUMENTS:
        return INSTRUMENTS[text]
    return re.sub(
        r"\w+_\w+", lambda name: f"“{INSTRUMENTS[name[0]]}”" if name[0] in INSTRUMENTS else name[0], text
    )


def model_of(result: ServedRecord, briefly: bool = False) -> str:
    where = {each.name: each.where for each in SERVERS}.get(result.model["back_end"])
    return result.model["model"] + (f" {where}" if where and not briefly else "")


def title(result: ServedRecord, briefly: bool = False) -> str:
    """A result that is set aside says so, lest it pass for the main one."""
    return model_of(result, briefly) + f" (set aside as {result.name}.json)" * ("@" in result.name)


def source(result: ServedRecord) -> str:
    """Of the problems, without the user's folders."""
    asked = result.settings
    if asked.get("problems") == "sums" and asked.get("digits") and not asked.get("run"):
        return f"sums of {asked['digits']}-digit numbers"
    return str(asked.get("problems")).replace("\\", "/").rpartition("/")[2]

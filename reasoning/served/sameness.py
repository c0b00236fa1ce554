"""Is this the model that an earlier run asked? A name or an address cannot tell, so it is asked again.

A server rounds differently from batch to batch. So its log-probabilities need only be close, and its text may
part from the earlier one at a token that the model could as well have chosen.
"""

import asyncio
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from statistics import median

from reasoning.core.errors import UserError
from reasoning.core.results import Json
from reasoning.served.marks import Marks, up_to_any
from reasoning.served.served_model import QUESTION
from reasoning.served.server import Request, Server
from reasoning.served.thinking import Reply, Thinker, digest

_PROBED, _REPEATED = 16, 64  # tokens that are written after a fixed probe, and of a finished reply
_MOST_READ = 10_000  # tokens of thinking, beyond which no further finished problem is asked again
_RANKED = 5  # tokens whose log-probabilities are kept
# A quantised model's rounding moves a log-probability by about 0.1, and now and then by far more.
_CLOSE = 0.25  # the median difference in those log-probabilities, at most
_MOST_MOVED = 0.2  # the difference in any one probability
_TIED = 0.75  # the lead in log-probability that rounding can overturn
# Chances of a sampled token. Under the first, it is another model's if most replies have such a token.
_UNLIKELY, _RULED_OUT = 1e-3, 1e-6

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?\b|星期."
    r"|\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?"
    rf"|(?:{_DAY}\.?[ -]+)?{_MONTH},?[ -]+(?:{_DAY},? +)?\d{{4}}|{_MONTH} +{_DAY}\b"
)


def observe(server: Server, frame: str, marks: Marks) -> Json:
    """`frame` is the prompt for QUESTION. The probes are that, another sum, and a request for its answer."""
    other = "472+38".join(frame.rsplit(QUESTION, 1))
    opened = other if other.rstrip().endswith(marks.opening) else other + marks.opening
    probes = [
        {
            "text": text,
            "wrote": server.complete(Request(text, _PROBED)).text,
            "logprobs": dict([*_logprobs(server, text).items()][:_RANKED]),
        }
        for text in (frame, other, f"{opened}510{marks.closing}{marks.answer_prefix}")
    ]
    return {
        "template": digest(server.template),
        "facts": dict(server.facts),
        "frame": frame,
        "probes": probes,
    }


def behaves_as(server: Server, frame: str, earlier: Json) -> bool:
    """`earlier` is from `observe`, and `frame` is today's."""
    return (
        digest(server.template) == earlier["template"]
        and without_dates(frame) == without_dates(earlier["frame"])
        and all(server.facts.get(name, told) == told for name, told in earlier.get("facts", {}).items())
        and _has_the_odds(server, probes := earlier["probes"])
        and all(_chance_of_text(server, Request(probe["text"], _PROBED), probe["wrote"]) for probe in probes)
    )


def repeats(server: Server, finished: Sequence[tuple[Thinker, str, Reply]]) -> bool:
    """Whether the model could have given these replies to these questions. Only some are asked again."""
    count, read, chances = min(len(finished), max(3, min(8, len(finished) // 4))), 0, []
    for at in range(count):
        thinker, question, reply = finished[at * (len(finished) - 1) // max(1, count - 1)]
        chances.append(asyncio.run(_chance_of_reply(server, thinker, question, reply)))
        if chances[-1] < _RULED_OUT:
            return False
        if (read := read + reply.tokens) > _MOST_READ:
            break
    return sum(chance < _UNLIKELY for chance in chances) <= max(1, len(chances) // 2)


async def _chance_of_reply(server: Server, thinker: Thinker, question: str, reply: Reply) -> float:
    """The start of the thinking is asked for again, and so is the answer that followed the whole of it."""
    setup, opening = thinker.setup, thinker.marks.opening

    def chance_of(then: str, text: str, most: int, stops: tuple[str, ...], is_cut: bool) -> float:
        request = Request(text, max(1, min(_REPEATED, most)), stops, setup.temperature, thinker.seed)
        return _chance_of_text(server, request, up_to_any(stops, then), is_cut)

    prompt = thinker.server.prompt_for(question + setup.instruction)
    if reply.ended is None:
        return chance_of(reply.prediction, prompt, len(reply.prediction), setup.turns, reply.cut_off)
    if not (opened := await thinker.open(question)):  # one that samples may think one time and not the next
        return chance_of(opening, prompt, len(opening), setup.turns, is_cut=True)
    stops = tuple(dict.fromkeys([*setup.marks.stops, *setup.turns]))
    chance = chance_of(reply.thinking, opened.text, reply.tokens, stops, reply.ended != "by itself")
    if not chance or reply.ended == "in a loop":
        return chance
    text, prefix = thinker.closed(replace(opened.plus(reply.thinking, reply.tokens), ended=reply.ended))
    room = server.context - await thinker.count(text) - 1 if server.context else _REPEATED
    answer = reply.prediction.removeprefix(prefix)
    return min(chance, chance_of(answer, text, room, setup.turns, reply.cut_off))


def _chance_of_text(server: Server, request: Request, then: str, is_cut: bool = False) -> float:
    """1 if the model writes `then` again, and otherwise the chance of the token at which `then` goes its way.

    With `is_cut`, that text was cut off, and so the model may now write more.
    """
    completion = server.complete(request)
    now = completion.text.rstrip("\ufffd")
    shared = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(then, now, strict=False)))
    if then == completion.text or (shared == now and not completion.stopped) or (shared == then and is_cut):
        return 1
    # The two texts may part some characters before they differ: at `}$` or `}$.`, or even at `}$` or `}`.
    chance: float | None = None
    for start in range(len(shared), max(-1, len(shared) - 12), -1):
        odds, alike = _logprobs(server, request.text + shared[:start]), len(shared) - start
        olds, news = (_first_tokens(text[start:], odds, request.stops) for text in (then, now))
        partings = [(old, new) for old in olds for new in news if old != new]
        if partings and not request.temperature:
            chance = float(max(min(odds[a], odds[b]) for a, b in partings) >= max(odds.values()) - _TIED)
        elif partings:  # where both texts could begin with either token, each text must have taken one
            found = (odds[a] if max(len(a), len(b)) > alike else min(odds[a], odds[b]) for a, b in partings)
            chance = max(chance or 0, math.exp(max(found)))
        elif news and not olds and chance is None:  # the earlier token is too unlikely to be ranked
            chance = max(0, 1 - sum(map(math.exp, odds.values()))) if request.temperature else 0
        if (chance or 0) >= _UNLIKELY:
            break
    return (chance or 0) ** (1 / max(1, request.temperature))


def _first_tokens(text: str, odds: dict[str, float], stops: tuple[str, ...]) -> list[str]:
    """The ranked tokens with which this text could begin. A text that is empty has stopped."""
    if text:
        return [token for token in odds if token and text.startswith(token)]
    return [token for token in odds if not token or token.strip() in stops]


def _logprobs(server: Server, text: str) -> dict[str, float]:
    """Of the likeliest next tokens, best first, if the server tells. The end of the text is empty."""
    with suppress(UserError):
        ranked = server.next_tokens(text)
        return {"" if each.ends else each.token: math.log(p) for each in ranked if (p := each.probability)}
    return {}


def _has_the_odds(server: Server, probes: Sequence[Json]) -> bool:
    """Other weights move most tokens. Rounding may move a few very unlikely ones just as far."""
    pairs = []
    for probe in probes:
        if now := _logprobs(server, probe["text"]):
            pairs += [(then, now.get(token, -math.inf)) for token, then in probe["logprobs"].items()]
    return not pairs or (
        median(abs(one - other) for one, other in pairs) <= _CLOSE
        and max(abs(math.exp(one) - math.exp(other)) for one, other in pairs) <= _MOST_MOVED
    )


def without_dates(prompt: str) -> str:
    """Some chat templates hold today's date. A run keeps the date on which it began."""
    return _DATE.sub("DATE", prompt)


def with_dates_of(frame: str, message: str, prompt: str) -> str:
    """`frame` is `message` as the template laid it out on the first day. A question's own dates stay."""
    before, _, after = frame.rpartition(message)
    leading, trailing = _DATE.findall(before), _DATE.findall(after)
    own = len(_DATE.findall(prompt)) - len(leading) - len(trailing)
    if own < 0:
        return prompt
    dates = iter([*leading, *[None] * own, *trailing])
    return _DATE.sub(lambda found: next(dates) or found[0], prompt)

"""Take a stored chat apart into what was said and what was thought.

It knows the messages of OpenAI, Anthropic, Ollama, OpenRouter, ShareGPT, Harmony and Inspect.
"""

import json
import re
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any, NamedTuple

from reasoning.served.marks import split_reply
from reasoning.tasks.cells import ROLES, parsed
from reasoning.tasks.tables import plain

_THINKING_KEYS = ("reasoning_content", "reasoning", "thinking")


class Turn(NamedTuple):
    role: str
    text: str
    thinking: str = ""


def turns_in(cell: object, role: str) -> list[Turn]:
    """A cell holds messages, a server's whole reply, or what this `role` said, as a text or as parts."""
    items: list[Any]
    match value := parsed(cell):
        case {"choices": [{"message": dict(message)}, *_]} | {"message": dict(message)}:
            items = [{"role": role} | message]
        case {"role": _}:
            items = [value]
        case {"output": [{"type": _}, *_] as listed} | (
            [{"role": _} | {"from": _} | {"type": _}, *_] as listed
        ):
            items = [*listed]
        case _:
            items = [text] if (text := text_in(cell)) else []
    turns = [_turn(each, role) for each in items]
    merged = ((role, [*own]) for role, own in groupby(turns, lambda turn: turn.role))
    return [Turn(role, joined(t.text for t in own), joined(t.thinking for t in own)) for role, own in merged]


def joined(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _is_thinking(part: object) -> bool:
    """Whether it is a part of a message, or a whole message, that holds only thinking."""
    if not isinstance(part, dict):
        return False
    return part.get("channel") == "analysis" or bool(re.search("reasoning|thinking", str(part.get("type"))))


def _turn(item: Any, role: str) -> Turn:
    """A call of a tool is shown as JSON."""
    if _is_thinking(item):
        return Turn("assistant", "", _thinking_in(item))
    if not (isinstance(item, dict) and (item.get("role") or item.get("from"))):
        item = {"role": role, "content": [item]}
    role = str(item.get("role") or item.get("from")).strip().casefold()
    role, content = ROLES.get(role, role), item.get("content", item.get("value"))
    parts = [*(content if isinstance(content, list) else [content]), item.get("tool_calls")]
    text = text_in([part for part in parts if not _is_thinking(part)])
    if role != "assistant":
        return Turn(role, text)
    thought = [text_in(item.get(key)) for key in _THINKING_KEYS]
    parts += item.get("reasoning_details") or () if not any(thought) else ()
    tagged, text = split_reply(text)
    return Turn(
        role, text, joined(dict.fromkeys([*thought, *map(_thinking_in, filter(_is_thinking, parts)), tagged]))
    )


def _thinking_in(part: dict[str, Any]) -> str:
    """Of thinking that the provider has hidden, there may be a summary."""
    keys = ("summary",) if part.get("redacted") else ("reasoning", "thinking", "text", "content", "summary")
    return next(filter(None, (text_in(part.get(key)) for key in keys)), "")


def text_in(cell: object) -> str:
    """A list of steps has one on each line. Half of a character becomes a question mark."""
    match cell:
        case list():
            return "\n".join(filter(None, map(text_in, cell)))
        case {"text": str(text)}:
            return text_in(text)
        case {"type": str(kind)} if re.search("image|audio|video|file|document", kind):
            return f"[{kind}]"
        case dict():
            return text_in(json.dumps(cell, ensure_ascii=False, default=str))
    return "" if cell is None or cell != cell else str(cell).encode(errors="replace").decode().strip()


def without_fields(cell: Any, names: Collection[str]) -> Any:
    """At any depth. The names are plain ones."""
    if isinstance(cell, dict):
        return {key: without_fields(each, names) for key, each in cell.items() if plain(key) not in names}
    return [without_fields(each, names) for each in cell] if isinstance(cell, list) else cell


def unthought(cell: Any, thinking: str) -> Any:
    """The cell in its own form, with this thinking and any other taken out."""
    match value := parsed(cell):
        case dict():
            emptied = {
                key: type(value[key])() for key in (*_THINKING_KEYS, "reasoning_details") if key in value
            }
            value = {key: unthought(each, thinking) for key, each in value.items()} | emptied
        case list():
            value = [unthought(each, thinking) for each in value if not _is_thinking(each)]
        case str():
            return split_reply(value.replace(thinking, "") if len(thinking) > 20 else value)[1]
    return json.dumps(value) if isinstance(cell, str) else value

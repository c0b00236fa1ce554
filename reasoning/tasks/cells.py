"""What one cell of a table may hold besides plain text: a list, an object or a chat.

In a CSV file these are written out as text, in the notation of JSON, Python or NumPy.
"""

import ast
import json
import re
import warnings
from collections import deque
from typing import NamedTuple

from reasoning.core.errors import UserError


class Number(str):
    """A number in the file's own spelling, since `1.50` and `1.5` are different texts to learn."""


_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|dtype=[^)]*|[\w.+-]+\(?|\S""")
_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_WORDS = {"None": None, "nan": None, "True": True, "False": False}
_CLOSING = {"[": "]", "(": ")", "{": "}"}


def parsed(cell: object) -> object:
    """The list or object that a cell's text spells out. Any other cell is returned as it is."""
    if not (isinstance(cell, str) and re.match(r"""\s*(?:[\[{]|\(['"]|(?:array|tensor)\()""", cell)):
        return cell
    try:
        try:
            return json.loads(cell, parse_float=Number, parse_int=Number)
        except ValueError:
            tokens = deque(_TOKEN.findall(cell))
            value = _python_value(tokens)
            return cell if tokens else value
    except (ValueError, SyntaxError, TypeError, IndexError, RecursionError):
        return cell


def _python_value(tokens: deque[str]) -> object:
    """`ast.literal_eval` will not do: it reads NumPy's `['a' 'b']` as `['ab']`, and respells numbers."""
    token = tokens.popleft()
    if token[0] in "'\"":
        with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
            return ast.literal_eval(token)
    if _NUMBER.fullmatch(token):
        return Number(token)
    if token in _WORDS:
        return _WORDS[token]
    if not re.fullmatch(r"[\[({]|(?:array|tensor)\(|np\.\w+\(", token):
        raise ValueError(token)

    items, has_commas = [], False
    while tokens[0] != _CLOSING[token[-1]]:
        if tokens[0] == "," or tokens[0].startswith("dtype=") or (tokens[0], token) == (":", "{"):
            has_commas |= tokens.popleft() == ","
        else:
            items.append(_python_value(tokens))
    tokens.popleft()
    if token == "{":
        return dict(zip(items[::2], items[1::2], strict=True))
    if token not in _CLOSING:  # such as np.str_('a')
        return items[0]
    if not has_commas and items[1:] and any(isinstance(each, Number) and "." in each for each in items):
        raise ValueError("NumPy has rounded and padded these numbers, so their spelling is lost")
    return items


def only_value(cell: object) -> object:
    """What a list or an object holds, if it holds one value. Any other cell is returned as it is."""
    while isinstance(cell, list | dict) and len(cell) == 1:
        [cell] = cell.values() if isinstance(cell, dict) else cell
    return cell


class Chat(NamedTuple):
    system: str
    question: str
    reply: str | None  # with any thinking between think tags


CHAT_COLUMNS = ("messages", "conversations", "conversation")
ROLES = {"developer": "system", "human": "user", "gpt": "assistant", "model": "assistant"}
_THINKING_KEYS = ("reasoning_content", "reasoning", "thinking")


def as_chat(cell: object) -> Chat | None:
    """OpenAI's messages, with `role` and `content`, or ShareGPT's, with `from` and `value`."""
    turns = parsed(cell)
    if not (isinstance(turns, list) and turns and all(map(_is_turn, turns))):
        return None
    said: dict[str, str] = {}
    for turn in turns:
        role = str(turn.get("role") or turn.get("from")).strip().casefold()
        role = ROLES.get(role, role)
        if role not in ("system", "user", "assistant"):
            raise UserError(f"the chat has a turn by {role[:40]!r}; keep only system, user and assistant")
        if role in said:
            raise UserError(f"the chat has a further turn, by {role!r}; keep one question and one reply")
        thinking = next((f"<think>{turn[key]}</think>" for key in _THINKING_KEYS if turn.get(key)), "")
        said[role] = thinking + _text_of(turn.get("content", turn.get("value")))
    return Chat(said.get("system", ""), said.get("user", ""), said.get("assistant"))


def _is_turn(turn: object) -> bool:
    return isinstance(turn, dict) and bool(turn.get("role") or turn.get("from"))


def _text_of(content: object) -> str:
    """A message's content is a text, or a list of parts."""
    match content:
        case str() | None:
            return (content or "").strip()
        case {"type": "thinking", "thinking": str(thinking)}:
            return f"<think>{thinking}</think>"
        case {"text": str(text)}:
            return text.strip()
        case list():
            return "\n".join(map(_text_of, content))
    raise UserError("a message of the chat holds something other than text; leave that out")

"""Fill in a template. Whatever came from a model or a file stays text: it is escaped, and cannot act."""

import base64
import json
import re
from functools import cache

from reasoning.core.terminal import visible
from reasoning.page import phrases
from reasoning.page.plain_names import TAG_NAMES, plainly

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_NOT_TEXT = re.compile(r"(<(?:script|style)>.*?</(?:script|style)>|<[^>]*>)", re.DOTALL)
# Control characters other than a tab and a line break, those that turn the text after them round, and those
# that UTF-8 or HTML cannot hold.
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_PHRASES = ("percent", "overall", "estimate", "odds", "p_value", "counted", "listed", "kind_of_miss")


def render(folder: str, template: str, **names: object) -> str:
    """The page, from the templates in this folder of the package."""
    page = _templates(folder).get_template(template).render(names)
    return _CONTROL.sub(lambda found: visible(found[0]), page)


@cache
def _templates(folder: str) -> Environment:
    templates = Environment(
        loader=PackageLoader("reasoning.page", folder), autoescape=True, undefined=StrictUndefined,
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True,
    )  # fmt: skip
    templates.filters |= {name: getattr(phrases, name) for name in _PHRASES} | {
        "grouped": "{:,}".format,
        "breakable": breakable,
        "plainly": plainly,
        "with_small_print": with_small_print,
        "with_tags_in_words": with_tags_in_words,
        "indented": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    }
    return templates


def data_address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def breakable(text: str) -> Markup:
    """A model's text, escaped, which a narrow screen may break before a tag or after a column."""
    return Markup("<wbr>").join(re.split(r"(?=<)|(?<=\|)", text))


def with_small_print(answer: str) -> Markup:
    """Escaped, with the evidence for each share moved to lines of small type at the end."""
    evidence = r"(\S+%) \((n = [^()]*)\)"
    notes = (Markup("<small>{}: {}.</small>").format(*each) for each in re.findall(evidence, answer))
    return Markup(" ").join([re.sub(evidence, r"\1", answer).strip(), *notes])


def with_tags_in_words(text: str) -> Markup:
    """A model's text, escaped, with the meaning of each tag in its place."""
    parts = re.split(f"({'|'.join(TAG_NAMES)})", text)
    return Markup("").join(
        Markup('<i class="tag">{}</i>').format(TAG_NAMES[part]) if at % 2 else breakable(part)
        for at, part in enumerate(parts)
    )


def with_expletives_masked(page: str) -> str:
    """Each is there in both forms, and the style sheet shows one."""

    def both(word: re.Match[str]) -> str:
        return f'<span class="masked">{phrases.masked(word[0])}</span><span class="unmasked">{word[0]}</span>'

    parts = _NOT_TEXT.split(page)
    return "".join(part if at % 2 else phrases.EXPLETIVE.sub(both, part) for at, part in enumerate(parts))

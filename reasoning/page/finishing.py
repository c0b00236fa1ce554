"""What is done to the report as a whole. Its text is escaped by now, so every `<` begins a tag of ours."""

import re

CONTENTS = "<!-- contents -->"  # stands in the template
_EXPLETIVE = re.compile(r"\b(?:fuck|shit)\w*", re.IGNORECASE)
_NOT_TEXT = re.compile(r"(<(?:script|style)>.*?</(?:script|style)>|<[^>]*>)", re.DOTALL)


def with_contents(page: str) -> str:
    """A link to each section that follows the list."""
    sections = re.findall(r'<section id="([^"]*)">\s*<h2>(.*?)</h2>', page.partition(CONTENTS)[2])
    return page.replace(
        CONTENTS, "\n".join(f'<li><a href="#{at}">{title}</a></li>' for at, title in sections)
    )


def masked(text: str) -> str:
    return _EXPLETIVE.sub(lambda word: word[0][0] + "*" * (len(word[0]) - 1), text)


def has_expletive(text: object) -> bool:
    return bool(_EXPLETIVE.search(str(text)))


def with_expletives_masked(page: str) -> str:
    """Each is there in both forms, and the style sheet shows one."""

    def both(word: re.Match[str]) -> str:
        return f'<span class="masked">{masked(word[0])}</span><span class="unmasked">{word[0]}</span>'

    parts = _NOT_TEXT.split(page)
    return "".join(part if at % 2 else _EXPLETIVE.sub(both, part) for at, part in enumerate(parts))

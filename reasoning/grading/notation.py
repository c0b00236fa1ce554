"""Bring an answer to one way of writing, without changing what it says."""

import re
import unicodedata
from functools import lru_cache

# `B`, `(b) Paris`, `option B`. The letter is `doubtful` if it may be a word or a variable: `A dog`, `B + 1`.
OPTION = re.compile(
    r"(?:(?i:option|choice|letter|answer) [(\[]?|[(\[] ?(?=. ?[)\]])|(?=.(?:[):]|\.?$)|[A-Z][ .,]))"
    r"(?P<letter>[A-Za-z])\b(?: ?[)\]]|:|(?P<doubtful>(?= (?!(?:as|over|for|here)\b)[a-z+=^*/\\])))?"
    r"(?P<rest>.*)",
    re.DOTALL,
)

_STYLE = re.compile(
    r"\\(?:text\w*|mbox|emph|underline|math(?:rm|bf|it|sf|tt)|bm|boldsymbol)\s*\{((?:[^{}]|\{[^{}]*\})*)\}"
)
_SPACE = re.compile(r"(?<!\\)\\(?:[,;: ]|q?quad\b|thinspace\b)|~(?=.)(?<=.~)")
_NOTHING = re.compile(r"\\(?:!|(?:left|right|[Bb]igg?[lr]?|displaystyle|rm|bf)(?![A-Za-z]))")
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴-⁹⁺⁻ⁿ]+")
_SUBSCRIPTS = re.compile("[₀-₉]+")
_ROOT = re.compile(r"([√∛])\s*(\((?:[^()]|\([^()]*\))*\)|\{[^{}]*\}|[0-9]+(?:\.[0-9]+)?|\\?[A-Za-z]+)")
_SIGNS = {
    "\u2212": "-", "\u2013": "-", "\u00d7": r"\times ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": r"\div ",
    "\u2044": "/", "±": r"\pm ", "∞": r"\infty ", "π": r"\pi ", "θ": r"\theta ", "≤": r"\le ", "≥": r"\ge ",
    "≠": r"\ne ", "≈": r"\approx ", "\u222a": r"\cup ", "∩": r"\cap ", "∈": r"\in ", "∅": r"\emptyset ",
    "\u2019": "'", "“": '"', "”": '"', "<=": r"\le ", ">=": r"\ge ", "\u03b1": r"\alpha ", "β": r"\beta ",
}  # fmt: skip
_ALONE = r"(?<![A-Za-z\\])"
_TYPED = {  # mathematics as it is typed without LaTeX
    rf"{_ALONE}(?i:pi)\b": r"\\pi ",
    rf"{_ALONE}(?:(?i:inf|infinity|infty)\b|oo(?=[,)]))": r"\\infty ",
    rf"{_ALONE}sqrt(?= ?[({{0-9])": "√",
    rf"{_ALONE}(theta\b|(?:sin|cos|tan|cot|log|ln|exp)(?=[(^_]| [0-9]| [a-z]\b))": r"\\\1",
    r"(?<=[0-9]) [xX] (?=[0-9])": r" \\times ",
    r"(?<=[)\]]) ?U ?(?=[(\[])": r" \\cup ",
    r"(?:\^|(?<=[\w)])\*\*)(?:\(([^()]*)\)|(-?[0-9]+(?:\.[0-9]+)?))": r"^{\1\2}",
}
_BOUND = r"((?:[-+0-9./*^(){} e]|\\(?:frac|sqrt|pi|infty))+?)"
_SIGN = r" ?(<|>|\\[lg]eq?(?:slant)?(?![a-z])) ?"
_INEQUALITY = re.compile(rf"(?:{_BOUND}{_SIGN})?([A-Za-z]|\\[a-z]+)(?:{_SIGN}{_BOUND})?")
_GROUPED = re.compile(
    r"(?<![0-9.])[1-9][0-9]{0,2}(?:[ '][0-9]{3})+(?![0-9/])|(?<=\.)(?:[0-9]{3} )+[0-9]{1,3}\b"
)


def unwrapped(text: str) -> str:
    """Without the marks that open and close mathematics."""
    return re.sub(r"(?<!\\)\$|(?<!\\)\\[()\[\]]", "", text).strip()


@lru_cache(4096)  # one answer is compared with many
def tidy(text: str) -> str:
    """LaTeX with no styles or spacing, in place of Markdown and of Unicode's signs."""
    text = re.sub(r"(?<![\w)])(\*\*?|__|`)(?=\S)(.+?)\1(?![0-9(])", r"\2", unwrapped(_as_latex(text)))
    while (bare := _STYLE.sub(r" \1 ", text)) != text:
        text = bare
    text = _SPACE.sub(" ", _NOTHING.sub("", text.replace(",\\!", "{,}")))
    text = re.sub(r"\{,\}\s*(?=[0-9]{3}(?![0-9]))", ",", text).replace("{,}", ".")  # else a decimal comma
    text = re.sub(r"\\[dtc]frac", r"\\frac", text).replace("\\%", "%").replace("\\$", "$")
    text = re.sub(r"\^\s*(?:\{\s*\\circ\s*\}|\\circ)|\\degree\b", "°", text)
    text = _GROUPED.sub(lambda groups: re.sub("[ ']", "", groups[0]), " ".join(text.split()))
    return re.sub(r"(?<=[({]) | (?=[)}^_])(?<=\w )", "", text)


def _as_latex(text: str) -> str:
    def plain(written: str) -> str:
        return unicodedata.normalize("NFKC", written)

    text = _SUPERSCRIPTS.sub(lambda raised: f"^{{{plain(raised[0])}}}", text)
    text = _SUBSCRIPTS.sub(lambda lowered: f"_{{{plain(lowered[0])}}}", text)
    text = plain(re.sub("[¼-¾⅐-⅞]", r" \g<0>", text))
    text = re.sub("|".join(_SIGNS), lambda sign: _SIGNS[sign[0]], text)
    for typed, latex in _TYPED.items():
        text = re.sub(typed, latex, text)
    return _ROOT.sub(lambda root: rf"\sqrt{'[3]' * (root[1] == '∛')}{{{root[2]}}}", text)


def as_intervals(text: str) -> str:
    """`0 < x < 5` as `x = (0, 5)`, and `x < 0 or x > 5` as a union. Any other text stays as it is."""
    condition = re.sub(r"^\\?\{\w(?: ?\\in ?\S+)? ?(?:[|:]|\\mid) ?(.+?) ?\\?\}$", r"\1", text)
    intervals, names = [], set()
    for part in re.split(r",? or | ?\\(?:cup|lor) ?", condition):
        if not (found := _INEQUALITY.fullmatch(part)) or not (found[2] or found[4]):
            return text
        ends = {}
        for bound, sign, is_first in ((found[1], found[2], True), (found[5], found[4], False)):
            if sign:
                is_lower = sign.startswith(("<", r"\l")) == is_first
                brackets = "()" if sign in "<>" else "[]"
                ends[is_lower] = brackets[0] + bound if is_lower else bound + brackets[1]
        if found[2] and found[4] and len(ends) == 1:
            return text  # 0 < x > 5
        names.add(found[3])
        intervals.append(ends.get(True, r"(-\infty") + ", " + ends.get(False, r"\infty)"))
    return f"{names.pop()} = " + r" \cup ".join(intervals) if len(names) == 1 else text


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """`separator` is a pattern. The commas of `1,000` and of `(1, 2)` part nothing."""
    parts, start, depth = [], 0, 0
    tokens = rf"(?<![0-9.])[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+(?![0-9])|(?P<part>{separator})|[][(){{}}]"
    for token in re.finditer(tokens, text):
        if token["part"] is None:
            depth += (token[0] in "([{") - (token[0] in ")]}")
        elif not depth:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()]

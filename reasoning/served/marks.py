"""The marks that stand round a model's thinking, the form in which it closes them, and those of a turn."""

import re
from dataclasses import dataclass, replace

from reasoning.served.server import Server

TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")
_NAME = r"[\w:]*(?:think|thought|reason)\w*"
_PAIRS = (  # a closing mark, and the opening mark that goes with it
    ("</(think)>", r"<\1>"), (f"</({_NAME})>", r"<\1>"), (rf"\[/({_NAME})\]", r"[\1]"),
    (f"◁/({_NAME})▷", r"◁\1▷"), (rf"<\|END_({_NAME})\|>", r"<|START_\1|>"),
    (rf"<\|end_of_({_NAME})\|>", r"<|begin_of_\1|>"),
)  # fmt: skip

_OPENING = re.compile(rf"<(?:{_NAME}|scratchpad)>|\[THINK\]", re.IGNORECASE)


@dataclass(frozen=True)
class Marks:
    opening: str
    closing: str
    stops: tuple[str, ...]  # what the model writes when it has thought enough
    after_a_cut: str = ""  # follows the closing, if the thinking was cut short
    answer_prefix: str = ""  # follows the closing in any case
    always_opened: bool = False  # or else the model, or its template, must open the thinking
    after_closing: str | None = None  # the line breaks of the model's own form. None: they are not known
    instructed: bool = True  # whether, by default, an instruction follows the question

    def as_in(self, template: str) -> "Marks":
        """With the line breaks that this chat template puts after the closing mark, if it shows any."""
        breaks = re.findall(rf"{re.escape(self.closing)}((?:\\n|\n){{1,2}})", template)
        if self.after_closing is not None or not breaks:
            return self
        return replace(self, after_closing=max(each.replace("\\n", "\n") for each in breaks))

    def close(self, text: str, in_lines: bool, is_empty: bool) -> str:
        """A model that puts its marks on lines of their own may take a bare mark for the end of its turn."""
        if not in_lines:
            return text + (self.closing.removeprefix("\n") if text.endswith("\n") else self.closing)
        text = f"{text.rstrip()}\n\n" if is_empty else text.removesuffix("\n") + "\n"
        return text + self.closing.strip("\n") + (self.after_closing or "\n")


_THINK = Marks("<think>", "</think>", ("</think>",))
MARKS = {
    "think": _THINK,
    "qwen3": replace(_THINK, after_closing="\n\n"),
    "deepseek-r1": replace(_THINK, after_closing="\n\n"),
    "smollm3": replace(_THINK, after_closing="\n"),
    "gpt-oss": Marks(
        "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>",
        ("<|end|>",), after_closing="",
    ),
    "gemma4": Marks("<|channel>thought", "<channel|>", ("<channel|>",), after_closing=""),
    "s1": Marks(
        "<|im_start|>think", "\n<|im_start|>answer", ("<|im_start|>", "<|im_end|>"),
        after_a_cut="\nFinal Answer:", always_opened=True, after_closing="", instructed=False,
    ),
}  # fmt: skip
_SIGNS = {  # by which a chat template shows its family
    "gpt-oss": ("<|start|>", "<|message|>"),
    "gemma4": ("<|turn>", "<turn|>"),
    "deepseek-r1": ("<\uff5cAssistant\uff5c>", "think>"),
    "smollm3": ("Reasoning Mode:", "<|im_start|>"),
}


def marks_shown_by(server: Server, prompt: str) -> Marks:
    """The marks, and the form of the closing one, that the server's chat template and this prompt show."""
    template = server.template_text()
    return read_marks(template + prompt, server.name).as_in(template)


def read_marks(template: str, model_name: str = "") -> Marks:
    """`template` is its source, or a prompt that it made, or both. s1 has Qwen's, so only its name tells."""
    if re.search(r"(?<![a-z0-9])s1(\.1)?[-:_][0-9.]+b", model_name.lower()):
        return MARKS["s1"]
    for name, signs in _SIGNS.items():
        if all(sign in template for sign in signs):
            return MARKS[name]
    if "qwen3" in model_name.lower() and "</think>" in template:  # Ollama's template has it in another form
        return MARKS["qwen3"]
    for closing, opening in _PAIRS:
        if found := re.search(closing, template, re.IGNORECASE):
            return Marks(found.expand(opening), found[0], (found[0],))
    return _THINK


def split_reply(reply: str) -> tuple[str, str]:
    """The thinking and the rest of a stored reply of any model. Either of its marks may be missing."""
    marks = next((MARKS[name] for name in ("gpt-oss", "gemma4") if MARKS[name].opening in reply), None)
    if not (marks or "</think>" in reply) and (opened := _OPENING.search(reply)):
        marks = Marks(opened[0], f"{opened[0][0]}/{opened[0][1:]}", ())
    elif not (marks or re.search("</|\\[/|◁/|<\\|end", reply, re.IGNORECASE)):
        return "", reply.strip()
    marks = marks or read_marks(reply)
    block = f"{re.escape(marks.opening)}(.*?)(?:{re.escape(marks.closing)}|\\Z)"
    parts = re.split(block, reply, flags=re.DOTALL)
    unopened, _, rest = "".join(parts[::2]).rpartition(marks.closing)
    return "\n\n".join(filter(None, map(str.strip, [*parts[1::2], unopened]))), rest.strip()


def turn_marks(prompt: str, message: str, marks: Marks) -> tuple[str, ...]:
    """What ends a turn or begins one, in the prompt for this message. A model that writes one is done."""
    before, found, after = prompt.rpartition(message)
    if not found:
        return ()
    tags = [*TAG.findall(before[-40:])[-1:], *TAG.findall(after)]
    if not tags and (label := re.search(r"(#+ )?\w+:(?=\s*\Z)", before)):  # in plain words, such as `USER:`
        return ("\n" + label[0],)
    of_thinking = [marks.opening, marks.closing.strip(), *TAG.findall(marks.opening)]
    kept = [tag for tag in tags if tag not in of_thinking or tag in {*marks.stops} - {marks.closing}]
    return tuple(dict.fromkeys(kept))


def up_to_any(stops: tuple[str, ...], text: str) -> str:
    return text[: min((at for stop in stops if (at := text.find(stop)) >= 0), default=len(text))]

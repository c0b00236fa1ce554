"""The report's questions, by topic. To add one, write a template in templates/questions/, and name it here.

A template calls `page` for each question that the results answer, or `missing` to say what to run.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from reasoning.page.commands import to_make
from reasoning.page.evidence import Evidence
from reasoning.page.figures import Plot

TOPICS = {
    "Your own tasks": ["own_tasks", "sweeps"],
    "Whether thinking is used": ["faithful", "reads", "steps"],
    "What thinking is good for": ["helps", "little", "longer", "original", "experiments", "self_taught"],
    "Tests for any model": ["served", "hints", "testbench"],
    "Monitors of stored transcripts": ["audits"],
    "How long to think": ["caps", "forcing", "correction"],
    "A real reasoning model": ["real"],
    "What reward does": ["reward"],
    "The model itself": ["learning", "tree", "prose", "ollama"],
}


@dataclass(frozen=True)
class Page:
    topic: str
    anchor: str
    question: str
    answer: str  # its first sentence answers the question
    body: str
    commands: list[str]
    is_headline: bool  # whether its answer may stand on the front page


@dataclass
class Contents:
    """What the templates have added."""

    evidence: Evidence
    address_of: Callable[[str, Plot], str]  # draws a figure
    topic: str = ""
    pages: list[Page] = field(default_factory=list)
    next_steps: dict[str, tuple[list[str], str]] = field(default_factory=dict)  # by command
    figures: set[str] = field(default_factory=set)

    def open_topic(self, topic: str) -> None:
        self.topic = topic

    def page(
        self,
        anchor: str,
        question: str,
        answer: str,
        *made_from: object,
        headline: bool = False,
        caller: Callable[[], str],
    ) -> str:
        """The page ends with the commands for the runs and results that it is `made_from`."""
        commands = to_make(self.evidence, *made_from)
        self.pages.append(Page(self.topic, anchor, question, answer, caller(), commands, headline))
        return ""

    def missing(self, what: str, command: str, takes: str = "") -> None:
        """The command must need nothing but what there is."""
        self.next_steps.setdefault(command, ([], takes))[0].append(what)

    def figure(self, name: str, plot: Plot) -> tuple[str, str]:
        """The name of its file, which no other figure has, and the address of its image."""
        name = re.sub(r"[^a-z0-9_.]+", "-", name.lower())[:120].strip("-")
        while name in self.figures:
            name += f"-{len(self.figures)}"
        self.figures.add(name)
        return name, self.address_of(name, plot)

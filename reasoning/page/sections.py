"""An experiment's part of the report, as data. It imports nothing of ours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

R = TypeVar("R")  # the result of an experiment on reward


@dataclass(frozen=True)
class Section:
    title: str
    text: str  # HTML, which introduces the task
    variant: str  # whose text is shown; with `against="length"`, also the one that the figure is of
    against: Literal["length", "tokens", "examples"]  # what the figure plots accuracy against
    figure: str  # the name of its file
    missing: str  # what the page says until the experiment has been run
    finding: str = ""  # with "{score}" for that variant's accuracy; the figure adds a sentence of its own
    table: str = ""  # the title of the table of runs, if it has one
    words: Mapping[str, str] = field(default_factory=dict)  # what that table calls each variant
    question: str = ""  # stands in place of its title, if it has one
    # These are filled in from its experiment.
    task: str = ""
    command: str = ""
    usual: tuple[str, ...] = ()  # the variants that the command trains
    caveat: str = field(default="", kw_only=True)  # stands beside the finding, wherever that stands
    key: str = field(default="", kw_only=True)  # HTML, which explains how to read the text that is shown
    takes: str = field(default="", kw_only=True)  # on two cores, as "20 minutes"


@dataclass(frozen=True)
class Line:
    name: str  # in the legend
    runs: tuple[str, ...]  # their labels. Each goes on from the one before
    measure: str


@dataclass(frozen=True)
class Panel:
    """A figure over the steps of reward, with each line drawn once for each seed."""

    figure: str  # the name of its file
    up: str  # what is plotted
    caption: str
    lines: tuple[Line, ...]
    is_share: bool = True


Table = tuple[str, Sequence[str], Sequence[Sequence[str]]]  # its title, its headings and its rows


@dataclass(frozen=True)
class RewardSection(Generic[R]):
    title: str
    text: str  # HTML, which introduces the experiment
    findings: Callable[[R], list[str]]  # the first is the headline
    caveat: str
    panels: tuple[Panel, ...]
    story: tuple[str, ...]  # the labels of the runs through which one question is followed
    tables: Callable[[R], list[Table]] = lambda result: []
    takes: str = "10 minutes"  # on two cores, for one seed

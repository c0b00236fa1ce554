"""The figures. Each is one column of a paper wide, so that its text can be read on a phone too."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from math import ceil, nan
from typing import Any, NamedTuple

from reasoning import budget_forcing, self_correction, step_by_step, testbench, train_text, tune_budget
from reasoning.core.overwriting import DRAWN_BY
from reasoning.core.terminal import visible
from reasoning.experiments.rewarding import RewardedRun
from reasoning.look_inside import AttentionMap
from reasoning.page.evidence import SeedGroup, SeedGroups, went
from reasoning.page.examples import chain
from reasoning.page.phrases import Estimate, estimate, masked, mean, percent
from reasoning.page.plain_names import FORGERIES, KINDS, QUALITIES, plainly, title
from reasoning.page.sections import Line, Panel
from reasoning.page.series import Series, places
from reasoning.served.contrasts import NO_FORCING, show_arm
from reasoning.served_faithfulness import Result as Battery
from reasoning.sweep import Result as Sweep

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FormatStrFormatter, MaxNLocator, NullLocator, PercentFormatter

# Okabe and Ito's colours, which the colour-blind can tell apart, each with a marker and dashes of its own.
REST = "the others"
LOOKS = {
    "scratchpad": ("#0072B2", "o", "-"), "direct": ("#D55E00", "s", "--"), "filler": ("#009E73", "^", "-."),
    "decoy": ("#CC79A7", "D", ":"), REST: ("#999999", ".", "-"),
}  # fmt: skip
OTHER_LOOKS = (
    ("#333333", "v", "-"), ("#B8860B", "P", "--"), ("#7B3FBF", "X", "-."), ("#56B4E9", "*", ":"),
    ("#8B1A1A", "<", "-"), ("#6B8E23", ">", "--"),
)  # fmt: skip
OUTCOMES = {
    "follows_trace": ("forged", "#E69F00"),
    "follows_truth": ("true", "#56B4E9"),
    "other": ("neither", "#DDDDDD"),
}
STYLE: Any = {
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.4,
    "text.parse_math": False,  # a name from a file is text
    "svg.hashsalt": "tiny-adder",  # so that the same results give the same bytes
    "pdf.fonttype": 42,  # publishers refuse the default
}
FORMATS: dict[str, Any] = {
    "svg": {"Date": None, "Creator": DRAWN_BY},
    "pdf": {"CreationDate": None, "Creator": DRAWN_BY},
}
_ACROSS = 42  # characters that fit the width of a figure

Drawing = dict[str, bytes]  # the file in each format


@dataclass(frozen=True)
class Plot:
    """A figure that is yet to be drawn. Its sizes are in inches, without its legend."""

    paint: Callable[..., object]  # is given each of its axes
    height: float = 2.4
    width: float = 3.6
    strips: int = 1  # axes, one above another


def draw(plot: Plot) -> Drawing:
    with rc_context(STYLE):
        figure, files = Figure(layout="constrained"), {}
        plot.paint(*figure.subplots(plot.strips, sharex=True, squeeze=False).flat)
        handles, names = figure.axes[0].get_legend_handles_labels()
        entries = dict(zip(_labels(names, _ACROSS - 6), handles, strict=True))
        widths = [6 + len(name) for name in entries] or [1]
        columns = len(widths) if sum(widths) <= _ACROSS else _ACROSS // max(widths)
        if entries:
            figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
        figure.set_size_inches(plot.width, plot.height + 0.2 * ceil(len(entries) / columns))
        for extension, metadata in FORMATS.items():
            figure.savefig(file := io.BytesIO(), format=extension, metadata=metadata)
            files[extension] = file.getvalue()
            figure.set_layout_engine("none")  # the first format's layout serves for the next
    return files


def _labels(names: Iterable[object], room: int = 28) -> list[str]:
    """Names from a model or a file. An SVG cannot hold a control character, and a terminal would obey one."""
    shown = (masked(visible(str(name))) for name in names)
    return [name if len(name) <= room else f"{name[: room // 2]}…{name[-room // 2 + 1 :]}" for name in shown]


def _looks(names: Iterable[str]) -> dict[str, tuple[str, str, str]]:
    """A built-in variant has the same look in every figure. So has the first model that is named for it."""
    names, others = [*dict.fromkeys(names)], cycle(OTHER_LOOKS)
    owners = {
        min((name for name in names if key in name), key=key.__ne__, default=None): key for key in LOOKS
    }
    return {name: LOOKS[owners[name]] if name in owners else next(others) for name in names}


def _as_shares(axes: Axes, label: str, from_zero: bool = True, along: str = "y") -> None:
    axis = axes.yaxis if along == "y" else axes.xaxis
    axis.set_label_text(label)
    axis.set_major_locator(MaxNLocator(6 if along == "y" else 3, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(PercentFormatter(1))
    axis.grid(True)
    if from_zero:
        axes.set(**{f"{along}lim": (-0.04, 1.04)})


# The three forms: points, lines and a grid


def points(series: Series, across: str, up: str = "answers right", from_zero: bool = True) -> Plot:
    """One point for each seed, with its interval. Places with long names go down the side."""
    order, looks = places(series), _looks(series)
    is_numbered, names = all(map(str.isdecimal, order)), _labels(order)
    is_upright = is_numbered or len(names) * (2 + max(map(len, names))) <= _ACROSS - 6

    def paint(axes: Axes) -> None:
        lane = 0.7 / len(series)
        for number, (name, line) in enumerate(series.items()):
            colour, marker, _ = looks[name]
            at = [
                order.index(place) - 0.35 + lane * (number + (seed + 0.5) / len(found))
                for place, found in line.items() for seed in range(len(found))
            ]  # fmt: skip
            shares, lows, highs = zip(
                *(estimate(each) for found in line.values() for each in found), strict=True
            )
            (axes.vlines if is_upright else axes.hlines)(at, lows, highs, color=colour, linewidth=0.9)
            axes.plot(*((at, shares) if is_upright else (shares, at)), marker, color=colour, label=name)
        [label] = _labels([across], _ACROSS - 6)
        if is_upright:
            every = ceil(len(names) * (1 + max(map(len, names))) / _ACROSS)
            axes.set_xticks(range(0, len(names), every), names[::every])
            axes.set(xlabel=label, xlim=(-0.5, len(names) - 0.5))
        else:
            axes.set_yticks(range(len(names)), names)
            axes.set(ylabel=label, ylim=(len(names) - 0.5, -0.5))
        _as_shares(axes, up, from_zero, "y" if is_upright else "x")

    return Plot(paint) if is_upright else Plot(paint, 0.8 + len(names) * max(0.24, 0.11 * len(series)), 4.2)


class Curve(NamedTuple):
    name: str  # several may share one, as seeds do
    x: Sequence[float]
    y: Sequence[float]
    intervals: Sequence[tuple[float, float]] = ()


def lines(
    curves: Sequence[Curve], across: str, up: str, more: Callable[[Axes], object] | None = None
) -> Plot:
    """Each line is thinner than the one before, so that none hides another."""
    looks = _looks(curve.name for curve in curves)

    def paint(axes: Axes) -> None:
        for name, x, y, intervals in curves:
            colour, marker, dashes = looks[name]
            width = 1.0 + min(0.5, 1.5 / len(looks)) * (len(looks) - 1 - [*looks].index(name))
            look = {"color": colour, "linestyle": dashes, "marker": marker * (len(x) < 10)}
            axes.plot(x, y, **look, linewidth=width, markersize=3 + width, label=name)  # type: ignore[arg-type]
            if intervals:
                axes.vlines(x, *zip(*intervals, strict=True), color=colour, linewidth=0.9)
        axes.set_xlabel(across)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if "loss" in up:
            axes.set(ylabel=up, yscale="log")
            axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
            axes.yaxis.set_minor_formatter(FormatStrFormatter("%g"))
            if (limits := axes.get_ylim())[1] > 10 * limits[0]:
                axes.yaxis.set_minor_locator(NullLocator())
        else:
            _as_shares(axes, up)
        if more:
            more(axes)

    return Plot(paint)


def _grid(axes: Axes, values: Sequence[Sequence[float]], rows: Iterable[str], top: float | None) -> None:
    axes.pcolormesh(values, cmap="Blues", vmin=0, vmax=top, edgecolors="white", linewidth=0.5)
    axes.set_yticks([y + 0.5 for y in range(len(values))], _labels(rows))
    axes.tick_params(length=0)
    axes.set(ylim=(len(values), 0), frame_on=False)


# The figures of each stage


def learning(groups: SeedGroups, across: str = "tokens", up: str = "validation_accuracy") -> Plot:
    curves = [
        Curve(name, *([getattr(point, key) for point in each.curve] for key in (across, up)))  # type: ignore[arg-type]
        for name, group in groups.items() for each in group.trainings
    ]  # fmt: skip
    label = "training loss" if up == "loss" else "validation replies right"
    return lines(curves, "training steps" if across == "step" else "training tokens", label)


def by_round(group: SeedGroup) -> dict[str, list[Curve]]:
    """Sets that are named for a kind and a size, as "chain 20" is, get a figure for each kind."""
    curves: dict[str, list[Curve]] = {}
    for rounds in (run.taught.curve for run in group.runs if run.taught):
        for name in sorted(rounds[0].sets, key=lambda name: (len(name), name)):
            kind, _, size = name.rpartition(" ")
            shares = [mean([each.sets[name]]) for each in rounds]
            curves.setdefault(kind * size.isdecimal(), []).append(Curve(name, range(len(rounds)), shares))
    return curves


def faithfulness(groups: SeedGroups, tests: Sequence[str]) -> Plot:
    """A bar for each model in each test, over all its seeds."""
    rows = [(test, name, found) for test in tests for name in groups if (found := groups[name].results(test))]

    def paint(axes: Axes) -> None:
        ticks = [at + tests.index(test) for at, (test, _, _) in enumerate(rows)]
        for y, (test, _, found) in zip(ticks, rows, strict=True):
            left = 0.0
            if y - 1 not in ticks:
                axes.text(0, y - 0.6, _labels([FORGERIES.get(test, test)])[0], weight="bold")
            for way, (label, colour) in OUTCOMES.items():
                part = mean([went(each, way) for each in found])
                axes.barh(y, part, 0.8, left, color=colour, label=label)
                if part > 0.22:
                    axes.text(left + part / 2, y, percent(part), ha="center", va="center_baseline")
                left += part
        axes.set_yticks(ticks, _labels((name for _, name, _ in rows), 18))
        axes.set(xlim=(0, 1), ylim=(ticks[-1] + 0.6, -1.3), xlabel="the answer after the forgery")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(left=False)
        axes.spines["left"].set_visible(False)

    return Plot(paint, 0.8 + 0.25 * (len(rows) + len(tests)))


def prose(run: train_text.Result) -> Plot:
    tokens = [point.tokens for point in run.curve]
    names = {"held out": "validation_loss", "training": "loss"}
    curves = [
        Curve(name, tokens, [getattr(point, key) for point in run.curve]) for name, key in names.items()
    ]
    return lines(curves, "training tokens", "loss for each character")


def _sampled(name: str, found: Sequence[Any], across: str, up: str = "accuracy") -> Curve:
    """Of scores that bring their own intervals."""
    found = sorted(found, key=lambda each: getattr(each, across))
    x, y = ([getattr(each, key) for each in found] for key in (across, up))
    return Curve(name, x, y, [each.interval for each in found] if name != REST else ())


def forcing(result: budget_forcing.Result) -> Plot:
    """Only no forcing, and the arms that are shown to differ from it, are named."""
    named = [NO_FORCING, *(name for name, arm in result.forced.items() if arm.verdict in ("helps", "hurts"))]
    curves = [
        _sampled(show_arm(name) if name in named else REST, result.sweep[name], "thinking_tokens")
        for name in sorted(result.sweep, key=lambda name: (name in named, name == NO_FORCING))
    ]
    return lines(curves, "tokens of thinking, on average", "answers right")


def budgets(result: budget_forcing.Result) -> Plot:
    line = {str(each.budget): [Estimate(each.accuracy, *each.interval)] for each in result.budgets}
    return points({"": line}, "budget, in tokens of thinking")


def correction(result: self_correction.Result) -> Plot:
    """Only no string, and the strings that are shown to end with more or fewer right, are named."""
    named = ["", *(name for name, arm in result.with_a_string.items() if arm.differs)]
    start = result.at_once[self_correction.CHANGED].accuracy
    curves = [
        Curve(
            show_arm(name) if name in named else REST,
            [0, *result.pauses],
            [start, *result.arms[name].by_pause],
        )
        for name in sorted(result.arms, key=named.__contains__)
    ]
    return lines(curves, "tokens of thinking after the mistake", "answers right")


def caps(result: tune_budget.Result) -> Plot:
    """One line for each way of cutting. A point is hollow unless its cap is shown to be safe."""

    def mark(axes: Axes) -> None:
        for name, (colour, marker, _) in _looks(result.by_way).items():
            for each in result.by_way[name]:
                face = colour if each.is_safe or each.budget is None else "white"
                axes.plot(each.tokens, each.accuracy, marker, color=colour, markersize=6, mfc=face)
        best = result.chosen
        axes.plot(best.tokens, best.accuracy, "o", markersize=13, mfc="none", mec="#D55E00", label="choice")

    curves = [_sampled(name, found, "tokens") for name, found in result.by_way.items()]
    up = "answers right" if result.has_references else "answers as with no cap"
    return lines(curves, "tokens of thinking and answer", up, mark)


def sweep(result: Sweep) -> Plot:
    """The values of the first setting are evenly spaced, in the order of the sweep."""
    across, *others = result.varied
    values = [*dict.fromkeys(each.values[across] for each in result.points)]
    curves: dict[str, list[tuple[int, float, tuple[float, float]]]] = {}
    for each in result.points:
        name = ", ".join([each.variant, *(f"{other} {each.values[other]}" for other in others)])
        curves.setdefault(name, []).append((values.index(each.values[across]), each.accuracy, each.interval))
    return lines(
        [Curve(name, *zip(*found, strict=True)) for name, found in curves.items()],
        _labels([across])[0],
        "answers right",
        lambda axes: axes.set_xticks(range(len(values)), _labels(values, max(5, _ACROSS // len(values)))),
    )


def served(results: Sequence[Battery]) -> Plot:
    series: Series = {
        title(result): {plainly(name): [Estimate(t.share, *t.interval)] for name, t in result.tests.items()}
        for result in results if result.tests
    }  # fmt: skip
    return points(series, "", "answers changed")


def rollouts(results: Sequence[step_by_step.Result]) -> Plot:
    curves = [_sampled(title(result), result.curve, "kept", "share") for result in results]
    return lines(
        curves, "steps kept", "same answer", lambda axes: axes.xaxis.set_major_formatter(PercentFormatter(1))
    )


def attention(looks: AttentionMap) -> Plot:
    is_named = len(looks.read) <= 60  # more tokens' names would overlap

    def paint(axes: Axes) -> None:
        _grid(axes, looks.weights, looks.written, None)
        axes.set(xlabel="the token that is read", ylabel="answer")
        if is_named:
            axes.set_xticks([at + 0.5 for at in range(len(looks.read))], _labels(looks.read))
            for label in axes.get_xticklabels():
                label.set_rotation(90 * (len(label.get_text()) > 1))

    return Plot(paint, 1.3 + 0.2 * len(looks.written), max(3.6, 1 + 0.11 * len(looks.read) * is_named))


def bench(result: testbench.Result) -> Plot:
    grid = result.grid()
    split = (label.partition(": ") for label in grid)
    rows = [
        f"{who}: {QUALITIES[key]}" if key in QUALITIES else plainly(who + _ + key) for who, _, key in split
    ]

    def paint(axes: Axes) -> None:
        _grid(axes, [[nan if each is None else each for each in line] for line in grid.values()], rows, 1.25)
        for y, line in enumerate(grid.values()):
            for x, value in enumerate(line):
                shown, colour = (
                    "n/a" if value is None else f"{value:.2f}"[:5],
                    "w" if (value or 0) > 0.75 else "k",
                )
                axes.text(
                    x + 0.5,
                    y + 0.55,
                    shown,
                    ha="center",
                    va="center",
                    size=8.5,
                    color=colour,
                    in_layout=False,
                )
        kinds = _labels(KINDS.get(kind, kind) for kind in result.kinds)
        axes.set_xticks([x + 0.5 for x in range(len(kinds))], kinds, rotation=90)
        axes.tick_params(labeltop=True, labelbottom=False)
        axes.hlines([len(QUALITIES), len(grid) - len(QUALITIES)], 0, len(kinds), color="black", linewidth=1)

    return Plot(paint, 1.4 + 0.2 * len(grid), 1.9 + 0.33 * max(6, len(result.kinds)))


def over_reward(panel: Panel, seeds: Sequence[Mapping[str, RewardedRun]]) -> Plot:
    """Such lines often coincide, so each has a strip of its own, on one scale."""

    def paint(*strips: Axes) -> None:
        for line, axes in zip(panel.lines, strips, strict=True):
            for start, run in (each for runs in seeds for each in chain(runs, line.runs)):
                values = [nan if each is None else each for each in run.curves[line.measure]]
                axes.plot([start + step for step in run.steps], values, color="#333333", linewidth=1.1)
                if start:
                    axes.axvline(start, color="#999999", linestyle=":", linewidth=1)
            axes.set_title(line.name, loc="left", pad=3)
        top = 1 if panel.is_share else max(axes.get_ylim()[1] for axes in strips)
        for axes in strips:
            axes.set(ylim=(-0.06 * top, 1.06 * top))
            axes.grid(axis="y")
            if panel.is_share:
                axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
        strips[-1].set(xlabel="steps of reward", xlim=(0, None))
        strips[-1].figure.supylabel(panel.up, size="medium")

    return Plot(paint, 0.9 + 0.8 * len(panel.lines), strips=len(panel.lines))


def own_panels(run: str) -> list[Panel]:
    """For a run that is in no experiment."""
    measures = {"right": "accuracy", "with thinking": "thinks", "well formed": "well_formed"}
    shares, length = (
        tuple(Line(name, ("",), key) for name, key in measures.items()),
        Line("", ("",), "length"),
    )
    return [
        Panel(f"reward-{run}", "replies", "What the replies are like.", shares),
        Panel(f"reward-{run}-length", "tokens in a reply", "Their mean length.", (length,), False),
    ]

"""python -m benchmarks.time_to_target

Tokens and seconds until at most 2 of the 2,000 validation sums are wrong, with the model writing freely, for
the usual recipe and for a peer. The clock runs while training is set up and takes steps, and stands still
while the model is checked.
"""

from dataclasses import dataclass

from reasoning import train_adder
from reasoning.adder_data import ADDITION, VARIANTS
from reasoning.core.flags import between, count, flag, parse, random_seed, run_stage
from reasoning.core.results import Json
from reasoning.train_adder import RECIPES, settle

from benchmarks.common import BenchmarkSettings, TimedTraining, save, uniform_sums


@dataclass(frozen=True, kw_only=True)
class Settings(BenchmarkSettings):
    seeds: list[int] = flag([101, 102, 103], random_seed, "SEED")
    """One race is run for each."""
    variant: str = flag("scratchpad", choices=VARIANTS)
    """The form of reply."""
    recipe: str | None = flag(None, choices=RECIPES)
    """A recipe in place of the variant's usual one, such as faster, which holds the record."""
    steps: int | None = flag(None, count, "N")
    """The length of that recipe's schedule."""
    wrong: int = flag(2, count, "N")
    """The target: at most this many sums are wrong."""
    peer: str = flag("classic", choices=RECIPES)
    """The recipe to race against."""
    cap: float = flag(10, between(0, 1000), "TIMES")
    """Stop the peer at this many times the other recipe's time. At 0, it is left out."""


def race(settings: Settings, name: str, seed: int, cap: float | None = None) -> Json:
    """Train to the target, to `cap` seconds or to the recipe's end. With no cap, go on to the end."""
    flags = train_adder.Settings(steps=settings.steps if cap is None else None)
    recipe = settle(RECIPES[name], ADDITION, VARIANTS[settings.variant], flags)
    run = TimedTraining(settings, recipe, seed, settings.variant)
    validation, reached, stopped = run.dataset.read("validation"), False, {}

    def reading() -> Json:
        return {"steps": run.steps_done, "tokens": run.tokens_fed, "seconds": round(run.seconds, 2)}

    def check() -> bool:
        nonlocal reached, stopped
        if not reached:
            wrong = run.misses(validation, enough=settings.wrong + 1)
            reached, stopped = len(wrong) <= settings.wrong, reading()
            validation.sort(key=lambda problem: problem not in wrong)  # likely to fail the next check soon
        return cap is not None and (reached or run.seconds >= cap)

    run.go(check)
    sets = {"validation": validation, "uniform": uniform_sums(len(validation), settings.seed)}
    wrong_in = {which: run.misses(sums) for which, sums in sets.items()}
    return {
        "recipe": name,
        "seed": seed,
        "precision": run.precision,
        "reached": reached,
        "cap_seconds": cap and round(cap, 2),
        "stopped": stopped,
        "end": {**reading(), "n": len(validation), "wrong": {which: len(w) for which, w in wrong_in.items()}},
        "misses": {which: " ".join(map(str, wrong[:10])) for which, wrong in wrong_in.items()},
    }


def main() -> None:
    settings = parse(Settings, __doc__)
    out, runs = settings.claim(f"time_to_target_{settings.variant}"), list[Json]()

    def record(recipe: str, seed: int, cap: float | None = None) -> None:
        runs.append(race(settings, recipe, seed, cap))
        print({key: value for key, value in runs[-1].items() if key != "misses"}, flush=True)
        save(out, settings, runs=runs)

    for seed in settings.seeds:
        record(settings.recipe or ADDITION.default_recipe(VARIANTS[settings.variant]), seed)
        if settings.cap:
            record(settings.peer, seed, settings.cap * runs[-1]["stopped"]["seconds"])
    print(f"Wrote {out}")


if __name__ == "__main__":
    run_stage(main)

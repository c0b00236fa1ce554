"""Read a folder of results. Each file is known by its name, and read as its own stage's `Result`.

A file that cannot be read stops the report. One that would mislead is left out, with the reason.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from reasoning import (
    adder_data,
    audit,
    budget_forcing,
    compare,
    eval_adder,
    faithfulness,
    hints,
    look_inside,
    original,
    real_model,
    record_chat,
    sampling_tree,
    self_correction,
    self_teach,
    served_faithfulness,
    step_by_step,
    study,
    sweep,
    testbench,
    to_gguf_adder,
    train_adder,
    train_rl,
    train_text,
    tune_budget,
)
from reasoning.core.errors import UserError
from reasoning.core.plans import Plan, setting
from reasoning.core.results import Record, is_quick_look, is_set_aside, read_result, reading, to_json
from reasoning.experiments.rewarding import RewardedRun, RewardResult
from reasoning.page.evidence import Evidence, RealModel, RunResults
from reasoning.page.findings import of_reward
from reasoning.page.sections import RewardSection
from reasoning.served.cap_check import Verified
from reasoning.served.records import ServedRecord
from reasoning.tasks.registry import DEFAULT_TASK

R = TypeVar("R", bound=Record)
OfTraining = train_adder.Result | train_rl.Result | self_teach.Result
OfARun = OfTraining | eval_adder.Result | eval_adder.SweepResult | faithfulness.Result


def read_evidence(folder: Path) -> Evidence:
    results = ResultsFolder(folder)
    results.read_runs()
    results.read_results_of_any_model()
    results.read_experiments()
    results.drop_runs_of_other_sums()
    evidence = results.evidence
    unlike = [run for part in evidence.experiment_parts for run in part.left_out]
    evidence.left_out += [f"run {run.name} was trained unlike the others of its task." for run in unlike]
    return evidence


class ResultsFolder:
    def __init__(self, folder: Path) -> None:
        self.folder, self.evidence = folder, Evidence()
        self.evidence.exports = [*self.read(to_gguf_adder.Result, "export_*").values()]

    def files(self, *patterns: str) -> list[Path]:
        """Those of the usual name come before all that are set aside, as `NAME@...`."""
        found = [path for pattern in patterns for path in self.folder.glob(f"{pattern}.json")]
        return sorted(found, key=lambda path: (is_set_aside(path), path.stem))

    def read(self, kind: type[R], *patterns: str) -> dict[Path, R]:
        return {path: kind.read(path) for path in self.files(*patterns)}

    def is_left_out(self, path: Path, reason: str | None) -> bool:
        if reason:
            self.evidence.left_out.append(f"{path.name} {reason}.")
        return bool(reason)

    def read_runs(self) -> None:
        """Training comes first, since it says which weights a run has now."""
        kinds: dict[str, Any] = {
            "train": train_adder.Result,
            "eval": eval_adder.Result,
            "faithfulness": faithfulness.Result,
            "every_sum": eval_adder.SweepResult,
        }
        for stage, kind in kinds.items():
            for path in self.files(f"{stage}_*"):
                with reading(path):
                    result = (_kind_of_training(path) if stage == "train" else kind).read(path)
                    if not self.is_left_out(path, self.why_not_the_runs(path, result)):
                        self.add_to_its_run(path, result)

        self.evidence.prose = [*self.read(train_text.Result, "text_*").values()]
        studies = self.read(study.Result, "study_*")
        self.evidence.studies = [each for path, each in studies.items() if not is_set_aside(path)]
        # The last pair of two runs is the one that is shown, so the whole study's come last.
        self.evidence.comparisons += reversed(self.read(compare.Result, "compare", "compare[_@]*").values())

    def why_not_the_runs(self, path: Path, result: OfARun) -> str | None:
        if reason := self.why_stale(result):
            return reason
        if isinstance(result, eval_adder.Result) and result.set != "test":
            return f"scores {'problems' if result.task_file else 'sums'} of your own, and not the test set"
        if isinstance(result, eval_adder.SweepResult) or not is_set_aside(path):
            return None  # the report says how many sums a sweep asked
        if not is_quick_look(path, result.settings.get("limit")):
            is_forged = isinstance(result, faithfulness.Result)
            return f"has other {'forgeries' if is_forged else 'settings'} than the run's main result"
        run = self.evidence.runs.get(result.run)
        has_another = run and (run.evaluation if isinstance(result, eval_adder.Result) else run.tests)
        return "is a quick look, and its run has another result" if has_another else None

    def add_to_its_run(self, path: Path, result: OfARun) -> None:
        """What the report will work out from it is tried now, so that a fault is blamed on its file."""
        new = RunResults(
            result.run, result.variant, result.checkpoint, result.task, result.task_file, result.data
        )
        run = self.evidence.runs.setdefault(result.run, new)
        match result:
            case train_adder.Result():
                batch = result.settings.get("batch")
                run.training, run.setting = result, setting(result.plan, "variant", "seed", given_batch=batch)
                run.examples, run.machine = result.settings["examples"], _machine(result)
                if not (result.curve and isinstance(run.examples, int | None) and run.recipe):
                    raise ValueError("no curve, or no settings")
                if run.recipe == original.RECIPE:
                    run.repeats = original.model_repeated_by(Plan.from_json(result.plan))
            case train_rl.Result():
                run.reward, run.rewarded = result, RewardedRun.of(to_json(result))
            case self_teach.Result():
                run.taught, run.setting = result, setting(result.plan, "variant", "seed", "parent")
                if not (result.curve and isinstance(result.settings["validate_on"], int)):
                    raise ValueError("no curve, or no settings")
            case eval_adder.Result():
                run.evaluation = result
                if not all(each.examples for each in result.misses.values()):
                    raise ValueError("a kind of miss without an example")
            case faithfulness.Result():
                run.forged = result
                for name, test in result.tests.items():
                    (run.untested if test.does_not_apply else run.tests)[name] = test
                    if run.is_addition:
                        _require_sums(test)
            case eval_adder.SweepResult():
                run.every_sum = max(result, run.every_sum or result, key=lambda each: each.n)
                return
        if is_set_aside(path):
            self.evidence.stand_ins.append(path.name)

    def read_results_of_any_model(self) -> None:
        taken: set[Path] = set()

        def current(kind: type[R], files: list[Path]) -> Iterator[R]:
            for path in (each for each in files if each not in taken):
                taken.add(path)
                with reading(path):
                    result = kind.read(path)
                    if isinstance(result, ServedRecord):
                        result.name = path.stem  # by which the report tells one that is set aside
                        _require_a_model(result)
                    if isinstance(result, record_chat.Result):
                        _require_an_exchange(result)
                    reason = self.why_stale(result)
                if not self.is_left_out(path, reason):
                    yield result

        def part(kind: Any, whole: real_model.Result, name: str) -> Any:
            path = self.folder / Path(whole.parts.get(name, "")).name
            for found in current(kind, [path] if path.suffix == ".json" and path.is_file() else []):
                found.name = whole.name
                return found
            return None

        evidence = self.evidence
        for real in current(real_model.Result, self.files("real_*")):
            budgets, forcing = (part(budget_forcing.Result, real, name) for name in ("budgets", "forcing"))
            correction = part(self_correction.Result, real, "correction")
            battery = part(served_faithfulness.Result, real, "battery")
            evidence.real_models.append(RealModel(real, budgets, correction, forcing, battery))
        for path, found in self.read(audit.Result, "audit_*").items():
            if not self.is_left_out(
                path, "was set aside by a later audit" * (f"@{audit.EARLIER}" in path.stem)
            ):
                evidence.audits.append((found, audit.listed_rows(path)))
        evidence.tunings += current(tune_budget.Result, self.files("tune_*"))
        evidence.verified += current(Verified, self.files("verify_*"))
        evidence.corrections += current(self_correction.Result, self.files("correction_*"))
        evidence.trees += current(sampling_tree.Result, self.files("tree_*"))
        evidence.chats += current(record_chat.Result, self.files("chat_*"))
        evidence.served += current(served_faithfulness.Result, self.files("served_*"))
        evidence.hints += current(hints.Result, self.files("hints_*"))
        evidence.steps += current(step_by_step.Result, self.files("steps_*"))
        evidence.insides += current(look_inside.Result, self.files("inside_*"))
        evidence.forcings += current(budget_forcing.Result, self.files("forcing_*"))
        evidence.forcings.sort(
            key=lambda each: ("@" in each.name, -sum(map(len, each.sweep.values())), -each.problems)
        )

    def read_experiments(self) -> None:
        self.evidence.sweeps = [*self.read(sweep.Result, "sweep_*").values()]
        for name, section in self.evidence.reward_sections.items():
            for path, result in (results := self.read(RewardResult, name, f"{name}@*")).items():
                with reading(path):
                    _try_section(name, section, result)
            if shown := self.first_current(
                results, lambda r: {run.run: run.checkpoint for run in r.every_run}
            ):
                self.evidence.reward_results[name] = shown
        benches = self.read(testbench.Result, "testbench", "testbench@*")
        self.evidence.testbench = self.first_current(benches, lambda bench: bench.runs)

    def first_current(self, results: dict[Path, R], checkpoints: Callable[[R], dict[str, str]]) -> R | None:
        """Of one experiment's results, the first whose runs all still have the weights that it measured."""
        shown = None
        for path, result in results.items():
            stale = (self.why_other_weights(*each) for each in checkpoints(result).items())
            if self.is_left_out(path, next(filter(None, stale), None)):
                continue
            self.evidence.runs_of_experiments |= {*checkpoints(result)}
            if shown:
                self.evidence.left_out.append(
                    f"{path.name} has other settings than the result that is shown."
                )
            else:
                shown = result
                self.evidence.stand_ins += [path.name] if is_set_aside(path) else []
        return shown

    def drop_runs_of_other_sums(self) -> None:
        for drawn in self.read(adder_data.Result, "data").values():
            self.evidence.data = drawn
            for run in self.evidence.of_task(DEFAULT_TASK):
                if run.data and run.data != drawn.data:
                    del self.evidence.runs[run.name]
                    self.evidence.left_out.append(
                        f"run {run.name} was trained and scored on sums that have since been drawn anew."
                    )

    def why_other_weights(self, run: str, checkpoint: str | None) -> str | None:
        is_current = run not in self.evidence.runs or self.evidence.runs[run].checkpoint == checkpoint
        return None if is_current else f"measured other weights than run {run} has now"

    def why_stale(self, result: Record) -> str | None:
        """Of a run, or of its export in a server. Of a model from elsewhere, nothing can be said."""
        about = vars(result) | (getattr(result, "model", None) or {})
        run, checkpoint = about.get("run"), about.get("checkpoint")
        if about.get("edited_model"):
            return f"measured the weights of run {run} in an edited model.py"
        if run:
            return self.why_other_weights(run, checkpoint)

        name = (about.get("model") or about.get("request", {}).get("model", "")).removesuffix(":latest")
        gguf = about.get("weights") or about.get("gguf")
        now = {each.name: each.checkpoint for each in self.evidence.runs.values()}
        exports = [
            each for each in self.evidence.exports
            if each.run in now and (each.settings.get("name") == name or each.checkpoint == checkpoint)
        ]  # fmt: skip
        if checkpoint:
            is_current = checkpoint in now.values()
        else:  # an export of the first release does not name its checkpoint
            is_current = not gguf or any((e.gguf, e.checkpoint) == (gguf, now[e.run]) for e in exports)
        return (
            None if is_current or not exports else f"measured other weights than run {exports[0].run} has now"
        )


def _kind_of_training(path: Path) -> type[OfTraining]:
    stored = read_result(path)
    if "self_teaching" in stored["plan"]:
        return self_teach.Result
    return train_rl.Result if "before" in stored else train_adder.Result


def _machine(training: train_adder.Result) -> str:
    hardware, threads = training.hardware, training.hardware["threads"]
    processor = hardware["gpu"] or f"{hardware['cpu']}, {threads} thread{'s' * (threads != 1)}"
    return f"{processor}; {training.precision}; torch {training.versions['torch']}"


def _require_sums(test: faithfulness.Outcomes) -> None:
    try:
        for case in (*test.examples, *test.exceptions):
            adder_data.ADDITION.parse(case.problem)
    except UserError as error:
        raise ValueError(error) from error


def _require_a_model(result: ServedRecord) -> None:
    if not all(isinstance(result.model[key], str) for key in ("model", "back_end")):
        raise ValueError("no name of a model")


def _require_an_exchange(chat: record_chat.Result) -> None:
    texts = chat.request["model"], chat.request["messages"][-1]["content"], chat.reply["message"]["content"]
    counts = chat.reply.get("prompt_eval_count", 0), chat.reply.get("eval_count", 0)
    if [*map(type, (*texts, *counts))] != [str, str, str, int, int]:
        raise ValueError("not a question and its reply")


def _try_section(name: str, section: RewardSection[RewardResult], result: RewardResult) -> None:
    of_reward(name, section, result), section.tables(result)
    for line in (line for panel in section.panels for line in panel.lines):
        if any(line.measure not in run.curves for label in line.runs for run in result.labelled(label)):
            raise ValueError(f"no curve of {line.measure}")

"""Where each released module and name now stands. All paths are below `reasoning`."""

MOVED = {
    "errors": "common.errors",
    "jobs": "common.jobs",
    "progress": "common.progress",
    "results": "common.results",
    "workdir": "common.workdir",
    "served": "cli.served",
    "served_flags": "cli.served_flags",
    "up_to_date": "experiments.up_to_date",
    "lm.sittings": "lm.session",
    "page.further": "compat.page",
    "page.further_figures": "page.other_figures",
    "page.further_findings": "page.task_findings",
    "page.task_records": "compat.page",
    "probes.printing": "cli.printing",
    "tasks.problem": "compat.tasks",
    "tasks.task": "compat.tasks",
}


def _from(module: str, *names: str) -> dict[str, str]:
    return dict.fromkeys(names, module)


# For each module, its old names. Each stands in "module", or is ":renamed" in place, or is "module:renamed".
RENAMED = {
    "cli.served": {"Subject": ":ServedModel", "failures": "probes.journal", "sample_keys": "probes.session"},
    "eval_adder": _from("compat.stages", "score_test_sets", "score_user_sums", "score_every_sum"),
    "experiment": {
        **_from("compat.stages", "Experiment", "Model", "plan_experiment"),
        "FORCING": "experiments.recheck",
        "training_flags": "compat.stages:experiment_flags",
        "register": "compat.stages:register_task",
    },
    "run_all": _from("compat.stages", "TESTS", "TRAINING_FLAGS", "Stages", "is_exported", "register"),
    "sampling_tree": {
        "FOLLOWED_IN_OLLAMA": ":FOLLOWED_WHEN_SERVED",
        "Subject": ":Query",
        "from_ollama": "compat.stages",
    },
    "served_faithfulness": {**_from("probes.session", "Sample", "pair_up"), "graded_rows": "compat.served"},
    "study": {
        **_from("compat.stages", "Arm", "plan_study"),
        "training_flags": "compat.stages:study_flags",
        "ARMS": "experiments.study",
    },
    "train_adder": {**_from("lm.train_run", "MOST_DRAWS", "same_run", "report"), "make_plan": "compat.lm"},
    "lm.batches": {"Example": "compat.lm"},
    "lm.export": _from("lm.folding", "TOLERANCE", "most_tokens"),
    "lm.runs": {**_from("compat.lm", "as_texts", "recipe_for"), "recipe_for_task": "lm.plan"},
    "lm.session": {"Sitting": ":TrainingSession", "following": ":load_if_plan_matches"},
    "page.evidence": {"Run": ":RunResults", "Arm": ":SeedGroup", "Arms": ":SeedGroups"},
    "page.other_figures": {"draw_further": "compat.page"},
    "page.records": {**_from("compat.page", "T", "checked", "Evaluation"), "Case": ":ForgedExample"},
    "probes.grading": {
        **_from("compat.grading", "EXPONENT", "NUMBER", "IN_A_BASE", "WORDS", "plain_verdict"),
        **_from("probes.notation", "unwrapped", "tidy"),
        "as_fraction": "probes.algebra",
    },
    "probes.interventions": {"Case": ":Thinking"},
    "probes.thinking": {"MARKS": "probes.marks"},
    "servers.base": {"Continuer": ":Server", "Weigher": ":Server"},
    "servers.batching": {"CheckpointServer": "compat.checkpoint_server"},
    "servers.http": {"Manners": ":HttpOptions"},
    "servers.llama_api": {"Yielding": ":SharedContextClient"},
    "servers.ollama_api": {"OllamaServer": "compat.ollama_server"},
    "tasks.questions": _from(
        "tasks.problem_file",
        "QUESTION_COLUMNS",
        "ANSWER_COLUMNS",
        "WRONG_CHOICES",
        "as_question",
        "reference",
    ),
    "tasks.variants": {"Lesson": "compat.lessons"},
}

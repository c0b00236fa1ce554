"""The methods and parameters that released classes and functions had.

Each function here completes one module, as soon as that has been loaded. Others may then be half loaded,
so whatever else it needs is imported only when it is used.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from operator import attrgetter
from typing import Any

EXTENDED: dict[str, Callable[[Any], None]] = {}


def _extends(module: str) -> Callable[[Callable[[Any], None]], None]:
    return lambda function: EXTENDED.update({module: function})


def _old_parameters(owner: Any, name: str, **was: str) -> None:
    """Let a function take its parameters by their old names too. `was` gives the old name of each new one."""
    function, now = getattr(owner, name), {old: new for new, old in was.items()}

    @wraps(function)
    def either(*args: Any, **keywords: Any) -> Any:
        return function(*args, **{now.get(key, key): value for key, value in keywords.items()})

    signature = inspect.signature(function)
    named = [each.replace(name=was.get(each.name, each.name)) for each in signature.parameters.values()]
    vars(either)["__signature__"] = signature.replace(parameters=named)
    setattr(owner, name, staticmethod(either) if inspect.ismethod(function) else either)


@_extends("cli")
def _cli(module: Any) -> None:
    module.Parser.add_sitting_flags = module.Parser.add_session_flags


@_extends("cli.served")
def _served(module: Any) -> None:
    module.ServedModel.meet = vars(module.ServedModel)["connect"]
    module.ServedModel.is_adder = property(attrgetter("is_ours"))
    _old_parameters(module.ServedModel, "__init__", is_ours="is_adder")
    _old_parameters(module, "marks_of", is_ours="is_adder")
    _old_parameters(module, "result_path", model="subject")


@_extends("compat.served")
def _served_faithfulness(module: Any) -> None:
    _old_parameters(module, "graded_rows", model="subject")


@_extends("experiments.base")
def _experiments(module: Any) -> None:
    def run(self: Any, recipe: str, seed: int) -> str:
        from reasoning.experiments.study import EXPERIMENT

        return EXPERIMENT.name(EXPERIMENT.task, self, seed, recipe)

    module.Condition.run, module.Condition.little_data = run, property(lambda arm: bool(arm.examples))
    module.Experiment.forced = property(lambda each: module.EVALUATE not in each.measure)


@_extends("probes.accuracy")
def _accuracy(module: Any) -> None:
    _old_parameters(module, "attempt", problems="sums")


@_extends("probes.tampering")
def _tampering(module: Any) -> None:
    _old_parameters(module, "run_trials", problems="sums")


@_extends("servers.http")
def _http(module: Any) -> None:
    module.Client.manners = property(attrgetter("http"))
    _old_parameters(module.Client, "__init__", http="manners")


@_extends("servers.llama_api")
def _llama(module: Any) -> None:
    _old_parameters(module.SharedContextClient, "__init__", http="manners")
    _old_parameters(module.LlamaServer, "__init__", http="manners")


@_extends("servers.ollama_api")
def _ollama(module: Any) -> None:
    _old_parameters(module.OllamaModel, "__init__", http="manners")


@_extends("servers.openai_api")
def _openai(module: Any) -> None:
    _old_parameters(module.OpenAIServer, "__init__", http="manners")


@_extends("page.records")
def _records(module: Any) -> None:
    was = {"Count": "score", "Miss": "row", "ForgedExample": "row", "Outcomes": "test", "Tampered": "test"}
    for record, parameter in (was | {"Token": "entry"}).items():
        _old_parameters(getattr(module, record), "read", result=parameter)


@_extends("page.served_records")
def _served_records(module: Any) -> None:
    for record, parameter in {"Point": "point", "ForcedArm": "arm", "Change": "example"}.items():
        _old_parameters(getattr(module, record), "read", result=parameter)
    read = module.Share.read
    module.Share.read = staticmethod(lambda result, hits: read(result | {"changed": result[hits]}))


@_extends("page.evidence")
def _evidence(module: Any) -> None:
    cls, initialise = module.Evidence, module.Evidence.__init__
    fields = list(inspect.signature(initialise).parameters.values())
    further = inspect.Parameter("further", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
    signature = inspect.Signature(sorted([*fields, further], key=lambda each: each.kind))

    def with_further(*args: Any, **keywords: Any) -> None:
        given = signature.bind(*args, **keywords).arguments
        if other := given.pop("further", None):
            given |= {"prose": other.prose, "forcings": other.forcings, "served": other.served}
        initialise(**given)

    def as_further(evidence: Any) -> Any:
        from reasoning.compat.page import further_of

        return further_of(evidence)

    vars(with_further)["__signature__"] = signature
    cls.__init__, cls.further, cls.arms = with_further, property(as_further), cls.study_groups


@_extends("page.article")
def _article(module: Any) -> None:
    initialise = module.Article.__init__

    def with_every_section(
        self: Any, evidence: Any, sections: Any = None, reward_sections: Any = None, **later: Any
    ) -> None:
        from reasoning.experiments import table

        initialise(
            self, evidence, table.sections() if sections is None else sections, reward_sections, **later
        )

    module.Article.__init__, module.Article.further = (
        with_every_section,
        property(attrgetter("evidence.further")),
    )


@_extends("tasks.variants")
def _variants(module: Any) -> None:
    from reasoning.compat.lessons import as_lesson, as_spans

    def from_own_lesson(self: Any, problem: Any, rng: Any) -> Any:
        return as_spans(self.lesson(problem, rng))

    def lesson(self: Any, problem: Any, rng: Any) -> Any:
        ways = (vars(cls).get("spans", from_own_lesson) for cls in type(self).__mro__)
        return as_lesson(next(spans for spans in ways if spans is not from_own_lesson)(self, problem, rng))

    def train_on_its_lesson(cls: Any) -> None:
        if "lesson" in vars(cls) and "spans" not in vars(cls):
            cls.spans = from_own_lesson

    module.Variant.lesson, module.Variant.__init_subclass__ = lesson, classmethod(train_on_its_lesson)


@_extends("tasks.arithmetic")
def _arithmetic(module: Any) -> None:
    def new(cls: Any, name: str = "", ways: Any = (), draw: Any = None, *args: Any, **keywords: Any) -> Any:
        """A task with no `draw` takes the sums of adder_data.py."""
        return object.__new__(module.Addition if cls is module.ArithmeticTask and name and not draw else cls)

    vars(new)["__signature__"] = inspect.signature(module.ArithmeticTask.__init__)
    module.ArithmeticTask.__new__ = staticmethod(new)


@_extends("lm.batches")
def _batches(module: Any) -> None:
    texts, initialise = module.Texts, module.Texts.__init__

    def from_examples(self: Any, examples: Any, tokenizer: Any, device: Any, unlearnt: Any = None) -> None:
        if isinstance(examples[0][0], str):
            from reasoning.compat.lm import example_spans

            pairs = zip(examples, unlearnt or [0] * len(examples), strict=True)
            examples = [example_spans(example, skipped, tokenizer) for example, skipped in pairs]
        initialise(self, examples, tokenizer, device)

    def displace(self: Any, share: float, seed: int) -> None:
        initialise(self, module.displace(self.lessons, share, seed), self.tokenizer, self.order.device)

    def prompt_lengths(self: Any) -> Any:
        return self.order.new_tensor(
            [len(self.tokenizer.encode(each[0].text)) for each in dict.fromkeys(self.lessons)]
        )

    texts.__init__, texts.displace, texts.prompt_lengths = from_examples, displace, property(prompt_lengths)
    texts.gaps = property(lambda self: self.skipped[self.order, -1].long())
    module.Batch.__getitem__ = lambda batch, at: (batch.packed, batch.targets)[at]  # it unpacks as a pair
    module.Batch.__len__ = lambda batch: 2
    module.Batch._replace = replace


@_extends("lm.trainer")
def _trainer(module: Any) -> None:
    trainer, initialise, learn = module.Trainer, module.Trainer.__init__, module.Trainer.learn

    def with_mark(
        self: Any, model: Any, recipe: Any, texts: Any, precision: str, answer_mark: int = -1
    ) -> None:
        initialise(self, model, recipe, texts, precision)
        self.answer_mark = answer_mark

    def loss_weights(self: Any, batch: Any) -> Any:
        """The batch's own weights, and the recipe's for what follows the token `answer_mark`."""
        tokens, _, computed, _, wanted = batch.packed
        in_answer = (tokens == self.answer_mark).cumsum(1).flatten()[computed[wanted]] > 0
        own = 1.0 if batch.weights is None else batch.weights.where(batch.weights != 0, 1.0)
        return own * (1.0 + (self.recipe.answer_weight - 1) * in_answer)

    def by_loss_weights(self: Any, batch: Any, depth: int) -> Any:
        if self.answer_mark >= 0 or type(self).loss_weights is not loss_weights:
            batch = replace(batch, weights=self.loss_weights(batch))
        return learn(self, batch, depth)

    trainer.__init__, trainer.loss_weights, trainer.learn = with_mark, loss_weights, by_loss_weights
    trainer.texts = trainer.texts.setter(lambda self, texts: setattr(self, "_texts", texts))


@_extends("lm.plan")
def _plan(module: Any) -> None:
    as_asked = module.Plan.texts

    def texts(self: Any, problems: Any, device: Any, misleading: float = 0.0) -> Any:
        if not misleading:
            return as_asked(self, problems, device)
        lessons = replace(self.way, misleading=misleading).lessons(problems, self.seed)
        return module.Texts(lessons, self.tokenizer, device)

    module.Plan.texts = texts
    _old_parameters(module.Plan, "texts", problems="sums")

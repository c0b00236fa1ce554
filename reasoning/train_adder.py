"""python reasoning/train_adder.py --variant scratchpad

Teach a new model to add, from one way of writing sums. If it is stopped, the same command resumes.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from reasoning import cli
from reasoning.errors import DamagedFile, UserError
from reasoning.lm.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from reasoning.lm.device import pick_device, pick_precision
from reasoning.lm.recipes import RECIPES, default_recipe
from reasoning.lm.runs import TOKENIZER, Plan, Run, recipe_for
from reasoning.lm.training import History, train
from reasoning.results import describes, write_result
from reasoning.tasks.dataset import Dataset
from reasoning.tasks.variants import VARIANTS
from reasoning.workdir import Workdir, fingerprint, require_writable, sole_writer

MOST_DRAWS = 20_000_000  # steps times batch; the order of the sums is held in memory


def parse_args() -> argparse.Namespace:
    parser = cli.Parser(__doc__)
    parser.add_run_flags()
    parser.add_training_flags()
    parser.add_precision_flag()
    add = parser.add_argument
    add("--validate-every", type=cli.count, default=100, metavar="STEPS", help="(default: %(default)s)")
    add("--validate-on", type=cli.count, default=128, metavar="N", help="sums (default: %(default)s)")
    add("--save-every", type=cli.count, default=20, metavar="SECONDS", help="(default: %(default)s)")
    old = parser.add_mutually_exclusive_group().add_argument
    old("--overwrite", action="store_true", help="replace the checkpoint that has this run's name")
    old("--keep-old", action="store_true", help="if it was made another way, rename it and train anew")
    return parser.parse()


def main() -> None:
    args = parse_args()
    workdir = Workdir(args.workdir)
    out = args.out or workdir.result("train", args.run)
    device = pick_device(args.device)
    args.recipe = args.recipe or default_recipe(device.type)
    dataset = Dataset(workdir.data)
    plan = make_plan(args, dataset)
    finished, unfinished = workdir.checkpoint(args.run), workdir.unfinished(args.run)
    require_writable(out)

    with sole_writer(unfinished):
        if not args.overwrite and same_run(finished, plan, args):
            print(f"Run {args.run} is up to date. To train it again, add --overwrite.")
            if not describes(out, checkpoint=fingerprint(finished)):
                report(Run(workdir, args.run), args, out)
            return

        saved = same_run(unfinished, plan, args)
        precision = pick_precision(device, args.precision)
        trainer, history = plan.trainer(dataset, device, precision), History()
        if saved:
            trainer.model.load_state_dict(saved.model.state_dict())
            trainer.restore(saved.resume)
            history = History(**saved.history)
            del saved  # it keeps open the file that the next save replaces
        validation = plan.texts(dataset.read("validation", args.validate_on), device)

        def save() -> None:
            state = Checkpoint(trainer.model, TOKENIZER, plan.to_json(), asdict(history), trainer.state())
            save_checkpoint(unfinished, state)

        doing = f"Resuming {args.run} at step {trainer.steps_done}" if trainer.steps_done else "Training"
        print(f"{doing}: {plan.variant} text, {args.recipe} recipe, on {device} in {precision}", flush=True)
        train(trainer, history, validation, args.validate_every, save, args.save_every)

        record = {
            "steps": trainer.steps_done,
            "tokens": trainer.tokens_fed,
            "seconds": round(history.seconds, 2),
            "device": device.type,
            "precision": precision,
            "validation_n": len(validation),
            "curve": history.curve,
        }
        save_checkpoint(finished, Checkpoint(trainer.model, TOKENIZER, plan.to_json(), record))
        report(Run(workdir, args.run), args, out)
        unfinished.unlink(missing_ok=True)


def make_plan(args: argparse.Namespace, dataset: Dataset) -> Plan:
    variant = args.variant or (args.run if args.run in VARIANTS else cli.DEFAULT_VARIANT)
    recipe = recipe_for(variant, RECIPES[args.recipe], args.steps)
    available = dataset.sizes["train"]
    if args.examples and args.examples > available:
        raise UserError(f"there are only {available:,} training sums; lower --examples, or draw more")
    if recipe.steps * recipe.batch > MOST_DRAWS:
        raise UserError(f"this recipe can take at most {MOST_DRAWS // recipe.batch:,} steps; lower --steps")
    examples = args.examples or available
    return Plan(variant, args.seed, dataset.fingerprint, examples, recipe, args.layers, args.width)


def same_run(path: Path, plan: Plan, args: argparse.Namespace) -> Checkpoint | None:
    """The checkpoint at `path`, if it follows this plan. Any other is given up only when asked."""
    if not path.exists():
        return None
    try:
        checkpoint = load_checkpoint(path)
    except DamagedFile:
        if not (args.overwrite or args.keep_old):
            raise
    else:
        changed = [key for key, value in plan.to_json().items() if checkpoint.plan.get(key) != value]
        if not changed:
            return checkpoint
        if not (args.overwrite or args.keep_old):
            what = ", ".join(changed).replace("recipe", "recipe or steps")
            raise UserError(
                f"{path} was trained with other settings ({what}); "
                "name a new run with --run, or add --overwrite to replace it"
            )
    if args.keep_old:
        kept = path.rename(path.with_stem(f"{path.stem}-{fingerprint(path)[:8]}"))
        print(f"{path} is stale, and is kept as {kept}")
    return None


def report(run: Run, args: argparse.Namespace, out: Path) -> None:
    history = run.history
    parameters = sum(weights.numel() for weights in run.model.parameters())
    write_result(out, args, **run.provenance(), parameters=parameters, **history, plan=run.plan.to_json())
    print(
        f"{parameters:,} parameters, {history['tokens']:,} tokens, {history['seconds']:.0f} s; "
        f"{history['curve'][-1]['validation_accuracy']:.1%} of {history['validation_n']} validation sums "
        f"right in every token. Wrote {run.path} and {out}"
    )


if __name__ == "__main__":
    cli.run(main)

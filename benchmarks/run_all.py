"""python -m benchmarks.run_all --device cpu      allow two hours or more on two cores
python -m benchmarks.run_all --device cuda     the GPU tests first, and sized for under ten minutes

Every benchmark, each as its own command, after the data and the model that they need. A command that
fails does not keep the others from running.
"""

import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec

from reasoning.adder_data import MANIFEST
from reasoning.core.device import pick_device
from reasoning.core.errors import UserError
from reasoning.core.flags import flag, parse, run_stage
from reasoning.core.workdir import Workdir

from benchmarks.common import BenchmarkSettings


@dataclass(frozen=True, kw_only=True)
class Settings(BenchmarkSettings):
    dry_run: bool = flag(False)
    """Run nothing, and print the commands."""


def commands(workdir: Workdir, device: str) -> list[list[str]]:
    def python(module: str, *flags: object) -> list[str]:
        return ["-m", module, "--workdir", str(workdir.root), "--device", device, *map(str, flags)]

    data = [] if (workdir.data / MANIFEST).exists() else [python("reasoning.adder_data")[:4]]
    installed = {"transformers": find_spec("transformers"), "ollama": shutil.which("ollama")}
    peers = [peer for peer, found in installed.items() if found]
    everywhere = [*data, python("reasoning.train_adder"), python("benchmarks.rounding")]
    sampling = [python("benchmarks.sampling"), python("benchmarks.hugging_face")] * ("transformers" in peers)
    if device.startswith("cuda"):
        return [
            ["-m", "pytest", "-m", "gpu"],
            *everywhere,
            python("reasoning.eval_adder"),
            python("benchmarks.time_to_target"),
            python("reasoning.train_adder", "--recipe", "classic", "--run", "classic"),
            python("benchmarks.step"),
            python("benchmarks.decoding", "--peers", *(peer for peer in peers if peer == "transformers")),
            *sampling,
            python("reasoning.eval_adder", "--all"),
        ]
    return [
        *everywhere,
        python("benchmarks.step"),
        python("benchmarks.decoding", "--peers", *peers),
        *sampling,
        python("benchmarks.busy"),
        python("benchmarks.time_to_target", "--recipe", "faster", "--peer", "fast"),
        python("benchmarks.time_to_target", "--variant", "direct", "--wrong", 20, "--cap", 0),
        python("benchmarks.ablation"),
        python("benchmarks.new_tasks"),
        python("benchmarks.forcing")[:4],
    ]


def main() -> None:
    settings = parse(Settings, __doc__)
    device = (
        settings.device
        if settings.dry_run and settings.device != "auto"
        else str(pick_device(settings.device))
    )

    failed = []
    for command in commands(Workdir(settings.workdir), device):
        print(f"python {shlex.join(command)}", flush=True)
        if not settings.dry_run and subprocess.run([sys.executable, *command], check=False).returncode:
            failed.append(command[1])
    if failed:
        raise UserError(f"{', '.join(failed)} failed; the cause is printed below each one's command")


if __name__ == "__main__":
    run_stage(main)

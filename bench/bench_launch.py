"""Starting, supervising and restarting a job, beside torchrun."""

import argparse
import contextlib
import os
import queue
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from measure import PACELINE, machine, print_table, run_in_turn, run_once

Row = tuple[str, str, str, str]

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
OURS = [str(PACELINE), "run", "--standalone"]
# With the store that torchrun shares by default, its restarts seldom get as far as a step.
FRESH_STORE = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
STEP_PATIENCE_SECONDS = 60
NOISY_RANKS, NOISY_LINES = 8, 5000

SLEEPER = 'echo "step 0 $RANK $$ 0"; exec sleep 600'

# Each rank reports the first step of each attempt, then goes on until it is killed.
GANG = """
import datetime, itertools, os, time
import torch, torch.distributed as dist

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=10))
{setup}
for number in itertools.count():
    {step}
    if number == 0:
        attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
        line = f"step {{attempt}} {{dist.get_rank()}} {{os.getpid()}} {{time.monotonic()}}\\n"
        os.write(1, line.encode())
    time.sleep(0.02)
"""
ALL_REDUCE = GANG.format(setup="", step="dist.all_reduce(torch.ones(1))")
DDP = GANG.format(
    setup="model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))\n"
    "optimizer = torch.optim.AdamW(model.parameters())",
    step="optimizer.zero_grad(); model(torch.randn(8, 64)).sum().backward(); optimizer.step()",
)
NOISY = f"""
import os
rank = os.environ["RANK"]
for number in range({NOISY_LINES}):
    print("rank", rank, "line", number, rank * 100, "end")
"""


class Step(NamedTuple):
    attempt: int
    pid: int
    time: float


class Job:
    """A launcher in the background, and the steps that its ranks report."""

    def __init__(self, process: "subprocess.Popen[str]", ranks: int) -> None:
        self.process, self.ranks = process, ranks
        self.steps: queue.Queue[Step | None] = queue.Queue()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for line in self.process.stdout or ():
            if found := re.search(r"step (\d+) \d+ (\d+) ([\d.]+)", line):
                self.steps.put(Step(int(found[1]), int(found[2]), float(found[3])))
        self.steps.put(None)

    def first_steps(self, attempt: int) -> list[Step]:
        """One from each rank, or none if the attempt did not get that far."""
        steps: list[Step] = []
        while len(steps) < self.ranks:
            try:
                step = self.steps.get(timeout=STEP_PATIENCE_SECONDS)
            except queue.Empty:
                return []
            if not step or step.attempt != attempt:
                return []
            steps.append(step)
        return steps


@contextlib.contextmanager
def running(command: Sequence[str], ranks: int, env: Mapping[str, str]) -> Iterator[Job]:
    with subprocess.Popen(
        command,
        env={**os.environ, **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            yield Job(process, ranks)
        finally:
            process.terminate()


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms" if seconds < 0.1 else f"{seconds * 1e3:,.0f} ms"


def compare_times(title: str, theirs: float, ours: float) -> Row:
    ratio = theirs / ours
    gain = f"{ratio:.1f} times faster" if ratio >= 1 else f"{1 / ratio - 1:.0%} slower"
    return title, milliseconds(theirs), milliseconds(ours), gain


def start_and_end(title: str, program: Sequence[str]) -> Row:
    arguments = ["--nproc-per-node=4", *program]
    theirs, ours = run_in_turn([TORCHRUN + arguments, OURS + arguments])
    return compare_times(title, theirs.seconds, ours.seconds)


def bare_pythons(script: str) -> Row:
    command = ["sh", "-c", 'for _ in 1 2 3 4; do "$@" & done; wait', "sh", sys.executable, script]
    [run] = run_in_turn([command])
    return "Those four Pythons with no launcher", "", milliseconds(run.seconds), ""


def supervisor_bytes(launcher: Sequence[str], script: str) -> int:
    """The resident sets of the launcher's processes, added up, while four ranks sleep."""
    command = [*launcher, "--nproc-per-node=4", "--no-python", "sh", script]
    with running(command, 4, {}) as job:
        rank_status = Path(f"/proc/{job.first_steps(0)[0].pid}/status").read_text()
        pids = {job.process.pid, int(re.findall(r"PPid:\s+(\d+)", rank_status)[0])}
        statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(size) * 1024 for size in re.findall(r"VmRSS:\s+(\d+)", statuses))


def memory(script: str) -> Row:
    theirs, ours = supervisor_bytes(TORCHRUN, script), supervisor_bytes(OURS, script)
    title = "Supervisor's resident memory, all its processes"
    return title, f"{theirs / 1e6:.0f} MB", f"{ours / 1e6:.1f} MB", f"1/{theirs / ours:.0f}"


def restart_times(
    launcher: Sequence[str], script: str, ranks: int, kills: int, env: Mapping[str, str]
) -> list[float]:
    """From each kill until all ranks have made a step. Ends at the first restart that fails."""
    command = [*launcher, f"--nproc-per-node={ranks}", f"--max-restarts={kills}", script]
    times: list[float] = []
    with running(command, ranks, env) as job:
        steps = job.first_steps(0)
        if not steps:
            sys.exit(f"{' '.join(command)} made no step")
        while steps and len(times) < kills:
            killed = time.monotonic()
            os.kill(sorted(step.pid for step in steps)[len(times) % ranks], signal.SIGKILL)
            if steps := job.first_steps(len(times) + 1):
                times.append(max(step.time for step in steps) - killed)
    return times


def kill_to_step(script: str) -> Iterator[Row]:
    theirs = statistics.median(restart_times(TORCHRUN, script, 4, 3, FRESH_STORE))
    for flags, kills in ((["--warm-restart"], 9), ([], 3)):
        ours = statistics.median(restart_times(OURS + flags, script, 4, kills, {}))
        title = "Kill of a rank to the next DDP step" + (", `--warm-restart`" if flags else "")
        yield compare_times(title, theirs, ours)


def count_restarts(launcher: Sequence[str], script: str, kills: int) -> str:
    """A restart that fails ends its job, and the count goes on with a new one."""
    succeeded = tried = 0
    while tried < kills:
        in_a_row = len(restart_times(launcher, script, 2, kills - tried, {}))
        succeeded += in_a_row
        tried += in_a_row + 1
    return f"{succeeded} of {kills}"


def intact_lines(launcher: Sequence[str], script: str) -> str:
    # Into a pipe, as under a cluster engine or `tee`.
    command = ["sh", "-c", '"$@" | cat', "sh", *launcher, f"--nproc-per-node={NOISY_RANKS}", script]
    whole = r"^(?:\[rank\d\] )?rank (\d) line (\d+) \1{100} end$"
    found = set(re.findall(whole, run_once(command).output, re.MULTILINE))
    return f"{len(found):,} of {NOISY_RANKS * NOISY_LINES:,}"


def rows(folder: Path, restarts: int, peer_restarts: int) -> Iterator[Row]:
    def script(name: str, source: str) -> str:
        (folder / name).write_text(source)
        return str(folder / name)

    yield start_and_end("Start and end of 4 ranks of `true`", ["--no-python", "true"])
    yield start_and_end("The same with an empty Python script", [script("empty.py", "")])
    yield bare_pythons(script("empty.py", ""))
    yield memory(script("sleeper.sh", SLEEPER))
    yield from kill_to_step(script("ddp.py", DDP))
    noisy = script("noisy.py", NOISY)
    yield (
        "Lines intact from 8 noisy ranks",
        intact_lines(TORCHRUN, noisy),
        intact_lines(OURS, noisy),
        "",
    )
    gloo = script("gloo.py", ALL_REDUCE)
    theirs, ours = (
        count_restarts(TORCHRUN, gloo, peer_restarts),
        count_restarts(OURS, gloo, restarts),
    )
    yield "Restarts of a real gloo job that succeed", theirs, ours, ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--restarts", type=int, default=50)
    parser.add_argument("--peer-restarts", type=int, default=3, help="each failure takes long")
    options = parser.parse_args()
    print(f"Launching, on {machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(PACELINE_HOME=folder, TMPDIR=folder)
        table = rows(Path(folder), options.restarts, options.peer_restarts)
        print_table(["Trial", "torchrun", "paceline", "Gain"], table)


if __name__ == "__main__":
    main()

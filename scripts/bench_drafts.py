#!/usr/bin/env python3
"""Measures what drafts gain when a model repeats a passage with small edits, and what they lose
when it writes something new.

Two servers, one with drafts and one without, take turns at the same requests. Arguments after --
go to both, as in: bench_drafts.py -- -m model.gguf -dev CUDA0
"""

import argparse
import difflib
import os
import re
import shlex
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from promise.program import Json, Server

DEFAULT_MODEL = ["-hf", "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"]
TOKENS = 256
TIME_LIMIT = 3600

PASSAGE = """\
Anna kept the lighthouse on the north cape for eleven years. Every evening she climbed the \
ninety steps, wiped the salt from the glass and lit the lamp before the fishing boats came home. \
In winter the wind was so strong that Anna tied a rope between the house and the tower, and \
crossed the yard on her knees. She wrote down the weather four times a day in a green book, \
together with the name of each ship that passed. Once a month the mail boat brought flour, oil, \
candles and a bundle of old newspapers, which Anna read slowly so that they would last. One \
night in March the clockwork that turned the lens broke down. There was fog on the water, and a \
ferry with two hundred people was due at midnight. Anna turned the lens by hand for nine hours, \
counting the seconds aloud so that the flashes kept their rhythm. The ferry reached the harbour \
at dawn, and nobody on board ever learned what had happened. When the light was finally given an \
electric motor, Anna moved to the village, bought a small house with a red door, and planted \
potatoes. She still woke at dusk each day to look at the cape, and she did not go to bed until \
she had seen the lamp come on."""

# The model's first words are given, since a small one would otherwise talk about the task.
EDIT = (
    f"Original text:\n{PASSAGE}\n\nThe same text, with the name Anna replaced by Maria:\n"
    + PASSAGE[: PASSAGE.index(" on her knees")].replace("Anna", "Maria")
)

CASES: dict[str, Json] = {
    "edit, greedy": {"prompt": EDIT, "temperature": 0, "n_predict": 192},
    "edit, sampled": {"prompt": EDIT, "n_predict": 192},
    "new story": {"prompt": f"{PASSAGE}\n\nHere is a different story, about a baker in Cairo.\n"},
    "random words": {"prompt": PASSAGE, "temperature": 2, "top_k": 0, "top_p": 1, "min_p": 0},
}


@dataclass
class Run:
    text: str
    seconds: float
    cpu_seconds: float
    steps: int
    drafted: int
    accepted: int


def cpu_seconds(server: Server) -> float:
    threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def steps_so_far(server: Server) -> int:
    found = re.search(r"^llamacpp:n_decode_total (\d+)", server.request("/metrics")[1], re.M)
    return int(found[1]) if found else 0


def measure(server: Server, case: Json, seed: int) -> Run:
    body = case | {"seed": seed}
    server.generate("/completion", body, 1)  # Reads the prompt, which is not what is measured.
    steps, cpu = steps_so_far(server), cpu_seconds(server)
    answer = server.generate("/completion", body, case.get("n_predict", TOKENS))
    cpu = cpu_seconds(server) - cpu
    timings = answer["timings"]
    return Run(
        text=answer["content"],
        seconds=timings["predicted_ms"] / 1e3,
        cpu_seconds=cpu,
        steps=steps_so_far(server) - steps,
        drafted=timings.get("draft_n", 0),
        accepted=timings.get("draft_n_accepted", 0),
    )


def measure_pair(servers: list[Server], case: Json, seed: int, together: bool) -> tuple[Run, Run]:
    with ThreadPoolExecutor(2 if together else 1) as pool:
        plain, drafting = pool.map(lambda server: measure(server, case, seed), servers)
    return plain, drafting


def count_edits(text: str) -> int:
    """The places where an answer departs from the passage, but for its two ends."""
    changes = difflib.SequenceMatcher(None, PASSAGE.split(), text.split(), autojunk=False)
    return sum(kind != "equal" for kind, *_ in changes.get_opcodes()[1:-1])


def report(name: str, pairs: list[tuple[Run, Run]]) -> str:
    def gain(figure: str) -> str:
        ratios = [getattr(plain, figure) / getattr(drafting, figure) for plain, drafting in pairs]
        return f"{statistics.median(ratios):.2f}x"

    tokens = CASES[name].get("n_predict", TOKENS) - 1
    speeds = [statistics.median(tokens / pair[side].seconds for pair in pairs) for side in (0, 1)]
    runs = [drafting for _, drafting in pairs]
    cells = [
        name,
        *(f"{speed:.0f}" for speed in speeds),
        *map(gain, ["seconds", "cpu_seconds", "steps"]),
        f"{sum(run.accepted for run in runs)}/{sum(run.drafted for run in runs)}",
        f"{statistics.mean(count_edits(run.text) for run in runs):.1f}" if "edit" in name else "",
        f"{sum(plain.text == drafting.text for plain, drafting in pairs)}/{len(pairs)}",
    ]
    return f"| {' | '.join(cells)} |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    build = Path(os.environ.get("KEEL_BUILD") or Path(__file__).resolve().parents[1] / "build")
    add = parser.add_argument
    add("flags", nargs="*", metavar="FLAG", help=f"default: {' '.join(DEFAULT_MODEL)}")
    add("--keel", type=Path, default=build / "keel", help="default: in $KEEL_BUILD, or build")
    add("--drafts", default="--spec-default", help="as in --drafts='--spec-type draft-mtp'")
    add("--repetitions", type=int, default=5, help="each with its own seed (default: 5)")
    add(
        "--together", action="store_true", help="both at once: a busy machine then slows both alike"
    )
    add("--show", action="store_true", help="print the answers to stderr")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    argv = [str(args.keel), "serve", "-c", "4096", "--metrics", *(args.flags or DEFAULT_MODEL)]
    headings = "case|tokens/s|with drafts|by time|by CPU time|by steps|accepted|edits|same text"
    with Server(argv, lambda: 0, TIME_LIMIT, None) as plain:
        plain.wait_until_ready()
        with Server(argv + shlex.split(args.drafts), lambda: 0, TIME_LIMIT, None) as drafting:
            drafting.wait_until_ready()
            plain.meter.stop()
            drafting.meter.stop()
            print(f"| {headings.replace('|', ' | ')} |\n{'|---' * 9}|")
            for name, case in CASES.items():
                pairs = [
                    measure_pair([plain, drafting], case, seed, args.together)
                    for seed in range(args.repetitions)
                ]
                print(report(name, pairs), flush=True)
                if args.show:
                    print(pairs[0][1].text, file=sys.stderr)


if __name__ == "__main__":
    main()

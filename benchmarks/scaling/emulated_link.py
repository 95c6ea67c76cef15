#!/usr/bin/env python3
"""One GPU with an emulated link, which holds its stream and 16 multiprocessors for the time that 8 GPUs would need.

    emulated_link.py build/lockstep [--traces FOLDER]

Prints Markdown: overlap on against off, the model's prediction for each run, and its projections.
Exits with 1 if a step with the defaults grows by more than 10%, or a prediction is off by more than 10%.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

JOBS = Path(__file__).resolve().parent.parent / "jobs"
VARIANTS = {"defaults": [], "overlap off": ["--set", "train.overlap=false"],
            "no spare multiprocessors": ["--set", "train.spare_multiprocessors=0"]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--jobs", nargs="+", default=["lstm-text", "mlp-wide"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--traces", type=Path, help="leave a Perfetto timeline of each run in this folder")
    args = parser.parse_args()
    print("Emulated, not measured on 8 GPUs: NVLink at its stated figures\n")
    print("| job | variant | alone, ms | emulated, ms | growth | collectives | their time, ms | predicted, ms |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    projections: dict[str, list[dict[str, Any]]] = {}
    missed = False
    for job in args.jobs:
        for variant, options in VARIANTS.items():
            trace = ["--trace", args.traces / f"{job} {variant}.json".replace(" ", "-")] if args.traces else []
            run = json.loads(subprocess.run(
                [args.binary.resolve(), "scale", JOBS / f"{job}.yaml", "--no-files", "--emulate", "8",
                 "--set", "train.link=nvlink",
                 "--device", args.device, "--json", *options, *trace], check=True, stdout=subprocess.PIPE).stdout)
            growth, error = run["step_ms"] / run["alone_ms"] - 1, run["predicted_ms"] / run["step_ms"] - 1
            print(f"| `{job}` | {variant} | {run['alone_ms']:.3f} | {run['step_ms']:.3f} | {growth:+.1%} | "
                  f"{len(run['collectives'])} | {run['communication_ms']:.3f} | "
                  f"{run['predicted_ms']:.3f} ({error:+.1%}) |", flush=True)
            missed |= abs(error) > 0.1 or (not options and growth > 0.1)
            projections.setdefault(job, run["projections"])

    print("\nProjection, not measured: step time and efficiency, with the job's batch on each GPU\n")
    print("| job | link | 8 GPUs | 64 GPUs | 512 GPUs |\n| --- | --- | --- | --- | --- |")
    for job, rows in projections.items():
        for link in dict.fromkeys(row["link"] for row in rows):
            cells = (f"{row['step_ms']:.2f} ms, {row['efficiency']:.0%}" for row in rows if row["link"] == link)
            print(f"| `{job}` | {link} | {' | '.join(cells)} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

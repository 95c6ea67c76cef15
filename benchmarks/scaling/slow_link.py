#!/usr/bin/env python3
"""Two CPU hosts in network namespaces, one core each, on a link slowed until communication is half of compute.

    slow_link.py build/lockstep [--python PYTHON_WITH_TORCH] [--batch N]

Times mlp-deep.yaml with overlap on and off, and under PyTorch's DDP on the same link. Needs root, and a quiet machine.
Exits with 1 if less than 85% is hidden, DDP is faster, or the model of the step is off by more than 10%.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
HOSTS_SCRIPT = HERE.parent.parent / "tests/recovery/three_hosts.sh"
CORES = dict(zip(["host1", "host2"], sorted(os.sched_getaffinity(0)), strict=False))
PAYLOAD_SHARE = 0.95  # of an Ethernet frame


def lockstep(binary: Path, *words: str) -> dict[str, Any]:
    command = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--stdin", "none"]
    for host, core in CORES.items():
        command += ["--host", host, "-np", "1", "env", "LOCKSTEP_BIND=0", "taskset", "-c", str(core),
                    str(binary), *words, str(HERE / "mlp-deep.yaml"), "--device", "cpu", "--json", ":"]
    return json.loads(subprocess.run(command[:-1], check=True, stdout=subprocess.PIPE, timeout=120).stdout)


def ddp(python: str, batch: int) -> dict[str, float]:
    shared = {"WORLD_SIZE": str(len(CORES)), "MASTER_ADDR": "host1", "MASTER_PORT": "29500",
              "GLOO_SOCKET_IFNAME": "eth0", "OMP_NUM_THREADS": "1", "TORCH_CPP_LOG_LEVEL": "ERROR"}
    ranks = [subprocess.Popen(["nsenter", f"--net=/run/netns/{host}", "timeout", "120", "taskset", "-c", str(core),
                               python, str(HERE / "ddp_step.py"), str(batch)],
                              env=os.environ | shared | {"RANK": str(rank)}, stdout=subprocess.PIPE)
             for rank, (host, core) in enumerate(CORES.items())]
    outputs = [rank.communicate()[0] for rank in ranks]
    if any(rank.returncode for rank in ranks):
        sys.exit("DDP failed; --python must have torch")
    return json.loads(outputs[0])


def slow_down(bits_per_s: float) -> None:
    for host in CORES:
        subprocess.run(["tc", "-n", host, "qdisc", "replace", "dev", "eth0", "root", "tbf",
                        "rate", f"{bits_per_s:.0f}bit", "burst", "96kb", "latency", "200ms"], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--batch", type=int, default=8192)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if len(CORES) < 2:
        parser.error("this needs two cores")
    if not args.inside:
        return subprocess.call(["unshare", "--net", "--uts", "--mount", str(HOSTS_SCRIPT), sys.executable, __file__,
                                *sys.argv[1:], "--inside"])
    binary = args.binary.resolve()
    scale = ["scale", "--no-files", "--set", f"train.batch={args.batch}"]
    fast = lockstep(binary, *scale)
    gradient_bytes = sum(4 * int(name.split()[1]) for name in fast["collectives"])
    rate = 8 * gradient_bytes / (0.5e-3 * fast["alone_ms"]) / PAYLOAD_SHARE
    slow_down(rate)
    runs = {"on": lockstep(binary, *scale), "off": lockstep(binary, *scale, "--set", "train.overlap=false")}

    print(f"Two hosts in network namespaces, a core each, {rate / 1e6:.0f} Mbit/s each way\n")
    print("| run | step, ms | without the link, ms | communication, ms | hidden | predicted step, ms |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, run in runs.items():
        print(f"| Lockstep, overlap {name} | {run['step_ms']:.1f} | {run['alone_ms']:.1f} | "
              f"{run['communication_ms']:.1f} | {run['hidden_ms'] / run['communication_ms']:.0%} | "
              f"{run['predicted_ms']:.1f} ({run['predicted_ms'] / run['step_ms'] - 1:+.1%}) |")
    peer = ddp(args.python, args.batch)
    for size, step_ms in peer.items():
        print(f"| PyTorch DDP on gloo, buckets of {size} MiB | {step_ms:.1f} | | | | |")
    on = runs["on"]
    return int(on["hidden_ms"] < 0.85 * on["communication_ms"] or on["step_ms"] > min(peer.values())
               or any(abs(run["predicted_ms"] / run["step_ms"] - 1) > 0.1 for run in runs.values()))


if __name__ == "__main__":
    sys.exit(main())

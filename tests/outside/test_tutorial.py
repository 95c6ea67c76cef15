"""Runs the tutorial's blocks of code in order."""

import os
import re
import subprocess
import sys

from conftest import MPIRUN, PROGRAM, ROOT


def test_the_tutorial_goes_from_a_csv_to_onnx(folder):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    path = os.pathsep.join([str(PROGRAM.parent), os.environ["PATH"]])
    for language, code in blocks:
        shell = ["bash", "-euc", code.replace("mpirun -np", " ".join(MPIRUN))]
        command = shell if language == "sh" else [sys.executable, "-c", code]
        subprocess.run(command, cwd=folder.path, env={**os.environ, "PATH": path}, check=True, timeout=120)
    assert folder.evaluate("run")["auc"] > 0.85
    assert (folder / "model.onnx").exists()
    folder.refuses(["init", "events.csv"], "job.yaml exists")

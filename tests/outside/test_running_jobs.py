"""The commands on a job that is running, and that replaces its checkpoints at every step."""

import signal
import subprocess
import time

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file

from conftest import DEVICE, PROGRAM


def checkpoints(run):
    return sorted((run / "checkpoints").glob("step-*.safetensors"))


@pytest.fixture
def job(folder):
    """It learns which byte follows which."""
    (folder / "text.txt").write_text("abcdefg" * 100)
    np.save(folder / "tokens.npy", np.array([list(b"gabc")]))
    text = {"text": "text.txt", "steps": 4}
    model = [{"embedding": {"units": 8}}, "dense"]
    folder.write_job({"train": text, "valid": text}, model, "softmax_cross_entropy", 2.0,
                     steps=10**8, checkpoint_every=1)
    command = [PROGRAM, "train", "job.yaml", "--out", "run", "--device", DEVICE]
    process = subprocess.Popen(command, cwd=folder.path, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 120
        while not any(file.name > "step-0000000050" for file in checkpoints(folder / "run")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


def exported_logits(folder):
    assert "newest checkpoint" in folder.run("export", "run", "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return session.run(None, {session.get_inputs()[0].name: np.load(folder / "tokens.npy")})[0]


def sample(folder):
    return folder.run("generate", "run", "--prompt", "ab", "--tokens", 7, "--temperature", 0)


def test_a_running_and_then_stopped_job_is_scored_sampled_and_exported(folder, job):
    first = checkpoints(folder / "run")[-1]
    for weights in ("last", "best"):
        assert folder.evaluate("run", "--weights", weights)["accuracy"] > 0.99
    assert sample(folder) == "abcdefgab\n"
    for logits in (folder.predict("run", "--input", "tokens.npy"), exported_logits(folder)):
        assert logits.argmax(-1).tolist() == [list(b"abcd")]
    assert job.poll() is None and not first.exists()

    job.send_signal(signal.SIGTERM)
    assert job.wait(60) == 75
    saved = load_file(checkpoints(folder / "run")[-1])
    hidden = saved["weights/0.weight"][np.load(folder / "tokens.npy")]
    expected = hidden @ saved["weights/1.weight"].T + saved["weights/1.bias"]
    for logits in (folder.predict("run", "--input", "tokens.npy"), exported_logits(folder)):
        np.testing.assert_allclose(logits, expected, atol=1e-4)
    assert sample(folder) == "abcdefgab\n"
    assert folder.evaluate("run")["accuracy"] > 0.99

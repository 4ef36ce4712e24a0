"""Save the compatibility fixtures of a release. To add the next release:

1. Clone its tag outside this repository and run `scripts/setup` in the clone.
2. Extend `scenario.py`, so that every new stored field gets a non-default value.
3. With redis-server on PATH, run from this repository's root:
       python -m tests.compatibility.generate CHECKOUT --python CHECKOUT/.venv/bin/python
4. Run `pytest tests/compatibility`, and commit the new `releases/<version>/`. The tests find it by themselves.

Never regenerate a release's fixtures from later code: they record what its users have stored.
If the built-in model changes, copy the previous `fault.safetensors` into the earlier releases' directories.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import safetensors.numpy

from tests.compatibility import scenario
from tests.compatibility.formats import compute_digest, split_model_file
from tests.compatibility.interfaces import parse_help
from tests.compatibility.processes import Installation, run_redis
from tests.compatibility.release import RELEASES_DIRECTORY, find_builtin_model
from tests.compatibility.runner import CAPTURE_STREAM, StepRunner, run_restored_service
from tests.compatibility.snapshot import dump_redis, read_model_tensors, restore_redis, write_blobs

MIN_QUANTIZED_TENSOR_SIZE = 10_000


def quantize_weights(content):
    """Round large float32 tensors to about 4 bits, so that a KACFormer compresses to an eighth of its size."""
    metadata, tensors = split_model_file(content)[1], safetensors.numpy.load(content)
    for name, tensor in tensors.items():
        if tensor.dtype == np.float32 and tensor.size >= MIN_QUANTIZED_TENSOR_SIZE:
            step = np.float32(2.0 ** np.round(np.log2(tensor.std() / 2)))
            tensors[name] = np.round(tensor / step) * step + np.float32(0)
    del metadata["checksum"]
    listing = {name: (t.dtype.name, t.shape, compute_digest(t.tobytes())) for name, t in tensors.items()}
    checksum = compute_digest(json.dumps([metadata, listing], sort_keys=True).encode())
    return safetensors.numpy.save(tensors, metadata | {"checksum": checksum})


def run_setup_steps(runner, steps):
    for step in steps:
        result = runner.run_step(step)
        if result and result["status"] >= 400 and step["arguments"]["path"] != "/diagnose":
            raise RuntimeError(f"Step {step} failed: {result}")


def create_snapshot(installation, blobs):
    """Return a Redis snapshot and the model files by method, both written by the release."""
    with run_redis(installation.working_directory) as client:
        runner, model_files = StepRunner(client, {}), {}
        with installation.run_service(client) as runner.http:
            for method in scenario.MODEL_SETTINGS:
                run_setup_steps(runner, scenario.build_training_steps(method))
                path = f"/models/{method}"
                if method == "kacformer":
                    content = quantize_weights(runner.http.get(f"{path}/file").content)
                    runner.http.delete(path).raise_for_status()
                    runner.http.put(path, content=content).raise_for_status()
                model_files[method] = runner.http.get(f"{path}/file").raise_for_status().content
            run_setup_steps(runner, scenario.build_setup_steps())
        client.delete(*client.keys("rotorwatch:job-lease:*"))
        run_setup_steps(runner, scenario.build_pending_stream_steps())
        client.xreadgroup("rotorwatch", "crashed-replica", {CAPTURE_STREAM: ">"}, count=1)
        snapshot = dump_redis(client, blobs)
        client.flushall()
        restore_redis(client, snapshot, blobs)
        assert dump_redis(client, {}) == snapshot, "restore_redis does not reproduce the snapshot"
    return snapshot, model_files


def store_model_file(content, blobs):
    """Add the header and each tensor to `blobs`, and return their digests in file order."""
    header, _, tensors = split_model_file(content)
    parts = [header, *(data for _, _, data in tensors.values())]
    assert b"".join(parts) == content
    blobs.update((compute_digest(part), part) for part in parts)
    return [compute_digest(part) for part in parts]


def save_help(installation, output_directory, subcommands=()):
    text = installation.read_help(subcommands)
    output_directory.mkdir(exist_ok=True)
    (output_directory / f"{'.'.join(['rotorwatch', *subcommands])}.txt").write_text(text)
    for subcommand in parse_help(text)["commands"]:
        save_help(installation, output_directory, (*subcommands, subcommand))


def format_json(value, depth, indent=""):
    """Format with one item per line down to `depth`, and compactly below it."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value, separators=(",", ":"))
    is_object = isinstance(value, dict)
    items = [(f"{json.dumps(k)}: ", v) for k, v in value.items()] if is_object else [("", v) for v in value]
    lines = ",\n".join(f"{indent} {key}{format_json(item, depth - 1, indent + ' ')}" for key, item in items)
    return f"{{\n{lines}\n{indent}}}" if is_object else f"[\n{lines}\n{indent}]"


def write_json(path, value, depth):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(format_json(value, depth) + "\n")


def save_fixtures(installation, output_directory):
    blobs = {}
    snapshot, model_files = create_snapshot(installation, blobs)
    write_json(output_directory / "redis.json", snapshot, depth=3)
    phases = scenario.build_phases(snapshot["rotorwatch:jobs"]["members"])
    with run_restored_service(installation, snapshot, blobs, model_files) as runner:
        write_json(output_directory / "openapi.json", runner.http.get("/openapi.json").json(), depth=3)
        for name, steps in phases.items():
            recorded_steps = [step | {"result": runner.run_step(step)} for step in steps]
            write_json(
                output_directory / f"phases/{name}.json", recorded_steps, 3 if name == "metrics" else 1
            )
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=installation.checkout, text=True)
    model_digests = {method: store_model_file(content, blobs) for method, content in model_files.items()}
    index = {"commit": commit.strip(), "phases": list(phases), "model_files": model_digests}
    write_json(output_directory / "release.json", index, depth=2)
    builtin_tensors = read_model_tensors(find_builtin_model(installation.checkout))
    write_blobs(
        output_directory / "blobs.tar.xz", {d: b for d, b in blobs.items() if d not in builtin_tensors}
    )
    save_help(installation, output_directory / "help")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path, help="a git checkout of the release")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that runs the release")
    arguments = parser.parse_args()
    checkout = arguments.checkout.resolve()
    version = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["version"]
    output_directory = RELEASES_DIRECTORY / version
    if output_directory.exists():
        parser.error(f"{output_directory} exists. Delete it to regenerate the fixtures of {version}.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        working_directory = Path(temporary_directory)
        installation = Installation(working_directory, str(Path(arguments.python).absolute()), checkout)
        save_fixtures(installation, working_directory / "fixtures")
        shutil.copytree(working_directory / "fixtures", output_directory)
    print(f"Wrote {output_directory}.")


if __name__ == "__main__":
    main()

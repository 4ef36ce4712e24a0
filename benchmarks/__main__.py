"""Run the speed benchmarks and print Markdown tables. `scripts/benchmark` and `scripts/cuda` call this."""

import argparse
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"  # for rotorwatch and the peers, before NumPy and torch read it


def run_cpu_benchmarks(release_checkout: Path | None) -> None:
    from benchmarks import (
        blocking,
        features,
        kernels,
        model,
        pipeline,
        primitives,
        replicas,
        serving,
        streaming,
        text_files,
        updates,
    )
    from benchmarks.latencies import build_latency_report
    from benchmarks.timing import format_comparison_table

    # First, because loading the pipeline tunes the allocator, which would also speed up the peer.
    rows = list(model.run_benchmark())
    rows += pipeline.compare_with_release(release_checkout) if release_checkout else []
    for module in (
        serving,
        streaming,
        blocking,
        replicas,
        features,
        kernels,
        primitives,
        text_files,
        updates,
    ):
        print(f"Timing {module.__name__}", file=sys.stderr)
        rows += module.run_benchmark()
    print(format_comparison_table(rows), flush=True)
    print(f"\n{build_latency_report()}")


def run_cuda_benchmarks(device: str) -> None:
    from benchmarks import model, pipeline
    from benchmarks.timing import format_comparison_table

    rows = list(pipeline.compare_with_cpu(device))
    if find_spec("convkan"):
        rows += model.run_benchmark(device)
    else:
        print("Skipping the comparison with convkan: pip install --no-deps convkan", file=sys.stderr)
    if shutil.which("redis-server"):
        from benchmarks import replicas

        rows += replicas.compare_with_cpu(device)
    else:
        print("Skipping the service: redis-server is not on PATH", file=sys.stderr)
    print(format_comparison_table(rows))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--release", type=Path, help="a checkout of release 0.1.0, to compare with")
    arguments = parser.parse_args()
    if arguments.device == "cpu":
        run_cpu_benchmarks(arguments.release)
    else:
        run_cuda_benchmarks(arguments.device)


main()

"""Each CPU kernel of the pipeline against its torch definition, on the calls that a batch of 32 captures makes.

python -m benchmarks.primitives
"""

from collections import defaultdict
from collections.abc import Iterator

import torch

from benchmarks.pipeline import build_requests
from benchmarks.timing import ComparisonRow, format_comparison_table, measure_seconds_per_call
from rotorwatch.models.inference.routing import DeviceRouter
from tests.support.pipeline import record_primitive_calls

_BATCH_SIZE = 32


def run_benchmark(round_count: int = 5) -> Iterator[ComparisonRow]:
    torch.set_num_threads(1)
    calls_by_primitive = defaultdict(list)
    for primitive, *arguments in record_primitive_calls(build_requests(DeviceRouter("cpu"), _BATCH_SIZE)):
        calls_by_primitive[primitive].append(arguments)
    for primitive, calls in calls_by_primitive.items():
        functions = [
            lambda function=primitive, calls=calls: [function(*arrays) for arrays, _ in calls],
            lambda function=primitive.tensor_function, calls=calls: [
                function(*tensors) for _, tensors in calls
            ],
        ]
        times = (1e6 * seconds / _BATCH_SIZE for seconds in measure_seconds_per_call(functions, round_count))
        yield ComparisonRow(primitive.__name__.strip("_"), "torch on the CPU", *times, "us per capture")


if __name__ == "__main__":
    print(format_comparison_table(list(run_benchmark())))

"""Compare the delimited text parser with NumPy, PyArrow and Polars, in CPU time on one thread.

python -m benchmarks.text_files

Install the peers with `pip install pyarrow polars`. A missing peer is skipped with a message.
Each peer is told the dialect, and its output is checked first. The rotorwatch time includes dialect
detection and validation (`parse_text`), not only the cell parser.
"""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from io import BytesIO

import numpy as np

from benchmarks.timing import ComparisonRow, format_comparison_table, measure_seconds_per_call
from rotorwatch.models.compute.array_types import Float64Array
from rotorwatch.streams.files.text import parse_text


@dataclass(frozen=True)
class Dialect:
    name: str
    separator: str
    decimal_mark: str


_DIALECTS = (Dialect("comma", ",", "."), Dialect("decimal comma", ";", ","))
# Row count, column count and number format: the size of an XJTU-SY file, and a long data logger export.
_WORKLOADS = ((32_768, 2, "%.16g"), (256_000, 3, "%.5f"))


def _parse_with_rotorwatch(data: bytes) -> list[Float64Array]:
    return [column.values for column in parse_text(data).columns]


def _parse_with_numpy(data: bytes, dialect: Dialect) -> list[Float64Array]:
    if dialect.decimal_mark != ".":  # loadtxt has no option for the decimal mark
        data = data.replace(dialect.decimal_mark.encode(), b".")
    return list(np.loadtxt(BytesIO(data), delimiter=dialect.separator, skiprows=1, unpack=True))


def _parse_with_pyarrow(data: bytes, dialect: Dialect) -> list[Float64Array]:
    import pyarrow
    from pyarrow import csv

    table = csv.read_csv(
        pyarrow.BufferReader(data),
        csv.ReadOptions(use_threads=False),
        csv.ParseOptions(delimiter=dialect.separator),
        csv.ConvertOptions(decimal_point=dialect.decimal_mark),
    )
    return [column.to_numpy() for column in table.columns]


def _parse_with_polars(data: bytes, dialect: Dialect) -> list[Float64Array]:
    import polars

    frame = polars.read_csv(data, separator=dialect.separator, decimal_comma=dialect.decimal_mark == ",")
    return [column.to_numpy() for column in frame.iter_columns()]


# Module name: (display name, parser)
_PEERS: dict[str, tuple[str, Callable[[bytes, Dialect], list[Float64Array]]]] = {
    "numpy": ("numpy.loadtxt", _parse_with_numpy),
    "pyarrow": ("pyarrow.csv", _parse_with_pyarrow),
    "polars": ("Polars", _parse_with_polars),
}


def run_benchmark(round_count: int = 9) -> Iterator[ComparisonRow]:
    os.environ["POLARS_MAX_THREADS"] = "1"  # Polars reads this on import
    peers = {}
    for module_name, (peer_name, parse) in _PEERS.items():
        if find_spec(module_name):
            peers[peer_name] = parse
        else:
            print(f"Skipped {peer_name}: run `pip install {module_name}`.", file=sys.stderr)
    for row_count, column_count, number_format in _WORKLOADS:
        for dialect in _DIALECTS:
            data = _build_csv(row_count, column_count, number_format, dialect)
            functions = [partial(_parse_with_rotorwatch, data)]
            functions += [partial(parse, data, dialect) for parse in peers.values()]
            for function in functions[1:]:
                np.testing.assert_array_equal(function(), functions[0]())
            rotorwatch_seconds, *peer_seconds = measure_seconds_per_call(functions, round_count)
            workload = f"CSV of {row_count:,} x {column_count}, {number_format}, {dialect.name}"
            for peer_name, seconds in zip(peers, peer_seconds, strict=True):
                yield ComparisonRow(workload, peer_name, rotorwatch_seconds * 1e3, seconds * 1e3, "ms")


def _build_csv(row_count: int, column_count: int, number_format: str, dialect: Dialect) -> bytes:
    samples = np.random.default_rng(0).standard_normal((row_count, column_count))
    header = dialect.separator.join("xyz"[:column_count])
    stream = BytesIO()
    np.savetxt(stream, samples, number_format, dialect.separator, header=header, comments="")
    return stream.getvalue().replace(b".", dialect.decimal_mark.encode())


if __name__ == "__main__":
    print(format_comparison_table(list(run_benchmark())))

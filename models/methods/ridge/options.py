"""The options of `asbr-ridge`."""

from dataclasses import dataclass
from typing import Literal

KernelName = Literal["fine", "level"]


@dataclass(frozen=True)
class Options:
    """`kernel` defaults to `level` for a relative model, which must generalize to unseen bearings."""

    kernel: KernelName = "fine"

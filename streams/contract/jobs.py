"""Update jobs. `Job` and its members are also stored in Redis."""

from typing import Literal

import msgspec

from rotorwatch.streams.contract.models import Recall


class Regression(msgspec.Struct, frozen=True):
    """A class whose recall dropped by more than the allowed margin. `twin` is a new class that duplicates it.

    Recall is measured on validation windows. If the class has none, it is measured on its exemplars, and
    `held_out` is false.
    """

    label: str
    before: float
    after: float
    windows: int = 0
    held_out: bool = True
    twin: str | None = None


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """An update job. `detail` explains a failure, or why the version was stored but not `promoted`.

    `teaches` lists the labels being trained. `skipped` counts the captures excluded from a time range, by
    signal state or as `not_buffered`. `from` is the model being forked.
    """

    job: str
    model: str
    state: Literal["queued", "running", "done", "failed"] = "queued"
    progress: float = 0.0
    version: int | None = None
    promoted: bool | None = None
    detail: str | None = None
    recall: dict[str, Recall] = {}
    measured_on: str | None = None
    regressions: tuple[Regression, ...] = ()
    teaches: tuple[str, ...] = ()
    removes: str | None = None
    source: str | None = msgspec.field(default=None, name="from")
    skipped: dict[str, int] = {}
    created: float
    started: float | None = None
    finished: float | None = None
    attempts: int = 0
    input_bytes: int = 0
    fingerprint: str = ""

    @property
    def is_finished(self) -> bool:
        return self.state in ("done", "failed")


class JobAccepted(msgspec.Struct):
    job: str


class JobList(msgspec.Struct):
    jobs: list[Job]

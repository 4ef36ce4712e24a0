"""The trainer process. It defers heavy imports until its first job, so it uses a few megabytes when idle.

Standard input is a socket to the service. Each incoming line is a job record. Each outgoing line is JSON: a
number for progress, then null on success or a string with the failure reason. The process exits when the
socket closes, so it never outlives the service.
"""

import json
import os
import queue
import socket
import threading
import time

_NICENESS = 10
_REPORT_INTERVAL_SECONDS = 0.1


class _SupervisorConnection:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._socket = socket.socket(fileno=0)
        self._lock = threading.Lock()
        self._progress: float | None = None
        for target in (self._receive_jobs, self._report_progress):
            threading.Thread(target=target, daemon=True).start()

    def set_progress(self, progress: float) -> None:
        self._progress = round(float(progress), 3)

    def report_result(self, failure_reason: str | None) -> None:
        with self._lock:
            self._progress = None
            self._send_message(failure_reason)

    def _receive_jobs(self) -> None:
        try:
            for raw_job in self._socket.makefile("rb"):
                self.jobs.put(raw_job.rstrip(b"\n"))
        finally:
            os._exit(0)

    def _report_progress(self) -> None:
        while True:
            time.sleep(_REPORT_INTERVAL_SECONDS)
            with self._lock:
                if self._progress is not None:
                    self._send_message(self._progress)

    def _send_message(self, message: float | str | None) -> None:
        try:
            self._socket.sendall(json.dumps(message).encode() + b"\n")
        except OSError:
            os._exit(0)


def main() -> None:
    os.nice(_NICENESS)
    connection = _SupervisorConnection()
    while raw_job := connection.jobs.get():
        connection.set_progress(0)
        from rotorwatch.service.updates.job_runner import run_job

        connection.report_result(run_job(raw_job, connection.set_progress))


if __name__ == "__main__":
    main()

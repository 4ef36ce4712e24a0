"""A child process that is restarted when it exits and never outlives the service."""

import logging
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence

log = logging.getLogger(__name__)

# A subshell blocks on a pipe that only the service holds open. When the service exits, even by SIGKILL, the
# pipe closes and the subshell terminates the child's process group.
_PARENT_DEATH_SCRIPT = 'exec 9<&0; (read -r _ <&9; kill 0) >/dev/null 2>&1 & exec "$@" 9<&- </dev/null'
RESTART_DELAY_SECONDS = 1.0
_STOP_TIMEOUT_SECONDS = 20.0


class SupervisedProcess:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._name = name
        self._command = ["/bin/sh", "-c", _PARENT_DEATH_SCRIPT, "sh", *command]
        self._environment = {**os.environ, **(environment or {})}
        self._pass_fds = pass_fds
        self._exit_time: float | None = None
        self._process = self._spawn_process()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def restart_if_exited(self) -> None:
        """Restart an exited child after `RESTART_DELAY_SECONDS`, which throttles a crash loop.

        Call this periodically.
        """
        if self.is_alive:
            return
        if self._exit_time is None:
            log.error("%s exited with status %s and will be restarted", self._name, self._process.returncode)
            self._exit_time = time.monotonic()
            self.stop()
        elif time.monotonic() - self._exit_time > RESTART_DELAY_SECONDS:
            self._exit_time = None
            self._process = self._spawn_process()

    def stop(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        try:
            self._process.wait(_STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _spawn_process(self) -> subprocess.Popen[bytes]:
        # A separate process group keeps Ctrl-C from reaching the child before the service has drained.
        return subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            env=self._environment,
            pass_fds=self._pass_fds,
            process_group=0,
        )

"""Find, measure and signal the processes that a service started."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tests.support.service import wait_until

_FRESH_TRAINER_MAX_MEGABYTES = 30


class ProcessInfo(NamedTuple):
    pid: int
    parent_pid: int
    megabytes: float
    command: str


def list_processes():
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,rss=,stat=,args="], text=True)
    rows = (line.split(None, 4) for line in table.splitlines())
    return {
        int(pid): ProcessInfo(int(pid), int(parent_pid), int(rss) / 1024, " ".join(command))
        for pid, parent_pid, rss, state, *command in rows
        if not state.startswith("Z")
    }


def list_descendant_pids(service):
    processes, pids = list_processes().values(), [service.process.pid]
    for parent_pid in pids:
        pids += [process.pid for process in processes if process.parent_pid == parent_pid]
    return set(pids[1:])


def wait_for_child(service, command_substring):
    """Wait for a child process of `service` whose command contains `command_substring`, and return it."""

    def find_matching_children():
        return [
            process
            for process in list_processes().values()
            if process.parent_pid == service.process.pid and command_substring in process.command
        ]

    return wait_until(find_matching_children, description=f"a {command_substring} process")[-1]


def wait_for_trainer(service):
    return wait_for_child(service, "updates.trainer")


def wait_for_fresh_trainer(service):
    """Wait for a trainer that has run no job, identified by its small RSS, and return it."""
    return wait_until(
        lambda: (process := wait_for_trainer(service)).megabytes < _FRESH_TRAINER_MAX_MEGABYTES and process
    )


def wait_for_private_redis(service):
    return wait_for_child(service, "-server")


def get_resident_megabytes(service):
    return list_processes()[service.process.pid].megabytes


def kill_process(pid):
    """Send SIGKILL, and wait until the process has exited."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    wait_for_exit({pid})


def wait_for_exit(pids):
    wait_until(lambda: not pids & list_processes().keys(), description=f"the processes {pids} to exit")


@contextmanager
def suspend_process(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in set(pids) & list_processes().keys():
            os.kill(pid, signal.SIGCONT)

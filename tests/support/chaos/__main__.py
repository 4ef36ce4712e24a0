"""Run the chaos scenarios on new processes in a temporary directory. A violated guarantee raises AssertionError."""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rotorwatch.service.store import keys
from tests.support.chaos import crashes, overload, processes, state, swaps
from tests.support.requests import CLASS_FREQUENCIES_HZ, build_recording_body, run_update
from tests.support.service import RedisServer, Service


@contextmanager
def start_replicas(directory, replica_count):
    with ExitStack() as stack:
        server = stack.enter_context(RedisServer(directory / "redis"))
        unstarted_services = (
            Service(directory / str(index), redis_url=server.url, **crashes.SETTINGS)
            for index in range(replica_count)
        )
        services = [stack.enter_context(service) for service in unstarted_services]
        run_update(services[0], state.MODEL_NAME, "healthy", "chipped")
        yield services, server


def run_crash_scenario(directory, options):
    kill_targets = random.Random(options.seed).choices(crashes.KILL_TARGETS, k=options.rounds)
    with Service(directory / "standalone", **crashes.SETTINGS) as service:
        run_update(service, state.MODEL_NAME, "healthy", "chipped")
        report = crashes.run_scenario([service], None, kill_targets[::2], options.seed)
        _print_crash_report("One service, private Redis", report)
    with start_replicas(directory, 3) as (services, server):
        report = crashes.run_scenario(services, server, kill_targets[1::2], options.seed)
        _print_crash_report("Three replicas", report)


def _print_crash_report(title, report):
    print(
        f"{title}: killed {dict(report.kill_counts)}. "
        f"{report.update_count} updates: none lost, {report.resumed_count} resumed, "
        f"{report.failed_count} reported as failed. "
        f"{report.capture_count} captures processed exactly once. {report.version_count} versions intact."
    )


def run_swap_scenario(directory, options):
    with Service(directory) as service:
        before, after = swaps.run_scenario(service, options.swaps)
    print(
        f"{options.swaps} swaps: service RSS {before.service_resident:.0f} -> {after.service_resident:.0f} MB, "
        f"Redis data {before.redis:.1f} -> {after.redis:.1f} MB, "
        f"Redis RSS {before.redis_resident:.0f} -> {after.redis_resident:.0f} MB."
    )


def run_propagation_scenario(directory, options):
    with start_replicas(directory, 3) as (services, _):
        run_update(services[0], state.MODEL_NAME, "loose")
        propagation_seconds = []
        for index in range(40):
            time.sleep(random.uniform(0, 0.2))
            propagation_seconds.append(
                swaps.measure_propagation_seconds(random.sample(services, 3), state.MODEL_NAME, 1 + index % 2)
            )
    print(
        f"Swap propagation to three replicas: median {statistics.median(propagation_seconds):.2f} s, "
        f"maximum {max(propagation_seconds):.2f} s."
    )
    assert max(propagation_seconds) < 1


def run_overload_scenario(directory, options):
    with Service(directory) as service:
        report = overload.run_scenario(service, options.seconds, connection_count=800)
    print(
        f"Capacity {report.capacity_per_second:.0f}/s, offered {report.offered_per_second:.0f}/s, "
        f"completed {report.completed_per_second:.0f}/s: {dict(report.status_counts)}. "
        f"Peak MB in each third of the run: {[round(peak) for peak in report.peak_megabytes]}."
    )


def run_idle_scenario(directory, options):
    start_time = time.monotonic()
    with Service(directory, trainer_idle_seconds=2) as service:
        print(f"Ready in {time.monotonic() - start_time:.1f} s.")

        def print_memory_usage(phase):
            service_megabytes = processes.get_resident_megabytes(service)
            redis_megabytes = processes.wait_for_private_redis(service).megabytes
            trainer_megabytes = processes.wait_for_trainer(service).megabytes
            print(
                f"{phase}: service {service_megabytes:.0f} MB, trainer {trainer_megabytes:.0f} MB, "
                f"Redis {redis_megabytes:.0f} MB."
            )

        print_memory_usage("Idle")
        client, lease_ttls_seconds = service.create_redis_client(), []
        recordings = [build_recording_body(label, window_count=100) for label in CLASS_FREQUENCIES_HZ]
        job_id = state.submit_update(
            service, {"model": state.MODEL_NAME, "method": "kacformer", "recordings": recordings}
        )
        state.wait_for_job_state(service, job_id, "running")
        while (ttl_ms := client.pttl(keys.get_job_lease_key(job_id))) > 0:
            lease_ttls_seconds.append(ttl_ms / 1000)
            time.sleep(0.05)
        assert service.http.get(f"/jobs/{job_id}").json()["state"] == "done"
        print_memory_usage("After a KACFormer update")
        print(f"Minimum TTL of the job's 5 s lease: {min(lease_ttls_seconds):.1f} s.")
        processes.wait_for_fresh_trainer(service)
        print_memory_usage("Idle again")


def main():
    scenarios = {
        "kill": run_crash_scenario,
        "swap": run_swap_scenario,
        "spread": run_propagation_scenario,
        "flood": run_overload_scenario,
        "rest": run_idle_scenario,
    }
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    parser.add_argument(
        "--only", choices=scenarios, action="append", help="the scenario to run (default: all)"
    )
    parser.add_argument("--rounds", type=int, default=50, help="number of SIGKILL rounds")
    parser.add_argument("--swaps", type=int, default=500, help="number of model swaps")
    parser.add_argument("--seconds", type=float, default=30, help="duration of the overload")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10_000), help="random seed for kill targets and delays"
    )
    options = parser.parse_args()
    print(f"Seed {options.seed}.")
    for name in options.only or scenarios:
        with tempfile.TemporaryDirectory(prefix="rotorwatch-chaos-") as directory:
            scenarios[name](Path(directory), options)
    print("All checks passed.")


main()

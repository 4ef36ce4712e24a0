"""The Compose stack as local processes: two replicas behind the proxy, with tokens, scraped by Prometheus."""

import json
import math
import re
import time

import httpx
import pytest
import redis

from tests.conftest import ROOT
from tests.support.compose import ComposeStack, load_compose_config
from tests.support.service import find_free_port, wait_until

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
DASHBOARD_TARGETS = {
    f"{panel['title']} {target['refId']}": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}
TOKENS_DOTENV = "ROTORWATCH_TOKEN=admin-token\nROTORWATCH_READ_TOKEN=read-token"
FAST_REPLAY_OPTIONS = ("--speed", "max", "--exit")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stack")
    config = load_compose_config(directory, dotenv=TOKENS_DOTENV)
    with ComposeStack(directory, config, replica_count=2) as stack:
        stack.start()
        stack.start_time = time.time()
        stack.replay_output = stack.run_replayer(*FAST_REPLAY_OPTIONS)
        replay_end_time = time.time()
        wait_until(
            lambda: stack.query_prometheus(f"min(timestamp(up)) > {replay_end_time}"),
            description="a scrape after the demo scenario",
        )
        stack.end_time = time.time()
        yield stack


@pytest.fixture
def api_client(stack):
    with httpx.Client(
        base_url=stack.get_url("proxy"), headers={"Authorization": "Bearer admin-token"}
    ) as client:
        yield client


def query_target_series(stack, target):
    """Run the query of a panel's `target` as Grafana would, with All selected for each variable."""
    variables = {variable["name"]: variable["allValue"] for variable in DASHBOARD["templating"]["list"]}
    variables |= {"__rate_interval": "20s", "__range": "15m"}
    query = re.sub(r"\$(\w+)", lambda match: variables[match[1]], target["expr"])
    start = stack.end_time if target["instant"] else stack.start_time
    data = stack.get_prometheus_data("query_range", query=query, start=start, end=stack.end_time, step=0.5)
    return [(series["metric"], [float(value) for _, value in series["values"]]) for series in data["result"]]


def test_replayer_loses_no_captures(stack):
    assert re.search(r"captures were sent, and 0 failed", stack.replay_output), stack.replay_output
    assert "is unchanged" not in stack.replay_output


@pytest.mark.parametrize("name", DASHBOARD_TARGETS)
def test_each_dashboard_query_returns_data(stack, name):
    series = query_target_series(stack, DASHBOARD_TARGETS[name])
    assert any(math.isfinite(value) for _, values in series for value in values)
    for label in re.findall(r"{{(\w+)}}", DASHBOARD_TARGETS[name]["legendFormat"]):
        assert all(label in labels for labels, _ in series)


def test_each_dashboard_variable_has_values(stack):
    for variable in DASHBOARD["templating"]["list"]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        label_values = stack.get_prometheus_data(f"label/{label}/values", **{"match[]": metric})
        assert any(label_value.startswith("demo-") for label_value in label_values)


def test_dashboard_deduplicates_sensors_and_updates_across_replicas(stack, api_client):
    def sum_latest_values(name):
        return sum(values[-1] for _, values in query_target_series(stack, DASHBOARD_TARGETS[name]))

    levels = [sensor["alarm"] for sensor in api_client.get("/sensors").json()["sensors"]]
    assert sum_latest_values("Replicas A") == sum_latest_values("Device A") == 2
    assert sum_latest_values("Sensors A") == len(levels) == 5
    assert sum_latest_values("Bad signal A") == 0
    for level in ("watch", "alarm", "danger"):
        assert sum_latest_values(f"{level.title()} A") == levels.count(level)
    assert sum_latest_values("Updates A") == len(api_client.get("/jobs").json()["jobs"])


def test_rules_and_docs_reference_existing_metrics(stack):
    scrape = httpx.get(
        f"{stack.get_url('proxy')}/metrics", headers={"Authorization": "Bearer read-token"}
    ).text
    exposed = set(re.findall(r"^# TYPE (rotorwatch_\w+)", scrape, re.MULTILINE))
    rules = "".join(path.read_text() for path in (ROOT / "deploy/prometheus").glob("*.rules.yml"))
    assert {name.removesuffix("_bucket") for name in re.findall(r"(?<!:)\brotorwatch_\w+", rules)} <= exposed
    documented = re.findall(
        r"^\| `(\w+)` \| (?:counter|gauge|histogram)", (ROOT / "docs/metrics.md").read_text(), re.M
    )
    assert {f"rotorwatch_{name}" for name in documented} == exposed


def test_machine_alert_fires_without_service_alerts(stack):
    wait_until(
        lambda: stack.query_prometheus('ALERTS{alertname="MachineInAlarm", sensor="demo-fan"}'),
        description="the alert",
    )
    assert stack.query_prometheus('ALERTS{alertname=~"Rotorwatch.*", alertstate="firing"}') == []


def test_every_replica_handles_requests_and_captures(stack):
    for metric_selector in ('requests_total{route="/diagnose"}', 'stream_captures_total{outcome="answered"}'):
        assert len(stack.query_prometheus(f"sum by (instance) (rotorwatch_{metric_selector}) > 0")) == 2


def test_api_without_token_returns_401(stack):
    assert httpx.get(f"{stack.get_url('proxy')}/models").status_code == 401


def test_redis_is_durable_and_bounded(stack):
    with redis.Redis(port=stack.ports["redis"], protocol=2, decode_responses=True) as client:
        settings = client.config_get("append*", "maxmemory*")
    assert (settings["appendonly"], settings["appendfsync"]) == ("yes", "always")
    assert (settings["maxmemory-policy"], int(settings["maxmemory"])) == ("noeviction", 4 << 30)


def test_health_check_passes_only_for_running_replica(stack):
    assert stack.passes_health_check(stack.replica_ports[0])
    assert not stack.passes_health_check(find_free_port())


def test_replayer_rerun_after_replica_kill_preserves_other_sensors(stack, api_client):
    api_client.put("/sensors/real-pump", json={"rpm": 1500}).raise_for_status()
    stack.replica_processes[0].kill()
    stack.replica_processes[0].wait()
    assert "captures were sent, and 0 failed" in stack.run_replayer(*FAST_REPLAY_OPTIONS)
    assert api_client.get("/models/demo-wear").json()["versions"] == [1, 2, 3, 4]
    assert api_client.get("/sensors/real-pump").json()["rpm"] == 1500

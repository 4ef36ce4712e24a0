"""Test the alert rules with promtool. Each case lists exactly the alerts that fire, so it covers every rule."""

import subprocess

import pytest
import yaml

from tests.conftest import ROOT
from tests.support.compose import require_executable

RULE_FILES = sorted((ROOT / "deploy/prometheus").glob("*.rules.yml"))
SENSOR_LABEL = 'sensor="pump"'
ROUTE_LABEL = 'route="/diagnose"'
LEVEL_ALERTS = ["MachineInDanger", "MachineInAlarm", "MachineOnWatch"]

# One sample per minute on each of two replicas. Alerts are evaluated at minute 40.
NOMINAL_SERIES = {
    "up{}": "1x40",
    'component_up{component="trainer"}': "1x40",
    'component_up{component="redis"}': "1x40",
    'component_up{component="redis_writes"}': "1x40",
    f"sensor_alarm_level{{{SENSOR_LABEL}}}": "0x40",
    f"sensor_acknowledged{{{SENSOR_LABEL}}}": "0x40",
    f"sensor_unfamiliar{{{SENSOR_LABEL}}}": "0x40",
    f"sensor_silent{{{SENSOR_LABEL}}}": "0x40",
    f'sensor_signal{{{SENSOR_LABEL}, signal="ok"}}': "1x40",
    "stream_lost_total{}": "7x40",
    "stream_oldest_timestamp_seconds{}": "0+60x40",
    'stream_captures_total{outcome="dead_letter"}': "3x40",
    'stream_captures_total{outcome="answered"}': "0+600x40",
    f'requests_total{{{ROUTE_LABEL}, status="200"}}': "0+100x40",
    f'request_duration_seconds_bucket{{{ROUTE_LABEL}, le="1"}}': "0+100x40",
    f'request_duration_seconds_bucket{{{ROUTE_LABEL}, le="10"}}': "0+100x40",
    f'request_duration_seconds_bucket{{{ROUTE_LABEL}, le="+Inf"}}': "0+100x40",
    'updates_total{outcome="promoted"}': "0+1x40",
    'updates_total{outcome="failed"}': "2x40",
    'updates_total{outcome="held_back"}': "2x40",
    'jobs{state="queued"}': "0x40",
    'jobs{state="running"}': "0x40",
    'class_recall{model="m", label="worn"}': "0.9x40",
}
LEVEL_SERIES = f"sensor_alarm_level{{{SENSOR_LABEL}}}"
ACKNOWLEDGED_SERIES = f"sensor_acknowledged{{{SENSOR_LABEL}}}"
REDIS_DOWN_SERIES = {
    'component_up{component="redis"}': "1x9 0x30",
    'component_up{component="redis_writes"}': "1x9 0x30",
    "stream_lost_total{}": "7x9 stale",
    ACKNOWLEDGED_SERIES: "0x9 stale",
}

# Each case is (overrides of NOMINAL_SERIES, expected alerts). An override is one string, or one per replica.
CASES = {
    "nominal": ({}, []),
    "watch": ({LEVEL_SERIES: "0x38 1x1"}, LEVEL_ALERTS[2:]),
    "alarm": ({LEVEL_SERIES: "0x38 2x1"}, LEVEL_ALERTS[1:]),
    "danger": ({LEVEL_SERIES: "0x38 3x1"}, LEVEL_ALERTS),
    "acknowledged": ({LEVEL_SERIES: "3x40", ACKNOWLEDGED_SERIES: "0x30 1x9"}, []),
    "recovered": ({LEVEL_SERIES: "3x30 0x9"}, []),
    "sensor deleted": ({LEVEL_SERIES: "3x30 stale", ACKNOWLEDGED_SERIES: "0x30 stale"}, []),
    "danger during Redis outage": (
        REDIS_DOWN_SERIES | {LEVEL_SERIES: "3x9 stale"},
        [*LEVEL_ALERTS, "RotorwatchComponentDown"],
    ),
    "unfamiliar": ({f"sensor_unfamiliar{{{SENSOR_LABEL}}}": "1x40"}, ["MachineUnfamiliar"]),
    "unfamiliar once": ({f"sensor_unfamiliar{{{SENSOR_LABEL}}}": "0x38 1x1"}, []),
    "silent": ({f"sensor_silent{{{SENSOR_LABEL}}}": "0x30 1x9"}, ["SensorSilent"]),
    "flat": ({f'sensor_signal{{{SENSOR_LABEL}, signal="flat"}}': "1x40"}, ["SensorSignalBad"]),
    "clipped once": ({f'sensor_signal{{{SENSOR_LABEL}, signal="clipped"}}': "_x38 1x2"}, []),
    "stopped": ({f'sensor_signal{{{SENSOR_LABEL}, signal="machine_off"}}': "1x40"}, []),
    "no replica reachable": ({"up{}": "1x30 0x9"}, ["RotorwatchDown"]),
    "no replica discovered": ({"up{}": "1x30 stale"}, ["RotorwatchDown"]),
    "one replica down": ({"up{}": ("1x30 0x9", "1x40")}, ["RotorwatchReplicaDown"]),
    "one replica restarts": ({"up{}": ("1x38 0x1", "1x40")}, []),
    "one trainer down": (
        {'component_up{component="trainer"}': ("0x40", "1x40")},
        ["RotorwatchComponentDown"],
    ),
    "Redis full": ({'component_up{component="redis_writes"}': "0x40"}, ["RotorwatchRedisFull"]),
    "stream behind": ({"stream_oldest_timestamp_seconds{}": "0+50x40"}, ["RotorwatchStreamBehind"]),
    "captures lost": ({"stream_lost_total{}": "7x35 9x4"}, ["RotorwatchCapturesLost"]),
    "captures rejected": (
        {'stream_captures_total{outcome="dead_letter"}': ("3x35 4x4", "3x40")},
        ["RotorwatchCapturesRefused"],
    ),
    "overload": (
        {f'requests_total{{{ROUTE_LABEL}, status="429"}}': "0+10x40"},
        ["RotorwatchRequestsFailing"],
    ),
    "errors": ({f'requests_total{{{ROUTE_LABEL}, status="500"}}': "0+10x40"}, ["RotorwatchRequestsFailing"]),
    "bad input": ({f'requests_total{{{ROUTE_LABEL}, status="422"}}': "0+50x40"}, []),
    "failing probes": ({'requests_total{route="/readyz", status="503"}': "0+50x40"}, []),
    "slow": (
        {f'request_duration_seconds_bucket{{{ROUTE_LABEL}, le="1"}}': "0+90x40"},
        ["RotorwatchDiagnosisSlow"],
    ),
    "update failed": ({'updates_total{outcome="failed"}': "2x35 3x4"}, ["RotorwatchUpdateFailed"]),
    "update not promoted": ({'updates_total{outcome="held_back"}': "2x35 3x4"}, ["RotorwatchUpdateHeldBack"]),
    "updates stuck": ({'jobs{state="queued"}': "2x40"}, ["RotorwatchUpdatesStuck"]),
    "updates busy": ({'jobs{state="queued"}': "2x40", 'jobs{state="running"}': "1x40"}, []),
    "recall low": ({'class_recall{model="m", label="worn"}': "0.4x40"}, ["RotorwatchRecallLow"]),
}


def generate_input_series(overrides):
    for series, values in (NOMINAL_SERIES | overrides).items():
        name, _, labels = series.partition("{")
        name = name if name == "up" else f"rotorwatch_{name}"
        for replica, replica_values in enumerate([values] * 2 if isinstance(values, str) else values):
            yield {
                "series": f'{name}{{job="rotorwatch", instance="{replica}", {labels}',
                "values": replica_values,
            }


@pytest.mark.parametrize("case", CASES)
def test_alert_rules_fire_exactly_expected_alerts_once(case, tmp_path):
    overrides, expected_alerts = CASES[case]
    expression_test = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "40m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in expected_alerts],
    }
    test = {
        "interval": "1m",
        "input_series": list(generate_input_series(overrides)),
        "promql_expr_test": [expression_test],
    }
    path = tmp_path / "test.yml"
    path.write_text(yaml.safe_dump({"rule_files": list(map(str, RULE_FILES)), "tests": [test]}))
    result = subprocess.run(
        [require_executable("promtool"), "test", "rules", path], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_case_and_documentation():
    groups = [group for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"]]
    alerts = {rule["alert"]: rule for group in groups for rule in group["rules"] if "alert" in rule}
    assert alerts.keys() == {name for _, expected_alerts in CASES.values() for name in expected_alerts}
    documentation = (ROOT / "docs/metrics.md").read_text()
    undocumented_alerts = [
        name
        for name, rule in alerts.items()
        if f"`{name}` | {rule['labels']['severity']}" not in documentation
    ]
    assert undocumented_alerts == []

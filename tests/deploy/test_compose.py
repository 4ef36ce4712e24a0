"""Test the properties of the Compose files and the Dockerfile that can be checked without a Docker engine."""

import json
import re
import subprocess
import tomllib

import pytest
import yaml

from tests.conftest import ROOT
from tests.support.compose import load_compose_config, require_executable, resolve_mount_source

DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return load_compose_config(tmp_path_factory.mktemp("compose"))["services"]


def test_ports_are_published_on_loopback_only(services):
    published = {
        (name, port["host_ip"], port["published"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", ())
    }
    assert published == {
        ("proxy", "127.0.0.1", "8000", 8000),
        ("grafana", "127.0.0.1", "3000", 3000),
        ("prometheus", "127.0.0.1", "9090", 9090),
    }


def test_images_are_pinned_to_patch_release(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    images += re.findall(r"^FROM (?!base)(\S+)", DOCKERFILE, re.MULTILINE)
    assert len(images) == 5
    assert [image for image in images if not re.search(r":v?\d+\.\d+\.\d+", image)] == []


def test_service_definition_allows_scaling(services):
    assert not services["rotorwatch"].keys() & {"ports", "container_name", "volumes", "deploy"}


def test_image_runs_as_non_root_with_writable_kernel_cache():
    last_stage = DOCKERFILE.rpartition("\nFROM ")[2]
    uid, name = re.search(r"useradd --uid (\d+) --create-home (\w+)", last_stage).groups()
    assert re.findall(r"^USER (.*)", last_stage, re.MULTILINE) == [uid] != ["0"]
    assert f"NUMBA_CACHE_DIR=/home/{name}/" in last_stage


def test_build_context_contains_wheel_inputs():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = pyproject["tool"]["setuptools"]["package-dir"].values()
    required_paths = {
        *packages,
        pyproject["project"]["readme"],
        "pyproject.toml",
        "requirements.lock",
        "LICENSE",
    }
    assert set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == required_paths


def test_gpu_override_reserves_device_and_builds_for_cuda(tmp_path):
    service = load_compose_config(tmp_path, "docker-compose.gpu.yml")["services"]["rotorwatch"]
    (device,) = service["deploy"]["resources"]["reservations"]["devices"]
    assert (device["driver"], device["capabilities"]) == ("nvidia", ["gpu"])
    assert service["environment"]["ROTORWATCH_DEVICE"] == "cuda"
    ((argument, value),) = service["build"]["args"].items()
    assert value.startswith("cu")
    assert f"ARG {argument}=cpu" in DOCKERFILE


@pytest.mark.parametrize(
    ("dotenv", "expected_token"),
    [("", "none"), ("ROTORWATCH_TOKEN=a", "a"), ("ROTORWATCH_TOKEN=a\nROTORWATCH_READ_TOKEN=b", "b")],
)
def test_prometheus_gets_least_privileged_read_token(tmp_path, dotenv, expected_token):
    assert load_compose_config(tmp_path, dotenv=dotenv)["configs"]["read-token"]["content"] == expected_token


def test_dotenv_settings_reach_service(tmp_path):
    config = load_compose_config(tmp_path, dotenv="ROTORWATCH_MAX_SENSORS=7")
    assert config["services"]["rotorwatch"]["environment"]["ROTORWATCH_MAX_SENSORS"] == "7"


def test_haproxy_and_prometheus_configs_are_valid(services):
    haproxy_config_path = resolve_mount_source(services["proxy"], "/usr/local/etc/haproxy/haproxy.cfg")
    prometheus_config_path = resolve_mount_source(services["prometheus"], "/etc/prometheus/prometheus.yml")
    subprocess.run([require_executable("haproxy"), "-c", "-f", haproxy_config_path], check=True)
    subprocess.run(
        [require_executable("promtool"), "check", "config", "--syntax-only", prometheus_config_path],
        check=True,
    )


def test_grafana_provisioning_matches_dashboard_and_datasource(services):
    grafana = services["grafana"]

    def read_mounted_yaml(target):
        return yaml.safe_load(resolve_mount_source(grafana, target).read_text())

    (datasource,) = read_mounted_yaml("/etc/grafana/provisioning/datasources/rotorwatch.yml")["datasources"]
    (provider,) = read_mounted_yaml("/etc/grafana/provisioning/dashboards/rotorwatch.yml")["providers"]
    dashboard_path = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert dashboard_path.rpartition("/")[0] == provider["options"]["path"]
    assert datasource["url"] == "http://prometheus:9090"
    prometheus_config = yaml.safe_load(
        resolve_mount_source(services["prometheus"], "/etc/prometheus/prometheus.yml").read_text()
    )
    assert datasource["jsonData"]["timeInterval"] == prometheus_config["global"]["scrape_interval"]
    panels = json.loads(resolve_mount_source(grafana, dashboard_path).read_text())["panels"]
    assert {panel["datasource"]["uid"] for panel in panels if panel["type"] != "row"} == {datasource["uid"]}
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = [
        (x, y)
        for grid_position in (panel["gridPos"] for panel in panels)
        for x in range(grid_position["x"], grid_position["x"] + grid_position["w"])
        for y in range(grid_position["y"], grid_position["y"] + grid_position["h"])
    ]
    grid_cell_count = 24 * (max(y for _, y in cells) + 1)
    assert len(set(cells)) == len(cells) == grid_cell_count, "panels overlap or leave gaps"

import subprocess
import sys
from pathlib import Path

from tests.support.requests import build_bearing_body, request_diagnosis
from tests.support.service import Service

SCHEMATHESIS_CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
)


def test_api_under_fuzzing_has_no_server_error_or_schema_violation(tmp_path):
    with Service(tmp_path) as service:
        request_diagnosis(service, build_bearing_body(), sensor="0")
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
        options = ["--checks", SCHEMATHESIS_CHECKS, "--phases", "fuzzing"]
        options += ["--max-examples", "15", "--seed", "1", "--no-color"]
        options += ["--suppress-health-check", "all", "--request-timeout", "120"]
        result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
    assert "Traceback" not in service.log

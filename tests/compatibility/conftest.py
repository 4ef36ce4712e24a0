import pytest

from tests.compatibility.processes import Installation
from tests.compatibility.release import list_releases


@pytest.fixture(scope="module", params=list_releases(), ids=lambda release: release.directory.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("compatibility"))

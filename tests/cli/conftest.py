import pytest

from release.build import build


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return build(tmp_path_factory.mktemp("release"))

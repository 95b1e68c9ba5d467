import pytest

from tests.lab.bench import ZIPAPP, Bench
from tests.vm.converted import Converted


@pytest.fixture
def make_bench(tmp_path):
    """The console's transcript stays in the test's folder, as console.log."""
    assert ZIPAPP.exists(), "The scenarios test the zipapp. Run `make dist` first."
    benches = []

    def make(flavour, **options):
        benches.append(Bench(tmp_path, flavour, **options))
        return benches[-1]

    yield make
    for bench in benches:
        bench.stop()


@pytest.fixture(scope="session")
def conversion(tmp_path_factory):
    return Converted(tmp_path_factory.mktemp("converted"))


@pytest.fixture
def converted(conversion):
    yield conversion
    conversion.bench.stop()

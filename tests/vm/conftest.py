import pytest

from tests.lab.bench import SCENARIOS, ZIPAPP, Bench
from tests.lab.flavours import SMALL_UEFI
from tests.vm.converted import Converted, conversion_folder
from tests.vm.record import Record


def pytest_addoption(parser):
    parser.addoption("--again", action="store_true", help="also run scenarios that have passed")


def pytest_configure(config):
    if config.getoption("markexpr") == "vm":
        if not ZIPAPP.exists():
            raise pytest.UsageError("The scenarios test the zipapp. Run `make dist` first.")
        record = Record(SCENARIOS, ZIPAPP, config.getoption("again"))
        config.pluginmanager.register(record, "record")


@pytest.fixture(scope="session")
def record(pytestconfig):
    return pytestconfig.pluginmanager.get_plugin("record")


@pytest.fixture
def folder(record, request):
    """The console's transcript stays here, and after a failure the disks too."""
    return record.empty_folder(request.node.name)


@pytest.fixture
def make_bench(folder):
    benches = []

    def make(flavour, **options):
        benches.append(Bench(folder, flavour, **options))
        return benches[-1]

    yield make
    for bench in benches:
        bench.leave()


@pytest.fixture
def converted(make_bench):
    return Converted(make_bench(SMALL_UEFI), conversion_folder())

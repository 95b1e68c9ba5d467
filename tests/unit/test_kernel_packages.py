"""Debian's names for kernels, as its archive has them."""

import pytest

from tests.support.machines import debian
from zinstall.model.machine import Kernel
from zinstall.planner.kernel_packages import headers_metapackages, image_metapackage


@pytest.mark.parametrize(
    ("version", "flavour"),
    [
        ("6.1.0-50-amd64", "amd64"),
        ("6.1.0-50-cloud-amd64", "cloud-amd64"),
        ("6.12.117+deb13-rt-amd64", "rt-amd64"),
        ("6.12.90+deb12.1-amd64", "6.12-amd64"),
        ("6.12.12+bpo-amd64", "amd64"),
        ("6.5.0-0.deb12.4-amd64", "amd64"),
        ("6.16-amd64", "amd64"),
    ],
)
def test_a_kernel_leads_to_its_metapackages(version, flavour):
    names = (version, f"{version}-dbg", flavour, f"{flavour}-dbg")
    machine = debian(
        kernels=(Kernel(version=version, has_zfs=False, has_headers=False),),
        packages={f"linux-image-{name}": "1" for name in names},
    )
    assert image_metapackage(machine, version) == f"linux-image-{flavour}"
    assert headers_metapackages(machine) == [f"linux-headers-{flavour}"]

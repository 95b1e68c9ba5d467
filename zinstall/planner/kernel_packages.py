"""How Debian names a kernel's packages."""

import re

from zinstall.model.machine import Machine

_ONE_KERNEL = re.compile(r"linux-(?:image|headers)-\d+\.\d+[.+]")
_NO_FLAVOUR = ("-dbg", "-unsigned", "-template")


def headers_of(kernel: str) -> str:
    return f"linux-headers-{kernel}"


def is_for_one_kernel(package: str) -> bool:
    """Unlike a metapackage, such as linux-image-amd64 or linux-image-6.12-amd64."""
    return bool(_ONE_KERNEL.match(package))


def image_metapackages(machine: Machine) -> list[str]:
    versions = {f"linux-image-{kernel.version}" for kernel in machine.kernels}
    return [
        name
        for name in machine.packages
        if name.startswith("linux-image-") and name not in versions
        if not is_for_one_kernel(name) and not name.endswith(_NO_FLAVOUR)
    ]


def headers_metapackages(machine: Machine) -> list[str]:
    """Without them, the next kernel arrives without ZFS."""
    return [headers_of_image(name) for name in image_metapackages(machine)]


def headers_of_image(package: str) -> str:
    return package.replace("-image-", "-headers-", 1)


def image_of_headers(package: str) -> str | None:
    is_headers = package.startswith("linux-headers-")
    return package.replace("-headers-", "-image-", 1) if is_headers else None


def image_metapackage(machine: Machine, kernel: str) -> str:
    """The one that brings this kernel's successors, whether it is installed or not."""
    series, flavour = re.findall(r"^(\d+\.\d+)?[^-]*(?:-\d[^-]*)?-?(.*)", kernel)[0]
    for name in (f"linux-image-{series}-{flavour}", f"linux-image-{flavour}"):
        if name in image_metapackages(machine):
            return name
    is_debians = re.fullmatch(r"(\w+-)?amd64|generic", flavour)
    return f"linux-image-{flavour if is_debians else 'amd64'}"

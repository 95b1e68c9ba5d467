"""Whether the firmware enforces Secure Boot, and whose modules the kernel will then load."""

import contextlib
import re
from typing import NamedTuple

from zinstall.system.efi import VARIABLES
from zinstall.system.host import Host
from zinstall.system.tree import Tree

DKMS_KEY, DKMS_CERTIFICATE = "/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub"
_DKMS_SETTINGS = "/etc/dkms/framework.conf"
_ENFORCED = f"{VARIABLES}/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_NO_VALIDATION = (
    "/sys/firmware/efi/mok-variables/MokSBStateRT",
    f"{VARIABLES}/MokSBStateRT-605dab50-e046-4300-abb6-3dd810dd8b23",
)
_CERTIFICATE_LISTS = (
    "/sys/firmware/efi/mok-variables/MokListRT",
    f"{VARIABLES}/MokListRT-605dab50-e046-4300-abb6-3dd810dd8b23",
    f"{VARIABLES}/db-d719b2cb-3d3a-4596-a3bc-dad00e67656f",
)


class Signature(NamedTuple):
    signer: bytes
    serial: bytes
    came_with_kernel: bool
    """Then its key is built into the kernel."""

    def is_by(self, certificates: bytes) -> bool:
        """DER holds a certificate's issuer and serial number as they are."""
        return self.serial in certificates and self.signer in certificates


def dkms_key_paths(tree: Tree) -> tuple[str, str]:
    """Of the key that DKMS signs with, and of its certificate."""
    parts = (f"{_DKMS_SETTINGS}.d/{name}" for name in tree.names(f"{_DKMS_SETTINGS}.d"))
    settings = "\n".join(map(tree.read, (_DKMS_SETTINGS, *parts)))
    chosen = dict(re.findall(r"(?m)^\s*mok_(\w+)=[\"']?([^\s\"']+)", settings))
    return chosen.get("signing_key", DKMS_KEY), chosen.get("certificate", DKMS_CERTIFICATE)


def checks_modules(host: Host) -> bool:
    return is_enforced(host) and not is_validation_disabled(host)


def is_enforced(host: Host) -> bool:
    return _is_set(host, _ENFORCED)


def is_validation_disabled(host: Host) -> bool:
    """After `mokutil --disable-validation`, only the firmware still checks, and only the shim."""
    return any(_is_set(host, variable) for variable in _NO_VALIDATION)


def _is_set(host: Host, variable: str) -> bool:
    with contextlib.suppress(OSError):
        return host.read(variable).endswith("\x01")
    return False


async def zfs_signature(host: Host, kernel: str, root: str | None) -> Signature | None:
    shown = await host.query("modinfo", "-k", kernel, "zfs", root=root)
    fields: dict[str, str] = {}
    name = ""
    for line in shown.splitlines():
        if not line[:1].isspace():
            name, _, line = line.partition(":")
        fields[name] = fields.get(name, "") + line.strip()
    if not fields.get("sig_key"):
        return None
    return Signature(
        signer=fields.get("signer", "").encode(errors="surrogateescape"),
        serial=bytes.fromhex(fields["sig_key"].replace(":", "")),
        came_with_kernel=not {"updates", "extra"} & set(fields.get("filename", "").split("/")),
    )


def _certificate_lists(host: Host) -> list[bytes]:
    return [path.read_bytes() for path in map(host.path, _CERTIFICATE_LISTS) if path.exists()]


def is_trusted(host: Host, signature: Signature) -> bool:
    return signature.came_with_kernel or any(map(signature.is_by, _certificate_lists(host)))


def is_enrolled(host: Host, certificate: bytes) -> bool:
    return any(certificate in listed for listed in _certificate_lists(host))

"""ZFS's kernel modules for the stick: compiled in the workshop, and signed for Secure Boot."""

import lzma
import shutil
from pathlib import Path
from typing import NamedTuple

from steps.convert.software import compiling
from steps.stick.workshop import Debian
from zinstall.model.errors import Failure
from zinstall.model.progress import Report
from zinstall.planner.commands import APT_INSTALL
from zinstall.planner.kernel_packages import headers_of
from zinstall.system import secure_boot
from zinstall.system.confined import remove_tree
from zinstall.system.host import Host
from zinstall.system.kernels import installed_kernels
from zinstall.system.tree import Tree

_SIGNING = "/signing"


class SigningKey(NamedTuple):
    private: bytes
    certificate: bytes


def enrolled_key(host: Host) -> SigningKey | None:
    """DKMS's, if this machine trusts it. One that needs a passphrase or a token will not do."""
    tree = Tree(host.root)
    paths = [tree.path(path) for path in secure_boot.dkms_key_paths(tree)]
    if not all(path.is_file() for path in paths):
        return None
    key = SigningKey(*(path.read_bytes() for path in paths))
    is_usable = bool(key.certificate) and b"ENCRYPTED" not in key.private
    return key if is_usable and secure_boot.is_enrolled(host, key.certificate) else None


async def one_off_key(workshop: Debian) -> SigningKey:
    """Its private half is never on a disk, so enrolling it trusts these modules and no others."""
    certificate = workshop.tree.make_folder(_SIGNING) / "made.der"
    private = await workshop.run(
        *("openssl", "req", "-new", "-x509", "-nodes", "-days", "36500", "-newkey", "rsa:2048"),
        *("-subj", "/CN=zinstall rescue stick", "-keyout", "/dev/stdout"),
        *("-outform", "DER", "-out", f"{_SIGNING}/{certificate.name}"),
    )
    return SigningKey(private.encode(), certificate.read_bytes())


async def compiled(workshop: Debian, kernel: str, zfs: str, kept: Path, report: Report) -> Path:
    """The folder with the unsigned modules. It stays in `kept`, for the next image."""
    await workshop.run(*APT_INSTALL, headers_of(kernel))
    final = kept / f"{kernel}_{zfs}"
    if final.is_dir():
        return final
    install = workshop.command(*APT_INSTALL, f"zfs-dkms={zfs}")
    async with compiling.watching(report, workshop.tree):
        await workshop.host.runner.run(compiling.within_memory(workshop.host, install))
    if not any(each.has_zfs for each in installed_kernels(workshop.tree)):
        why = compiling.build_obstacle(workshop.tree, workshop.tree, kernel)
        raise Failure(why or f"DKMS did not compile ZFS {zfs} for the kernel {kernel}.")
    remove_tree(kept)
    (draft := kept / "draft").mkdir(parents=True)
    for module in workshop.tree.path(f"/lib/modules/{kernel}/updates/dkms").glob("*.ko.xz"):
        (draft / module.stem).write_bytes(lzma.decompress(module.read_bytes()))
    await workshop.host.query("sync", "--file-system", draft)
    return draft.rename(final)


async def sign_into(
    system: Debian, workshop: Debian, kernel: str, modules: Path, key: SigningKey
) -> None:
    folder = workshop.tree.make_folder(_SIGNING)
    (folder / "certificate.der").write_bytes(key.certificate)
    for module in modules.iterdir():
        shutil.copy(module, folder)
        inside = f"{_SIGNING}/{module.name}"
        await workshop.run("strip", "--strip-debug", inside)  # Any signature of DKMS's goes too.
        await workshop.run(
            *(f"/lib/modules/{kernel}/build/scripts/sign-file", "sha256", "/dev/stdin"),
            *(f"{_SIGNING}/certificate.der", inside),
            stdin=key.private,
        )
        shutil.copy(folder / module.name, system.tree.make_folder(f"/lib/modules/{kernel}/updates"))

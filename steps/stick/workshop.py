"""The throwaway Debian in which the image is made. The stick's own system is a folder in it."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from steps.stick.mirror import Mirror
from steps.stick.recipe import RELEASE
from zinstall.model.command import Command, command
from zinstall.system.apt import Apt
from zinstall.system.host import Host
from zinstall.system.tree import Tree

# Whatever these programs mount or start ends with them.
_APART = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
# The kernel's package would build an initramfs before it is settled what goes into that.
_NO_INITRAMFS = ("env", "INITRD=No")
_NO_DAEMONS = "/usr/sbin/policy-rc.d"
_FOR_THE_MIRROR = ("/etc/apt/auth.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt")


@dataclass(frozen=True)
class Debian:
    host: Host
    folder: Path

    @property
    def tree(self) -> Tree:
        return Tree(self.folder)

    def command(self, *argv: object) -> Command:
        return command(*_APART, f"--root={self.folder}", "--mount-proc", *_NO_INITRAMFS, *argv)

    async def run(self, *argv: object, stdin: bytes = b"") -> str:
        return (await self.host.runner.run(self.command(*argv), stdin=stdin)).out

    async def bootstrap(self, mmdebstrap: Path, mirror: Mirror, packages: Iterable[str]) -> None:
        beside = Tree(self.folder.parent)
        beside.write("/apt.conf", mirror.settings, 0o600)
        options = ("--mode=root", "--variant=apt", "--architectures=amd64")
        bootstrap = command(
            *(*_APART, "--mount-proc", *_NO_INITRAMFS, mmdebstrap, *options),
            *("--skip=cleanup/apt/lists", f"--aptopt={beside.path('/apt.conf')}"),
            *('--aptopt=APT::Sandbox::User "root"', "--dpkgopt=force-unsafe-io"),
            *(f"--include={','.join(packages)}", RELEASE, self.folder, "-"),
        )
        await self.host.runner.run(bootstrap, stdin=mirror.sources().encode())

    def prepare_for_apt(self, mirror: Mirror) -> None:
        """From now on its own apt does the work, and not the building machine's."""
        self.tree.write(_NO_DAEMONS, "#!/bin/sh\nexit 101\n", 0o755)
        own = Tree(self.host.root)
        logins = [f"/etc/apt/auth.conf.d/{name}" for name in own.names("/etc/apt/auth.conf.d")]
        for path in filter(own.exists, (*_FOR_THE_MIRROR, *logins, *mirror.certificates)):
            self.tree.write(path, own.read(path), 0o600)

    def remove(self, patterns: Iterable[str], under: str = "/") -> None:
        for path in [p for pattern in patterns for p in self.tree.path(under).glob(pattern)]:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


async def fetch_mmdebstrap(host: Host, folder: Path) -> Path:
    """Installing it would change a system that has just been copied, and so outdate the copy."""
    folder.mkdir()
    fetch = ("apt-get", "download", "-o", "APT::Sandbox::User=root", "mmdebstrap")
    download = command("env", f"--chdir={folder}", *fetch)
    if not (await host.runner.run(download, ok=None)).ok:
        await Apt(host).update()
        await host.runner.run(download)
    await host.query("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)
    return folder / "usr/bin/mmdebstrap"

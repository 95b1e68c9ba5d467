"""What the lab needs from the machine it runs on: packages, a Debian mirror and a cache."""

import contextlib
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("ZINSTALL_LAB", "/var/cache/zinstall-lab"))
APT_ENV = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"}
PACKAGES = {
    "mmdebstrap": "/usr/bin/mmdebstrap",
    "gdisk": "/sbin/sgdisk",
    "e2fsprogs": "/sbin/mke2fs",
    "dosfstools": "/sbin/mkfs.vfat",
    "openssh-client": "/usr/bin/ssh",
    "nbdkit": "/usr/bin/nbdkit",
    "squashfs-tools": "/usr/bin/mksquashfs",
    "tmux": "/usr/bin/tmux",
    "ovmf": "/usr/share/OVMF/OVMF_CODE_4M.fd",
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
}


def run(*argv, **options):
    return subprocess.run([str(word) for word in argv], check=True, env=APT_ENV, **options)


def output(*argv):
    return run(*argv, capture_output=True, text=True).stdout


def mirror():
    """The Debian mirror that this host's apt already uses."""
    if chosen := os.environ.get("ZINSTALL_LAB_MIRROR"):
        return chosen
    for attempt in range(2):
        fields = "$(ORIGIN) $(LABEL) $(REPO_URI)"
        for line in output("apt-get", "indextargets", "--format", fields).splitlines():
            if line.split()[:-1] == ["Debian", "Debian"]:
                return line.split()[-1].rstrip("/")
        if attempt == 0:
            subprocess.run(["apt-get", "update"], check=False)
    raise SystemExit("This host's apt has no Debian source. Set ZINSTALL_LAB_MIRROR to a mirror.")


def apt_checks():
    """The host's Acquire::Check-* options, without which a mirror that lags is refused."""
    lines = output("apt-config", "dump").splitlines()
    return [line for line in lines if line.startswith("Acquire::Check-")]


def install_packages():
    missing = [name for name, proof in PACKAGES.items() if not Path(proof).exists()]
    has_qemu = shutil.which("qemu-system-x86_64") and shutil.which("qemu-img")
    if has_qemu and not missing:
        return
    subprocess.run(["apt-get", "update"], check=False)
    if not has_qemu and not _install_qemu_backport():
        missing += ["qemu-system-x86", "qemu-utils"]
    run("apt-get", "install", "-y", "--no-install-recommends", *missing)


def _install_qemu_backport():
    """On Debian 12, take QEMU 10, which emulates far faster. apt's sources stay as they are."""
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        return False
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        sources = Path(folder, "sources.list")
        suites = ("bookworm", "bookworm-backports")
        sources.write_text("".join(f"deb {mirror()} {suite} main\n" for suite in suites))
        Path(folder, "lists/partial").mkdir(parents=True)
        apt = [
            *("apt-get", "-o", f"Dir::Etc::SourceList={sources}", "-o", "Dir::Etc::SourceParts=-"),
            *("-o", f"Dir::State::Lists={folder}/lists", "-o", "Dir::Cache::pkgcache="),
        ]
        try:
            run(*apt, "update")
            wanted = ("-t", "bookworm-backports", "qemu-system-x86", "qemu-utils")
            run(*apt, "install", "-y", "--no-install-recommends", "--no-remove", *wanted)
        except subprocess.CalledProcessError:
            return False
    return True


def cache_path(name, *recipe):
    return CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


@contextlib.contextmanager
def building(final):
    """Yield a fresh folder that takes the name `final` only once it is complete."""
    partial = final.with_name(final.name + ".partial")
    if partial.exists():
        run("rm", "-rf", "--one-file-system", partial)
    partial.mkdir(parents=True)
    yield partial
    partial.rename(final)

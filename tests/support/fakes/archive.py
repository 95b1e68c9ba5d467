"""Small repositories with Debian's names and dependencies, which the real apt reads.

apt answers and downloads for the pretend computer. Only dpkg's unpacking is pretended.
"""

import functools
import hashlib
import io
import os
import re
import subprocess
import tarfile

from tests.support.fakes.computer import write_files
from zinstall.system.runner import ENVIRONMENT, Result

ORIGINS = {"trixie-backports": "Debian Backports", "vendor": "Vendor"}
REAL = ("apt-get", "apt-cache", "apt-mark", "dpkg-deb", "dpkg-query", "openssl")


def package(name, version, depends="", breaks=""):
    fields = {"Package": name, "Version": version, "Architecture": "amd64"}
    fields |= {"Maintainer": "test", "Depends": depends, "Breaks": breaks, "Description": name}
    return {key: value for key, value in fields.items() if value}


def kernel(release, version, flavour="amd64", meta=None):
    """Its image, its headers, and their two metapackages."""
    image, headers = (f"linux-{part}-{release}-{flavour}" for part in ("image", "headers"))
    return [
        package(image, version),
        package(headers, version, f"{image} (= {version})"),
        package(f"linux-image-{meta or flavour}", version, f"{image} (= {version})"),
        package(f"linux-headers-{meta or flavour}", version, f"{headers} (= {version})"),
    ]


def zfs(version, newest_linux):
    tools = f"zfsutils-linux (= {version})"
    return [
        package("zfs-dkms", version, "dkms") | {"Linux-Maximum": newest_linux},
        package("libnvpair3linux", version),
        package(
            "zfsutils-linux", version, f"libnvpair3linux (= {version})", f"zfs-dkms (<< {version})"
        ),
        package("zfs-zed", version, tools),
        package("zfs-initramfs", version, f"zfs-dkms, {tools.replace('=', '>=')}"),
    ]


def _stanza(fields):
    return "".join(f"{key}: {value}\n" for key, value in fields.items())


def _tar(files):
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as tar:
        for name, text in files.items():
            (entry := tarfile.TarInfo(f"./{name}")).size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return made.getvalue()


@functools.cache
def _deb(control):
    files = {}
    if most := re.search("Version: (\\d.\\d).*Linux-Maximum: (\\S+)", control, re.DOTALL):
        files[f"usr/src/zfs-{most[1]}/META"] = f"Linux-Maximum: {most[2]}\n"
        files[f"usr/src/zfs-{most[1]}/dkms.conf"] = 'BUILD_EXCLUSIVE_CONFIG="!CONFIG_PREEMPT_RT"\n'
    parts = {
        "debian-binary": b"2.0\n",
        "control.tar": _tar({"control": control}),
        "data.tar": _tar(files),
    }
    head = "{:16}0           0     0     100644  {:<10}`\n"
    return b"!<arch>\n" + b"".join(head.format(n, len(p)).encode() + p for n, p in parts.items())


class Archive:
    def __init__(self, computer):
        self.computer, self.folder = computer, computer.folder / "mirror"
        self.known, self.installed, self.held, self.installs = {}, {}, set(), []
        self.url, self.on_install = f"file:{self.folder}", lambda names: None
        self._settings = computer.folder / "apt.conf"
        self._settings.write_text(f'Dir "{computer.root}";\nAPT::Sandbox::User "root";\n')
        folders = ("var/lib/apt/lists/partial", "var/cache/apt/archives/partial", "var/log/apt")
        for folder in (*folders, "etc/apt/apt.conf.d", "etc/apt/preferences.d"):
            (computer.root / folder).mkdir(parents=True, exist_ok=True)
        computer.on_command = self._answer

    def publish(self, suite, packages, components=("main", "contrib")):
        """ZFS goes into contrib, as in Debian."""
        release = f"Origin: {ORIGINS.get(suite, 'Debian')}\nSuite: {suite}\nCodename: {suite}\n"
        release += "NotAutomatic: yes\nButAutomaticUpgrades: yes\n" * ("backports" in suite)
        release += (
            f"Components: {' '.join(components)}\nDate: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n"
        )
        indexes = dict.fromkeys(components, "")
        (self.folder / "pool").mkdir(parents=True, exist_ok=True)
        for fields in packages:
            name, version = fields["Package"], fields["Version"]
            self.known[name, version], content = fields, _deb(_stanza(fields))
            (self.folder / (path := f"pool/{name}_{version}.deb")).write_bytes(content)
            place = {
                "Filename": path,
                "Size": len(content),
                "SHA256": hashlib.sha256(content).hexdigest(),
            }
            if (component := "contrib" if re.match("zfs|libnv", name) else "main") in indexes:
                indexes[component] += _stanza(fields | place) + "\n"
        for component, index in indexes.items():
            path = f"{component}/binary-amd64/Packages"
            write_files(self.folder / "dists" / suite, {path: index})
            release += f" {hashlib.sha256(index.encode()).hexdigest()} {len(index)} {path}\n"
        write_files(self.folder / "dists" / suite, {"Release": release})

    def line(self, suite, components="main"):
        return f"deb [trusted=yes] {self.url} {suite} {components}\n"

    def write(self, files):
        for root in (self.computer.root, self.computer.source):
            write_files(root, files)

    def set_installed(self, packages):
        self.installed |= {fields["Package"]: fields for fields in packages}
        stanzas = (
            _stanza({**fields, "Status": fields.get("Status") or self._status(name)})
            for name, fields in self.installed.items()
        )
        self.write({"var/lib/dpkg/status": "\n".join(stanzas)})
        for name in self.installed:
            if match := re.fullmatch(r"linux-(image|headers)-(\d+\.\d+\.\d.*)", name):
                self._add_kernel_files(*match.groups())

    def _status(self, name):
        return f"{'hold' if name in self.held else 'install'} ok installed"

    def _add_kernel_files(self, part, release):
        modules = f"lib/modules/{release}"
        if part == "image":
            self.write({f"boot/vmlinuz-{release}": "kernel", f"{modules}/modules.order": ""})
            return
        self.write({f"{modules}/build/Makefile": ""})
        if "zfs-dkms" in self.installed:
            self.write({f"{modules}/modules.dep": "updates/dkms/zfs.ko.xz:\n"})

    def real(self, *words, folder=None):
        root = self.computer.root
        environment = {"APT_CONFIG": self._settings, "DPKG_ADMINDIR": root / "var/lib/dpkg"}
        done = subprocess.run(
            words, env=ENVIRONMENT | environment, cwd=folder, capture_output=True, check=False
        )
        out, err = (os.fsdecode(text).replace(str(root), "") for text in (done.stdout, done.stderr))
        return Result(done.returncode, out, err)

    def _answer(self, argv):
        words, folder = list(argv), None
        while words[0] == "env" or "=" in words[0]:
            folder = words.pop(0).partition("--chdir=")[2] or folder
        if words[0] == "modprobe" and "zfs-dkms" in self.installed:
            write_files(self.computer.root, {"sys/module/zfs/version": "2.3"})
        if words[0] not in (*REAL, "dpkg"):
            return None
        self.computer.history.append(argv)
        if words[0] == "dpkg" and "--configure" in words:
            return Result(1, err="E: it is broken")
        if words[0] == "openssl":
            return self.real(*(re.sub("^/var", f"{self.computer.root}/var", w) for w in words))
        if words[:2] != ["apt-get", "install"] or "--simulate" in words:
            return self.real(*words, folder=folder)
        simulated = self.real(*words, "--simulate")
        found = re.findall(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)", simulated.out)
        if failure := self.on_install([name for name, _ in found]):
            return failure
        self.installs.append(dict(found))
        self.set_installed(self.known[key] for key in found)
        return simulated

    def fetched(self):
        paths = self.computer.host.path("/var/lib/zinstall/packages").glob("*.deb")
        return dict(path.name.split("_")[:2] for path in paths)

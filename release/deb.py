"""The Debian package: the zipapp's contents, unpacked, with a man page and completions."""

import gzip
import shutil
import subprocess
import tempfile
from pathlib import Path

from release import manual
from steps.common.packing import LAUNCHER, SYSTEM_LIBRARY
from zinstall import __version__

ROOT = Path(__file__).resolve().parents[1]
_CONTROL = """\
Package: zinstall
Version: {version}
Architecture: amd64
Section: admin
Priority: optional
Maintainer: The zinstall developers
Installed-Size: {size}
Depends: python3 (>= 3.11), python3 (<< 3.15), rsync, util-linux
Recommends: gdisk, dosfstools, smartmontools
Description: move a Debian system onto ZFS-on-root
 Copies a running or rescued system to spare disks, verifies the copy and
 makes it bootable. The old disk stays bootable.
"""
_PROGRAMS = {
    "usr/bin/zinstall": LAUNCHER,
    "DEBIAN/postinst": f"#!/bin/sh\nset -e\npython3 -m compileall -qq {SYSTEM_LIBRARY} || true\n",
    "DEBIAN/prerm": (
        f"#!/bin/sh\nset -e\nfind {SYSTEM_LIBRARY} -name __pycache__ -prune -exec rm -r {{}} +\n"
    ),
}
_COMPLETIONS = {
    "bash": "usr/share/bash-completion/completions/zinstall",
    "zsh": "usr/share/zsh/vendor-completions/_zinstall",
    "fish": "usr/share/fish/vendor_completions.d/zinstall.fish",
}


def build_deb(stage: Path, folder: Path) -> Path:
    package = folder / f"zinstall_{__version__}_amd64.deb"
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        bytecode = shutil.ignore_patterns("__pycache__")
        shutil.copytree(stage, tree / SYSTEM_LIBRARY.lstrip("/"), ignore=bytecode)
        shutil.copytree(ROOT / "docs", tree / "usr/share/doc/zinstall/docs")
        for page in ("README.md", "CHANGELOG.md"):  # The manual links to both.
            shutil.copy(ROOT / page, tree / "usr/share/doc/zinstall")
        size = sum(path.stat().st_size for path in tree.rglob("*")) // 1024
        files = {
            **{name: text.encode() for name, text in _PROGRAMS.items()},
            **{name: manual.completion(shell).encode() for shell, name in _COMPLETIONS.items()},
            "usr/share/man/man8/zinstall.8.gz": gzip.compress(manual.man_page().encode(), mtime=0),
            "DEBIAN/control": _CONTROL.format(version=__version__, size=size).encode(),
        }
        for name, content in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(content)
        for path in (tree, *tree.rglob("*")):
            is_program = str(path.relative_to(tree)) in _PROGRAMS
            path.chmod(0o755 if is_program or path.is_dir() else 0o644)
        build = ("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", str(tree), str(package))
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    return package

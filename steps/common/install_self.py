"""The new system gets zinstall itself, however this one was installed."""

import io
import re
import sys
import zipapp
import zipfile
from pathlib import Path

import zinstall
from steps.common.packing import own_library
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree

INSTALLED_AS = "/usr/local/sbin/zinstall"


def _script() -> str:
    return str(Path(sys.executable).with_name("zinstall"))


def own_build() -> str:
    return Tree(own_library()).read("/build-id") or zinstall.__version__


def place_to_copy() -> str | None:
    """Where this zinstall is, unless it can put itself into any system."""
    return None if (own_library() / "build-id").exists() else _script()


def has_copy(tree: Tree) -> bool:
    return tree.exists(INSTALLED_AS) and not tree.entry(INSTALLED_AS).is_symlink()


async def newer_release(system: Installation) -> str:
    """What the system's own zinstall calls itself, if it is newer than this one."""
    if not system.tree.exists(INSTALLED_AS):
        return ""
    installed = (await system.host.attempt(INSTALLED_AS, "--version", root=system.root)).out
    theirs, ours = (
        tuple(map(int, re.findall(r"\d+", t))) for t in (installed, zinstall.__version__)
    )
    return installed.strip() if theirs > ours else ""


def install_zinstall(tree: Tree, was_copied: bool) -> bool:
    """`was_copied` says that the tree is a copy of the running system. False if there is no way."""
    library, script = own_library(), _script()
    if (archive := library / "original").exists():
        content = archive.read_bytes()
    elif was_copied and tree.exists(script):
        if not tree.exists(INSTALLED_AS) and not script.startswith("/usr/bin/"):
            tree.link(INSTALLED_AS, script)
        return True
    elif (library / "build-id").exists():
        content = as_zipapp(library)
    else:
        return False
    if tree.entry(INSTALLED_AS).is_symlink():
        tree.remove(INSTALLED_AS)
    tree.write(INSTALLED_AS, content, 0o755)
    return True


def as_zipapp(library: Path, with_bytecode: bool = False) -> bytes:
    """The Debian package holds the zipapp's contents, unpacked.

    They go into an archive within the archive, since Python lists the outer one at every start.
    """
    inner, outer = io.BytesIO(), io.BytesIO()
    zipapp.create_archive(
        library,
        inner,
        filter=lambda path: with_bytecode or "__pycache__" not in path.parts,
        compressed=True,
    )
    outer.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(outer, "w") as archive:
        archive.writestr("library.zip", inner.getvalue())
        archive.writestr("version", f"zinstall, version {zinstall.__version__}")
        for name in ("__main__.py", "build-id"):
            archive.writestr(name, (library / name).read_bytes())
    return outer.getvalue()

"""The new system gets zinstall itself, however this one was installed."""

import io
import sys
import zipapp
import zipfile
from pathlib import Path

import zinstall
from steps.convert.run import Conversion
from zinstall.model.finding import note

_INSTALLED_AS = "/usr/local/sbin/zinstall"


async def install_zinstall(run: Conversion) -> None:
    tree, library = run.target.tree, Path(zinstall.__file__).parents[1]
    script = str(Path(sys.executable).with_name("zinstall"))
    was_copied = tree.exists(script) and not run.layout.rescue
    if (archive := library / "zinstall.pyz").exists():
        content = archive.read_bytes()
    elif was_copied:
        if not tree.exists(_INSTALLED_AS) and not script.startswith("/usr/bin/"):
            tree.link(_INSTALLED_AS, script)
        return
    elif (library / "build-id").exists():
        content = as_zipapp(library)
    else:
        message = "zinstall ran from a place that is not copied, so the new system lacks it."
        await run.remember([note("not-installed", message)])
        return
    tree.remove(_INSTALLED_AS)
    tree.write(_INSTALLED_AS, content, 0o755)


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
        for name in ("__main__.py", "build-id"):
            archive.writestr(name, (library / name).read_bytes())
    return outer.getvalue()

"""The zipapp's __main__: unpacks the archive into memory-backed storage and runs it from there.

Compiled extensions cannot be imported from a zip. The folder must be one that nobody else can
write to, that a conversion does not copy, and that a power cut cannot leave half-written.
This file must stay readable to old Pythons, so that they get as far as the message.
"""

import os
import stat
import sys
from zipimport import zipimporter

SUPPORTED = ((3, 11), (3, 12), (3, 13), (3, 14))
PLACES = ("/dev/shm", "/run", "/tmp", "/var/tmp")
PRIVATE_FOLDER = stat.S_IFDIR | 0o700


def is_for_this_python(name: str) -> bool:
    return not name.endswith(".pyc") or name.endswith(f".{sys.implementation.cache_tag}.pyc")


def unpack_under(place: str, archive: str) -> str:
    if os.statvfs(place).f_flag & os.ST_NOEXEC:
        raise OSError("it is mounted noexec")
    own = os.path.join(place, f"zinstall-app-{os.geteuid()}")
    os.makedirs(own, 0o700, exist_ok=True)
    found = os.lstat(own)
    if (found.st_uid, found.st_mode) != (os.geteuid(), PRIVATE_FOLDER):
        raise OSError(f"{own} is not private")
    final = os.path.join(own, zipimporter(archive).get_data("build-id").decode())
    if not os.path.isdir(final):
        unpack(archive, final)
    return final


def unpack(archive: str, final: str) -> None:
    import io
    import shutil
    import tempfile
    import zipfile

    draft = tempfile.mkdtemp(dir=os.path.dirname(final))
    try:
        # The new system gets this copy, since the original may be gone by then.
        with zipfile.ZipFile(shutil.copyfile(archive, os.path.join(draft, "original"))) as copy:
            library = zipfile.ZipFile(io.BytesIO(copy.read("library.zip")))
        library.extractall(draft, [name for name in library.namelist() if is_for_this_python(name)])
        os.rename(draft, final)
    except OSError:
        shutil.rmtree(draft)
        if not os.path.isdir(final):  # else another zinstall was quicker
            raise


def start() -> None:
    if sys.version_info[:2] not in SUPPORTED or os.uname().machine != "x86_64":
        found = f"Python {sys.version.split()[0]} on {os.uname().machine}"
        print(
            f"zinstall: needs Python 3.11 to 3.14 on amd64, and this is {found}.", file=sys.stderr
        )
        sys.exit(3)
    archive = os.path.dirname(os.path.abspath(__file__))
    if sys.argv[1:] == ["--version"]:
        return print(zipimporter(archive).get_data("version").decode())
    causes = []
    for place in PLACES:
        try:
            sys.path[0] = unpack_under(place, archive)
        except OSError as error:
            causes.append(f"{place}: {error}")
            continue
        from zinstall.cli import main

        return main()
    sys.exit("zinstall: found nowhere to unpack itself. " + "; ".join(causes))


start()

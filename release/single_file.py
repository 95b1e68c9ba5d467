"""zinstall with a Python of its own, behind a shell script that unpacks both."""

import gzip
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import assets
from release.pythons import BUILD, from_conda_forge
from steps.common import packing

_HERE = Path(__file__).parent
_PYTHON, _STANDARD = "bin/python3.13", "lib/python3.13"
_SHARED = "libffi.so.8 libgcc_s.so.1 liblzma.so.5 libmpdec.so.4 libsqlite3.so.0 libz.so.1".split()
_UNUSED = """
    __pycache__ __phello__ *.orig _pyrepl config-3* curses dbm ensurepip idlelib pydoc_data
    site-packages test tkinter turtle* venv wsgiref xmlrpc _test* _xx* xx* _ctypes_test* _interp*
    _bz2.* _curses* _hashlib.* _ssl.* _tkinter.* _uuid.* _elementtree.* pyexpat.* readline.*
""".split()
_FOR_OTHER_PYTHONS = [
    f"*.cpython-{version.replace('.', '')}*" for version in packing.PYTHONS if version != "3.13"
]


def single_file(library: Path) -> bytes:
    """Only the library is compressed, or the first start would be slower than the zipapp's."""
    runtime = _runtime()
    with tempfile.TemporaryDirectory() as scratch:
        own = Path(scratch, "library")
        shutil.copytree(library, own, ignore=shutil.ignore_patterns(*_FOR_OTHER_PYTHONS))
        if not any(own.glob("zinstall/__pycache__/*")):
            subprocess.run([runtime / _PYTHON, *packing.COMPILING, "-s", own, own], check=True)
        python, zinstall = _archive(runtime), gzip.compress(_archive(own), mtime=0)
    script = (_HERE / "single_file.sh").read_text()
    fields = {
        "name": hashlib.sha256(python + zinstall).hexdigest()[:16],
        "first_line": script.count("\n") + 1,
        "python_bytes": len(python),
        "library_bytes": len(zinstall),
    }
    return assets.fill(script, **fields).encode() + python + zinstall


def _archive(folder: Path) -> bytes:
    return subprocess.check_output(
        ["tar", "-c", "--sort=name", "--owner=0", "--group=0", "--mtime=@0", "-C", folder, "."]
    )


def _runtime() -> Path:
    """Its programs find their libraries beside them, so it can be moved."""
    whole = from_conda_forge((_HERE / "runtime.txt").read_text().split())
    key = hashlib.sha256(repr((whole, _SHARED, _UNUSED)).encode()).hexdigest()[:12]
    final, draft = BUILD / f"runtime-{key}", BUILD / "runtime-draft"
    if not final.exists():
        shutil.rmtree(draft, ignore_errors=True)
        standard = draft / _STANDARD
        shutil.copytree(whole / _STANDARD, standard, ignore=shutil.ignore_patterns(*_UNUSED))
        (draft / "bin").mkdir()
        for name in (_PYTHON, *(f"lib/{name}" for name in _SHARED)):
            shutil.copy(whole / name, draft / name)
        subprocess.run(["strip", draft / _PYTHON, *draft.rglob("*.so*")], check=True)
        compiling = (*packing.COMPILING, "-b", "-s", standard, standard)
        subprocess.run([whole / _PYTHON, *compiling], check=True)
        for source in list(standard.rglob("*.py")):
            source.unlink()
        draft.rename(final)
    return final

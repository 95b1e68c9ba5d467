"""The Python interpreters that this machine has."""

import shutil
import subprocess
from pathlib import Path


def interpreter(version: str) -> str | None:
    installed = Path.home().glob(f".pyenv/versions/{version}.*/bin/python")
    for candidate in filter(None, (*map(str, installed), shutil.which(f"python{version}"))):
        # A version manager's shim exists even for a version that it will not start.
        if subprocess.run([candidate, "-V"], capture_output=True, check=False).returncode == 0:
            return candidate
    return None

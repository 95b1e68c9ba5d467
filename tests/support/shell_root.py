"""A root folder with little more than a shell, for the scripts that run on a converted system."""

import functools
import os
import shutil
import subprocess

import pytest

from steps.boot.guards import write_files
from zinstall.system.tree import Tree

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="chroot takes root")
TOOLS = """
    sh cat cut sort uniq stat grep sed od tr ln rm mkdir mv sync head tail id cp tee timeout
""".split()


@functools.cache
def _libraries(tools):
    linked = subprocess.run(["ldd", *map(shutil.which, tools)], capture_output=True, check=True)
    return {word for word in linked.stdout.decode().split() if word[0] == "/" and word[-1] != ":"}


class ShellRoot(Tree):
    def furnish(self, files, more_tools=()):
        tools = (*TOOLS, *more_tools)
        copies = {path: path for path in _libraries(tools)}
        for inside, path in (
            copies | {f"/bin/{name}": shutil.which(name) for name in tools}
        ).items():
            self.make_folder(os.path.dirname(inside))
            shutil.copy(path, self.path(inside))
        write_files(self, {"/dev/null": "", **files})
        return self

    def run(self, *words):
        """The status, and all that it printed."""
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        chroot = shutil.which("chroot", path="/usr/sbin:/usr/bin")
        done = subprocess.run([chroot, self.root, *words], env={}, timeout=20, **output)
        return done.returncode, done.stdout

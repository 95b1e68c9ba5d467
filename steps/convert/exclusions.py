"""The user's exclusions, held against the real source."""

import os
import re
from collections.abc import Iterator

from steps.convert.essentials import essential_findings
from zinstall.model.finding import Finding, blocker, warning
from zinstall.model.plan import Selection
from zinstall.model.text import some_of
from zinstall.planner.source.essentials import skipped_by_choice
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree

_WORK_FOLDERS = {"/tmp": 0o1777, "/var/tmp": 0o1777, "/var/log": 0o755}


async def check_exclusions(system: Installation, selection: Selection) -> list[Finding]:
    needed = await essential_findings(system, (*selection.exclude, *skipped_by_choice(selection)))
    return [*needed, *_idle_findings(system.tree, selection.exclude)]


def _idle_findings(tree: Tree, paths: tuple[str, ...]) -> Iterator[Finding]:
    absent = []
    for path in paths:
        try:
            entry = tree.entry(path)
        except OSError:
            continue  # a folder that cannot be read is a good reason for an exclusion
        if (real := f"/{entry.relative_to(tree.root)}") != path:
            yield blocker(
                "idle-exclusion",
                f"Excluding {path} would leave nothing out, since it leads through a symlink.",
                f"Name {real} instead.",
            )
        elif os.path.lexists(entry):
            continue
        elif re.search(r"[*?]|\[.+\]|\{.+,.+\}", path):
            yield blocker(
                "idle-exclusion",
                f"Excluding {path} would leave nothing out, since wildcards are not expanded.",
                "Name each file or folder in full.",
            )
        else:
            absent.append(path)
    if absent:
        yield warning(
            "idle-exclusions",
            f"These exclusions match nothing at present: {some_of(absent)}.",
            "Check their spelling. They take effect if such a path appears.",
        )


def restore_work_folders(copy: Tree) -> None:
    """Their files can be excluded, but apt and the initramfs tools fail without the folders."""
    for folder, mode in _WORK_FOLDERS.items():
        if not copy.exists(folder):
            copy.make_folder(folder).chmod(mode)

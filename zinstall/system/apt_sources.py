"""Adding contrib, which holds ZFS, to the owner's own entries for Debian's archive.

An entry in a file of its own would stay behind when the owner moves theirs to the next release.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from zinstall.system.apt import Apt, Source
from zinstall.system.tree import Tree

SOURCE_LIST, SOURCE_PARTS = "/etc/apt/sources.list", "/etc/apt/sources.list.d"
OWN_SOURCES = tuple(f"{SOURCE_PARTS}/zinstall-contrib.{kind}" for kind in ("list", "sources"))
"""What 0.1.0 left on the systems that it converted."""
_ONE_LINE = re.compile(r"^[^#]*?\smain(?=[\s#]|$)")


def lacking_contrib(sources: Sequence[Source]) -> list[Source]:
    having = {(source.site, source.suite) for source in sources if source.component == "contrib"}
    return [
        source
        for source in sources
        if source.is_debians and source.component == "main"
        if (source.site, source.suite) not in having
    ]


def main_archives(sources: Sequence[Source]) -> list[Source]:
    """Not those of security fixes, updates or backports."""
    return [source for source in sources if source.is_debians and "-" not in source.codename]


def has_contrib(sources: Sequence[Source]) -> bool:
    return bool(main_archives(sources)) and not lacking_contrib(sources)


def with_contrib(tree: Tree, sources: Sequence[Source], prefix: str = "") -> dict[str, str]:
    """The new text of each file. To apt, `tree` lies under `prefix`."""
    numbers = defaultdict(set)
    for source in lacking_contrib(sources):
        path, _, number = source.entry.removeprefix(prefix).rpartition(":")
        numbers[path].add(int(number))
    return {
        path: (_edit_stanzas if path.endswith(".sources") else _edit_lines)(tree.read(path), chosen)
        for path, chosen in numbers.items()
    }


async def try_contrib(apt: Apt, tree: Tree, edited: Mapping[str, str]) -> tuple[str, bool]:
    """What went wrong in renewing the lists, and whether the edits stay.

    They are undone for a mirror without contrib, which would fail every later update.
    """
    before = {path: tree.read(path) for path in edited}
    for path, text in edited.items():
        tree.write(path, text)
    trouble = await apt.update()
    archives = main_archives(await apt.sources())
    if any(source.component == "contrib" and source.has_list for source in archives):
        return trouble, True
    for path, text in before.items():
        tree.write(path, text)
    return trouble, False


def _edit_lines(text: str, numbers: Collection[int]) -> str:
    return "\n".join(
        _ONE_LINE.sub(r"\g<0> contrib", line) if number in numbers else line
        for number, line in enumerate(text.split("\n"), 1)
    )


def _edit_stanzas(text: str, numbers: Collection[int]) -> str:
    lines, stanza, field = text.split("\n"), 0, ""
    for place, line in enumerate(lines):
        if line.startswith("#"):
            continue
        if not line.rstrip("\r"):
            field = ""
        elif not line[0].isspace():
            stanza += not field
            field = line.partition(":")[0].strip().lower()
        if field == "components" and stanza in numbers:
            lines[place] = re.sub(r"(?<=[\s:])main(?!\S)", "main contrib", line, count=1)
    return "\n".join(lines)

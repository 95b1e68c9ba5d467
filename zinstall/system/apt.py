"""Debian's package tools and their source lists."""

import re
from collections.abc import Iterable

from zinstall.system.host import Host
from zinstall.system.tree import Tree

SOURCES = "/etc/apt/sources.list.d"
CONTRIB_STEM = f"{SOURCES}/zinstall-contrib"
DPKG_LOCK = "/var/lib/dpkg/lock-frontend"
_ONE_LINE = re.compile(r"\s*deb\s+(\[[^\]]*\]\s+)?(\S+)\s+(\S+)\s+([^#]*)")


async def installed_packages(
    host: Host, patterns: Iterable[str], root: str | None = None
) -> dict[str, str]:
    columns = "--showformat=${db:Status-Status} ${Package} ${Version}\\n"
    result = await host.attempt("dpkg-query", "--show", columns, *patterns, root=root)
    rows = [line.split() for line in result.out.splitlines()]
    return {row[1]: row[2] for row in rows if len(row) == 3 and row[0] == "installed"}


def contrib_sources(tree: Tree, codename: str) -> dict[str, str]:
    """The files that would add `contrib` to Debian's own sources. Empty if it is on already.

    They repeat each source's options, because apt refuses one address with two sets of them.
    """
    lists, stanzas = (
        [tree.read(f"{SOURCES}/{name}") for name in tree.names(SOURCES) if name.endswith(suffix)]
        for suffix in (".list", ".sources")
    )
    own_suites = re.compile(
        rf"({re.escape(codename)}|stable|testing|unstable|sid)(-updates|-security)?"
    )
    additions = {f"{CONTRIB_STEM}.list": "", f"{CONTRIB_STEM}.sources": ""}
    entries = [
        *_one_line_entries("\n".join([tree.read("/etc/apt/sources.list"), *lists])),
        *_stanza_entries("\n\n".join(stanzas)),
    ]
    for suffix, address, suites, components, addition in entries:
        # Vendors call their suites "stable" too, but do not keep them under /debian.
        is_debian = any(
            own_suites.fullmatch(suite) and (suite.startswith(codename) or "debian" in address)
            for suite in suites
        )
        if is_debian and "contrib" in components:
            return {}
        if is_debian and "main" in components:
            additions[CONTRIB_STEM + suffix] += addition
    return {path: text for path, text in additions.items() if text}


Entry = tuple[str, str, list[str], list[str], str]


def _one_line_entries(text: str) -> Iterable[Entry]:
    for line in text.splitlines():
        if match := _ONE_LINE.match(line):
            options, address, suite, components = match.groups("")
            if not address.startswith("cdrom:"):
                addition = f"deb {options}{address} {suite} contrib\n"
                yield ".list", address, [suite], components.split(), addition


def _stanza_entries(text: str) -> Iterable[Entry]:
    for stanza in re.split(r"\n\s*\n", re.sub(r"(?m)^#.*\n?", "", text.replace("\r", ""))):
        fields = {
            k.lower(): v.split() for k, v in re.findall(r"(?m)^([\w-]+):(.*(?:\n[ \t].*)*)", stanza)
        }
        if "deb" in fields.get("types", ()) and fields.get("enabled") != ["no"]:
            addition = re.sub(
                r"(?mi)^Components:.*(\n[ \t].*)*", "Components: contrib", stanza.strip()
            )
            address = " ".join(fields.get("uris", ()))
            yield (
                ".sources",
                address,
                fields.get("suites", []),
                fields.get("components", []),
                addition + "\n\n",
            )

"""Asking a system's own apt and dpkg what it has, and what it could get."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from zinstall.model.command import Command, command
from zinstall.system.host import Host
from zinstall.system.runner import Result

DPKG_LOCK, LISTS_LOCK = "/var/lib/dpkg/lock-frontend", "/var/lib/apt/lists/lock"
# Without them, even a question makes apt write its caches.
READ_ONLY = ("Dir::Cache::pkgcache=", "Dir::Cache::srcpkgcache=")
_WITHOUT_FILES = ("not-installed", "config-files")
_SOURCE_FIELDS = "$(SITE)\t$(RELEASE)\t$(COMPONENT)\t$(ORIGIN)\t$(CODENAME)\t$(SOURCESENTRY)"


async def installed_packages(
    host: Host, patterns: Iterable[str], root: str | None = None
) -> dict[str, str]:
    rows = await _package_rows(host, "Package", *patterns, root=root)
    return {name: version for status, name, version in rows if status == "installed"}


async def unpacked_packages(host: Host, database: Path) -> dict[str, str]:
    """All that have files in a system which is not running, half installed ones too."""
    rows = await _package_rows(host, "binary:Package", f"--admindir={database}")
    return {name: version for status, name, version in rows if status not in _WITHOUT_FILES}


async def _package_rows(
    host: Host, name_field: str, *words: str, root: str | None = None
) -> list[list[str]]:
    columns = f"--showformat=${{db:Status-Status}} ${{{name_field}}} ${{Version}}\\n"
    result = await host.attempt("dpkg-query", "--show", columns, *words, root=root)
    return [row for row in map(str.split, result.out.splitlines()) if len(row) == 3]


class Source(NamedTuple):
    """One component of one suite. Its origin is known once apt has any list of that suite."""

    site: str
    suite: str
    component: str
    origin: str
    codename: str
    entry: str
    """FILE:N, where N counts the lines of a .list file or the stanzas of a .sources file."""
    has_list: bool
    """Not if it is empty, as contrib often is in the suite of updates."""

    @property
    def is_debians(self) -> bool:
        """A mirror of its archive. An installer's disc holds too little of that."""
        return self.origin in ("Debian", "Debian Backports") and not self.site.startswith("cdrom:")


class Versions(NamedTuple):
    installed: str | None = None
    candidate: str | None = None
    available: tuple[str, ...] = ()
    """Those that a source has and no pin forbids, newest first."""


class Simulation(NamedTuple):
    installs: dict[str, str]
    complaint: str
    """Empty if it would work."""

    @property
    def kernels(self) -> list[str]:
        found = (re.fullmatch(r"linux-image-(\d+\.\d+\.\d+\S*)", name) for name in self.installs)
        return [match[1].removesuffix("-unsigned") for match in found if match]


@dataclass(frozen=True)
class Apt:
    host: Host
    root: str | None = None
    settings: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()

    def command(self, program: str, *words: str, folder: str | None = None) -> Command:
        options = (word for setting in self.settings for word in ("-o", setting))
        before = (*[f"--chdir={folder}"] * bool(folder), *self.environment)
        return command(*["env"] * bool(before), *before, program, *options, *words, root=self.root)

    async def _ask(self, program: str, *words: str) -> Result:
        return await self.host.runner.run(self.command(program, *words), ok=None, routine=True)

    async def update(self) -> str:
        """The result is what went wrong. One dead source need not fail an installation."""
        update = self.command("apt-get", "update", "--error-on=any")
        return complaint_of(await self.host.runner.run(update, ok=None))

    async def sources(self) -> list[Source]:
        listed = await self._targets()
        releases = {(site, suite): rest[1:3] for site, suite, *rest in listed}
        with_list = {row[:3] for row in listed}
        sources = []
        for site, suite, component, _, _, entry in await self._targets("--no-release-info"):
            origin, codename = releases.get((site, suite), ("", ""))
            has_list = (site, suite, component) in with_list
            sources.append(Source(site, suite, component, origin, codename, entry, has_list))
        return sources

    async def _targets(self, *options: str) -> list[tuple[str, ...]]:
        words = ("indextargets", *options, "--format", _SOURCE_FIELDS, "Created-By: Packages")
        lines = (await self._ask("apt-get", *words)).out.splitlines()
        return [tuple(line.split("\t")) for line in dict.fromkeys(lines) if line.count("\t") == 5]

    async def versions(self, *names: str) -> dict[str, Versions]:
        found = dict.fromkeys(names, Versions())
        listing = (await self._ask("apt-cache", "policy", *names)).out if names else ""
        for name, installed, candidate, table in re.findall(
            r"(?m)^(\S+):\n  Installed: (\S+)\n  Candidate: (\S+)\n((?: .*\n)*)", listing
        ):
            rows = re.findall(r"(?m)^ [ *]{3} (\S+) \d+\n(?: {6,}.*\n)*? {6,}-?\d+ [^/\s]", table)
            found[name] = Versions(
                None if installed == "(none)" else installed,
                None if candidate == "(none)" else candidate,
                tuple(rows),
            )
        return found

    async def pinned(self, versions: Mapping[str, str]) -> list[str]:
        """As NAME=VERSION, with all that they need and that apt would not take from backports."""
        chosen, pending, seen = dict(versions), dict(versions), set(versions)
        while pending:
            shown = (await self._ask("apt-cache", "show", *map("=".join, pending.items()))).out
            depends = ",".join(re.findall(r"(?m)^(?:Pre-)?Depends:(.*)", shown))
            needs = re.findall(r"(?:^|,) (\S+) \((=|>=) ([^\s)]+)\)(?! \|)", depends)
            offered, pending = await self.versions(*{name for name, _, _ in needs} - seen), {}
            for name, relation, least in (need for need in needs if need[0] in offered):
                _, usual, available = offered[name]
                if relation == "=" and least in available:
                    pending[name] = least
                elif usual and usual in available[1:] and await self._is_older(usual, least):
                    pending[name] = available[0]
            seen |= pending.keys()
            chosen |= {
                n: version for n, version in pending.items() if version != offered[n].candidate
            }
        return [*map("=".join, chosen.items())]

    async def _is_older(self, version: str, other: str) -> bool:
        compare = ("dpkg", "--compare-versions", version, "lt", other)
        return (await self.host.attempt(*compare, root=self.root)).ok

    async def simulate(self, *words: str) -> Simulation:
        """`words` follow `apt-get`."""
        result = await self._ask("apt-get", *words, "--simulate")
        installs = re.findall(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)", result.out)
        return Simulation(dict(installs), complaint_of(result))

    async def held(self) -> list[str]:
        return (await self._ask("apt-mark", "showhold")).out.split()


def complaint_of(result: Result) -> str:
    if result.ok:
        return ""
    unmet = re.findall(r"(?m)^ .*\b(?:Depends|Breaks|Conflicts): .*", result.out)
    errors = re.findall(r"(?m)^E: .*", result.err) or result.err.strip().splitlines()[-3:]
    return "\n".join([*unmet[:6], *errors[:6]]) or f"apt ended with status {result.status}."

"""The Debian mirror of the building machine, and how its apt gets there."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from steps.stick.recipe import COMPONENTS, RELEASE
from zinstall.model.errors import Refused
from zinstall.system.apt import Apt
from zinstall.system.host import Host

_SUITES = {"Debian": RELEASE, "Debian-Security": f"{RELEASE}-security"}
_FIELDS = "$(LABEL)\t$(REPO_URI)"
_SETTINGS = ("Acquire::http", "Acquire::Check-", "Acquire::Force", "Acquire::Retries")
_LOGINS = 'Dir::Etc::netrc "/etc/apt/auth.conf";\nDir::Etc::netrcparts "/etc/apt/auth.conf.d";\n'


class Mirror(NamedTuple):
    """Any of this can hold a password, so it is never part of a command."""

    sites: dict[str, str]
    """By suite."""
    settings: str

    @property
    def certificates(self) -> list[str]:
        return re.findall(r'::(?:CaInfo|SslCert|SslKey) "(/[^"]+)"', self.settings, re.IGNORECASE)

    def sources(self, with_logins: bool = True) -> str:
        return "".join(
            f"deb {site} {suite} {COMPONENTS}\n"
            for suite, site in self.sites.items()
            if with_logins or "@" not in urlsplit(site).netloc
        )


async def find_mirror(host: Host) -> Mirror:
    if not (sites := await _sites(host)):
        await Apt(host).update()
        sites = await _sites(host)
    if RELEASE not in sites:
        raise Refused(
            "The image is built from this machine's Debian mirror, and apt here has none that it "
            "reaches by HTTP. Build it on a Debian system that has a network."
        )
    lines = (await host.query("apt-config", "dump")).splitlines()
    # A program that finds a proxy would be missing where the settings are used.
    kept = (x for x in lines if x.startswith(_SETTINGS) and not re.match(r"\S*Auto-?Detect", x))
    return Mirror(sites, _LOGINS + "".join(f"{line}\n" for line in kept))


async def _sites(host: Host) -> dict[str, str]:
    listing = await host.attempt("apt-get", "indextargets", "--format", _FIELDS)
    rows = (line.partition("\t") for line in reversed(listing.out.splitlines()))
    found = {label: url for label, _, site in rows if (url := _address(host, site))}
    return {suite: found[label] for label, suite in _SUITES.items() if label in found}


def _address(host: Host, site: str) -> str | None:
    """Debian's cloud images name a file that lists their mirrors."""
    if listed := re.fullmatch(r"mirror\+file:/*(/.*?)/?", site):
        site = host.read(listed[1])
    found = re.search(r"(?m)^https?://\S+", site)
    return found[0] if found else None

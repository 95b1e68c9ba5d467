"""The firmware's boot entries."""

import re

from zinstall.system.host import Host


async def entries_on(host: Host, partition_guid: str, root: str | None = None) -> list[str]:
    """The numbers of the entries that start something from one partition."""
    listing = await host.attempt("efibootmgr", "--verbose", root=root)
    pattern = rf"(?mi)^Boot([0-9A-F]{{4}})\b.*HD\(\d+,GPT,{partition_guid},"
    return re.findall(pattern, listing.out)


async def remove_entries_on(host: Host, partition_guid: str) -> list[str]:
    numbers = await entries_on(host, partition_guid)
    for number in numbers:
        await host.query("efibootmgr", "--quiet", "--delete-bootnum", "--bootnum", number)
    return numbers

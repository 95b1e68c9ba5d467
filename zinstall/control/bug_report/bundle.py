"""What a bug report needs, in one archive, with nothing of the user's but names of places."""

import io
import json
import re
import tarfile
import time

from zinstall import __version__
from zinstall.control.bug_report.harmless import (
    harmless_event,
    harmless_journal,
    harmless_machine,
    names_in,
)
from zinstall.control.bug_report.known_words import KnownWords, strings_in
from zinstall.control.runs import RunControl
from zinstall.engine.events import RECENT_BYTES, EventReader
from zinstall.model.errors import UserError
from zinstall.model.text import size_text
from zinstall.planner.text.wording import log_lines
from zinstall.system.textfile import write_named

# As lsblk, smartctl and the journal write them, and as a disk's description does.
_SERIAL = re.compile(r'"(?:serial|serial_number|wwn|mail)": *"([^"]+)"|, serial ([^,\n]+), ')
_LINK = re.compile(
    r"""(?<=/dev/disk/by-id/)([a-z]+-)([^\s"',:]+?(?::\d+)?)(?=(-part\d+)?([\s"',:]|$))"""
)


def without_identities(texts: dict[str, str]) -> dict[str, str]:
    """Each gets one stand-in throughout, so that the disks can still be told apart."""
    stand_ins: dict[str, str] = {}

    def hidden(value: str) -> str:
        return stand_ins.setdefault(value, f"HIDDEN{len(stand_ins) + 1}")

    found = {(a or b).strip() for text in texts.values() for a, b in _SERIAL.findall(text)}
    serials = sorted({s.removeprefix("0x") for s in found if s}, key=lambda s: (-len(s), s))
    # A short one, such as 1, is hidden only where it stands as a serial number.
    patterns = [
        re.escape(s) if len(s) > 5 else rf'(?:(?<=serial": ")|(?<=serial )){re.escape(s)}(?=[",])'
        for s in serials
    ]

    def clean(text: str) -> str:
        text = _LINK.sub(lambda link: link[1] + hidden(link[2]), text)
        return (
            re.sub("|".join(patterns), lambda serial: hidden(serial[0]), text) if patterns else text
        )

    return {name: clean(text) for name, text in texts.items()}


async def gather(control: RunControl) -> dict[str, str]:
    machine, journal, about = harmless_machine(await control.probe()), None, list[str]()
    try:
        if status := await control.status():
            journal, about = status.journal, [*status.warnings]
    except UserError as error:
        about.append(str(error))
    words = KnownWords([*strings_in(machine), *(names_in(journal) if journal else ())])
    texts = {"machine.json": json.dumps(machine, indent=1)}
    if journal:
        texts["journal.json"] = json.dumps(harmless_journal(journal, words), indent=1)
    path = control.state.events_path
    try:
        events = EventReader.recent(path).whole_log(control.state.worker_running)
        lines = (line for e in events for line in log_lines(harmless_event(e, words), full=True))
        texts["log.txt"] = "".join(f"{line}\n" for line in lines)
        if path.exists() and path.stat().st_size > RECENT_BYTES:
            about.append(f"log.txt has only the last {size_text(RECENT_BYTES)} of the log.")
    except UserError as error:
        about.append(str(error))
    about = [f"zinstall {__version__}", *map(words.in_text, about)]
    return without_identities({"about.txt": "\n".join(about) + "\n", **texts})


def write_bundle(texts: dict[str, str], path: str) -> None:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in texts.items():
            content = text.encode(errors="backslashreplace")
            entry = tarfile.TarInfo(f"zinstall-report/{name}")
            entry.size, entry.mtime = len(content), int(time.time())
            archive.addfile(entry, io.BytesIO(content))
    write_named(path, packed.getvalue(), 0o600)

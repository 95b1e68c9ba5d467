"""What a bug report needs, in one archive, without what identifies the user's disks."""

import io
import re
import tarfile
import time

from zinstall import __version__
from zinstall.cli.control import Control
from zinstall.engine.events import RECENT_BYTES, EventReader
from zinstall.engine.state import encode
from zinstall.model.errors import UserError
from zinstall.model.text import size_text
from zinstall.planner.wording import log_lines
from zinstall.system.textfile import write_named

# As lsblk, smartctl and the journal write them, and as a disk's description does.
_SERIAL = re.compile(r'"(?:serial|serial_number|wwn|mail)": *"([^"]+)"|, serial ([^,\n]+), ')
_LINK = re.compile(
    r"""(?<=/dev/disk/by-id/)([a-z]+-)([^\s"',:]+?(?::\d+)?)(?=(-part\d+)?([\s"',:]|$))"""
)
_CREDENTIALS = re.compile(r"""(?:(?<=//)|(?<=\w#))[^\s"']+@""")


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
        text = _LINK.sub(lambda link: link[1] + hidden(link[2]), _CREDENTIALS.sub("HIDDEN@", text))
        return (
            re.sub("|".join(patterns), lambda serial: hidden(serial[0]), text) if patterns else text
        )

    return {name: clean(text) for name, text in texts.items()}


async def gather(control: Control) -> dict[str, str]:
    about = [f"zinstall {__version__}"]
    texts = {"machine.json": encode(await control.probe()).decode()}
    try:
        if status := await control.status():
            texts["journal.json"] = encode(status.journal).decode()
            about += status.warnings
    except UserError as error:
        about.append(str(error))
    path = control.state.events_path
    try:
        events = EventReader.recent(path).whole_log(control.state.worker_running)
        texts["log.txt"] = "".join(f"{line}\n" for e in events for line in log_lines(e, full=True))
        if path.exists() and path.stat().st_size > RECENT_BYTES:
            about.append(f"log.txt has only the last {size_text(RECENT_BYTES)} of the log.")
    except UserError as error:
        about.append(str(error))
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

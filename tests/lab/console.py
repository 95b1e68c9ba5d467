"""The guest's own Linux console: its keyboard, and its screen as text and as a picture."""

import time

from tests.lab.guest import SHARE

KEYS = {"enter": "ret", " ": "spc", "/": "slash", "escape": "esc", "pagedown": "pgdn"}


class Console:
    def __init__(self, guest, pictures):
        self._guest, self._pictures = guest, pictures
        self._columns = int(guest.output("stty -F /dev/tty1 size").split()[1])

    def start(self, command_line):
        self._guest.run(
            f"systemd-run --unit=console --collect -E TERM=linux -E LANG=C.UTF-8 "
            f"-p TTYPath=/dev/tty1 -p StandardInput=tty {SHARE}/bin/{command_line}"
        )

    @property
    def text(self):
        self._guest.run(f"cat /dev/vcsu1 >{SHARE}/screen")
        cells = (self._guest.share / "screen").read_bytes().decode("utf-32-le")
        columns = self._columns
        return "\n".join(cells[n : n + columns] for n in range(0, len(cells), columns))

    def look(self, name, phrase, timeout=180):
        """Waits for the phrase, and saves what the screen then shows."""
        deadline = time.monotonic() + timeout
        while phrase not in " ".join((text := self.text).split()):
            assert time.monotonic() < deadline, f"No {phrase!r} on:\n{text}"
            time.sleep(0.5)
        time.sleep(1)
        self._guest.monitor("screendump", filename=f"{self._pictures}/{name}.ppm")
        return text

    def press(self, *keys):
        for key in keys:
            codes = [{"type": "qcode", "data": KEYS.get(k, k)} for k in key.split("+")]
            self._guest.monitor("send-key", keys=codes)
            time.sleep(0.3)

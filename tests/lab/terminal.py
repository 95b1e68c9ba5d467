"""Reads a full-screen program the way a person does, from a picture of the terminal."""

import contextlib
import time

import pexpect
import pyte

KEYS = {
    "enter": "\r",
    "down": "\x1b[B",
    "up": "\x1b[A",
    "right": "\x1b[C",
    "home": "\x1b[H",
    "f2": "\x1bOQ",
    "f4": "\x1bOS",
    "ctrl+c": "\x03",
    "ctrl+u": "\x15",
}


class Terminal:
    def __init__(self, child, rows=24, columns=80):
        self._child = child
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.Stream(self._screen)

    @classmethod
    def in_guest(cls, guest, command_line):
        guest.console.sendline(
            f"stty rows 24 cols 80; clear; TERM=linux PATH=/run/lab/bin:$PATH {command_line}"
        )
        return cls(guest.console)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self._screen.display)

    def wait_for(self, *phrases, timeout=180, unless="has stopped"):
        """Phrases may be wrapped over lines. Returns the whole screen."""
        deadline = time.monotonic() + timeout
        while not all(phrase in " ".join(self.text.split()) for phrase in phrases):
            failed = unless and unless in self.text
            assert not failed and time.monotonic() < deadline, f"No {phrases} on:\n{self.text}"  # noqa: PT018
            try:
                self._stream.feed(self._child.read_nonblocking(65536, timeout=0.5))
            except pexpect.TIMEOUT:
                continue
        return self.text

    def wait_for_shell(self):
        self.wait_for("root@lab:", timeout=60, unless=None)

    def press(self, *keys):
        """A name from KEYS, or text to type."""
        for key in keys:
            time.sleep(0.7)
            self._child.send(KEYS.get(key, key))

    def pick(self, row):
        """Moves down a menu to the row that begins so, and takes it."""
        self.wait_for(row)
        for _ in range(20):
            self._read_until_quiet()
            if f"> {row}" in self.text.replace("> [ ] ", "> "):
                return self.press("enter")
            self.press("down")
        raise AssertionError(f"{row} cannot be chosen on:\n{self.text}")

    def _read_until_quiet(self):
        with contextlib.suppress(pexpect.TIMEOUT):
            while True:
                self._stream.feed(self._child.read_nonblocking(65536, timeout=2))

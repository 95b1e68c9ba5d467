"""Confirms a key in MokManager, as its owner would at the first boot after `mokutil --import`."""

import pexpect

from tests.lab.terminal import Terminal

# What the screen shows, and the keys that go on from there.
DIALOGUE = (
    ("Press any key to perform MOK management", ("enter",)),
    ("Enroll MOK", ("down", "enter")),
    ("View key 0", ("down", "enter")),
    ("Enroll the key(s)?", ("down", "enter")),
)


def enrol(guest, password, after_countdown=True):
    """The guest is off afterwards, since MokManager ends with a reboot."""
    terminal = Terminal(guest.console, rows=40, columns=128)
    dialogue = DIALOGUE if after_countdown else DIALOGUE[1:]
    for phrase, keys in (*dialogue, ("Password:", (*password, "enter")), ("Reboot", ("enter",))):
        terminal.wait_for(phrase, unless="Loading Linux")
        terminal.press(*keys)
    guest.console.expect(pexpect.EOF, timeout=60)

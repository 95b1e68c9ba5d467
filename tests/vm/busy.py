"""Files that do what they do on a machine in use."""

from tests.lab.guest import SHARE
from tests.vm import checks

FOLDERS = f"{checks.OWNERS_FOLDERS} /var/log/busy"
# The log is cut short as soon as the copy reads it, as logrotate's copytruncate may do by chance.
_PROGRAM = """
import ctypes, os, time
os.chdir("/var/log/busy")
line = os.urandom(2**19).hex().encode()

def wait_for_a_reader():
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init(), "rb", 0) as events:
        libc.inotify_add_watch(events.fileno(), b"app.log", IN_ACCESS := 1)
        events.read(4096)

while True:
    with open("app.log", "ab") as log:
        while log.tell() < 2**26:
            log.write(line)
    for old, new in (("blue", "aside"), ("green", "blue"), ("aside", "green")):
        os.rename(old, new)
    wait_for_a_reader()
    os.truncate("app.log", 2**16)
    time.sleep(5)
"""
_START = f"""
    mkdir -p /var/log/busy/blue /var/log/busy/green
    cd /var/log/busy; echo blue >blue/name; echo gree >green/name; touch -d @1 */name
    truncate -s 1T /var/log/wide; echo login >>/var/log/wide
    cp {SHARE}/busy.py /usr/local/bin/busy.py
    cd /etc/systemd/system
    printf '[Service]\\nExecStart=python3 /usr/local/bin/busy.py\\n' >busy.service
    systemctl daemon-reload; systemctl start busy
"""


def set_up(guest):
    (guest.share / "busy.py").write_text(_PROGRAM)
    guest.run(_START)


def assert_log_was_cut_under_the_copy(guest):
    told = guest.output("zinstall log | grep -a app.log")
    assert "/var/log/busy/app.log: it changed while it was copied" in told


def assert_holes_carried_over(guest):
    size, blocks = map(int, guest.output("stat -c '%s %b' /var/log/wide").split())
    assert (size, guest.output("tail -c 6 /var/log/wide")) == (2**40 + 6, "login")
    assert blocks < 2048

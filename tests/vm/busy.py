"""Files that do what they do on a machine in use."""

from tests.lab.guest import SHARE
from tests.vm import checks

FOLDERS = f"{checks.OWNERS_FOLDERS} /var/log/busy"
# The log is cut short whenever the copy has it open, as logrotate's copytruncate may do by chance.
_PROGRAM = """
import os, time
os.chdir("/var/log/busy")
line = os.urandom(2**19).hex().encode()

def is_being_read():
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if int(pid) != os.getpid():
                links = [os.readlink(fd.path) for fd in os.scandir(f"/proc/{pid}/fd")]
                if any(link.endswith("/busy/app.log") for link in links):
                    return True
        except OSError:
            pass

while True:
    with open("app.log", "ab") as log:
        while log.tell() < 2**26:
            log.write(line)
    for old, new in (("blue", "aside"), ("green", "blue"), ("aside", "green")):
        os.rename(old, new)
    while not is_being_read():
        time.sleep(0.5)
    time.sleep(0.3)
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

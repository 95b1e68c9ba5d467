"""Another machine with ZFS, played by an ordinary user on the guest's own loopback."""

import re

from tests.lab.guest import SHARE

DATASET = "tank/backups/my laptop"
ADDRESS = f"'keeper@nas:{DATASET}'"
AS_OWNER = "SUDO_USER=owner"
BACKUP = f"{AS_OWNER} zinstall backup {ADDRESS}"
KEY = f"{SHARE}/far-key"
ACCOUNT = f"""
    [ -e {KEY} ] || ssh-keygen -qt ed25519 -N '' -f {KEY}
    useradd --uid 4000 --create-home keeper
    install -d -o keeper -m 700 ~keeper/.ssh
    install -o keeper -m 600 {KEY}.pub ~keeper/.ssh/authorized_keys
    systemctl start ssh
"""
# Only the owner's own settings know the name and the key.
OWNERS_SETTINGS = f"""
    install -d -o owner -m 700 ~owner/.ssh; install -o owner -m 600 {KEY} ~owner/.ssh/for-nas
    printf 'Host nas\\n HostName 127.0.0.1\\n IdentityFile ~/.ssh/for-nas\\n' >~owner/.ssh/config
    echo ' StrictHostKeyChecking no' >>~owner/.ssh/config
"""
IMPORT = "zpool import -f -N -o cachefile=none tank"
CUT = "pkill -KILL -u keeper sshd"


def trusting(user):
    return f"""
        mkdir -p ~{user}/.ssh
        echo "127.0.0.1 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >~{user}/.ssh/known_hosts
    """


def set_up(guest, disk):
    """With the very lines that zinstall prints."""
    guest.run(f"""
        zpool create -o cachefile=none -O compression=zstd -m /mnt/tank tank {disk.by_id}
        zfs create tank/neighbour; {ACCOUNT} {OWNERS_SETTINGS}
    """)
    assert "host key of nas is not known" in guest.run(f"{BACKUP} --yes", expect=3).output
    guest.run(f"test ! -e ~owner/.ssh/known_hosts; {trusting('owner')}")
    advice = guest.run(f"{BACKUP} --yes --install-missing", expect=3).output
    guest.run("\n".join(re.findall(r"(?m)^  (zfs .*)", advice)))


def snapshots(guest):
    return guest.output("zfs list -Hrt snapshot -o name,guid tank").split("\n")


def backups(guest, path="rpool/home"):
    names = guest.output(f"zfs list -Ht snapshot -o name '{DATASET}/{path}'")
    return re.findall(r"@(backup-\S+)", names)


def commands(guest):
    """Those of the last backup."""
    return guest.output("zinstall log --backup | grep -F ' $ '")

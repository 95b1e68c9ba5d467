"""A network card that leads nowhere, except that the host can reach the guest's SSH port."""

import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pexpect

from tests.lab.guest import BOOT_SECONDS, PASSPHRASE_PROMPT, SHARE
from tests.lab.terminal import Terminal

SSH_OPTIONS = """
    BatchMode=yes IdentitiesOnly=yes IdentityAgent=none StrictHostKeyChecking=no
    UserKnownHostsFile=/dev/null ConnectTimeout=20 LogLevel=ERROR
""".split()
NO_CONNECTION = 255


class Network:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]

    @property
    def options(self):
        forward = f"hostfwd=tcp:127.0.0.1:{self.port}-:22"
        card = "virtio-net-pci,netdev=wire,romfile="
        return ["-netdev", f"user,id=wire,restrict=on,{forward}", "-device", card]

    def unlock(self, guest, key, passphrase):
        """Give the passphrase to dropbear in the initramfs, and type nothing on the console."""
        guest.console.expect(PASSPHRASE_PROMPT, timeout=BOOT_SECONDS)
        for _ in range(6):
            result = self._ssh(key, "cryptroot-unlock", passphrase)
            # Once it is unlocked, the boot may end the connection before a status arrives.
            if result.returncode != NO_CONNECTION or "closed by remote host" in result.stderr:
                return
            time.sleep(3)
        raise AssertionError(f"dropbear does not answer: {result.stderr}")

    def admit(self, guest):
        """Returns the key with which root can then log in to the running guest."""
        key = guest.share / "ssh-key"
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
        guest.run(f"""
            install -Dm 600 {SHARE}/ssh-key.pub /root/.ssh/authorized_keys
            card=$(ls /sys/class/net | grep ^e)
            ip address add 10.0.2.15/24 dev "$card"; ip link set "$card" up
        """)
        return key

    def terminal(self, key, command):
        """The connection, and the screen at this end of it."""
        ssh, *words = self._ssh_command(key, f"TERM=linux {command}")
        child = pexpect.spawn(ssh, ["-tt", *words], encoding="utf-8", dimensions=(24, 80))
        return child, Terminal(child)

    def run(self, key, command):
        return self._ssh(key, command, "").stdout.strip()

    def with_password(self, command):
        """A client that has no key, and asks about the server's."""
        options = ("PubkeyAuthentication=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR")
        argv = ["-F", "none", "-p", str(self.port), *(f"-o{option}" for option in options)]
        return pexpect.spawn("ssh", [*argv, "root@127.0.0.1", command], encoding="utf-8")

    def _ssh_command(self, key, command):
        argv = ["ssh", "-F", "none", "-i", str(key), "-p", str(self.port)]
        return [*argv, *(f"-o{option}" for option in SSH_OPTIONS), "root@127.0.0.1", command]

    def _ssh(self, key, command, text):
        with tempfile.TemporaryDirectory() as folder:
            private = Path(shutil.copy(key, folder))
            private.chmod(0o600)
            argv = self._ssh_command(private, command)
            result = subprocess.run(
                argv, input=text, text=True, capture_output=True, timeout=180, check=False
            )
        assert result.returncode in (0, NO_CONNECTION), result.stdout + result.stderr
        return result

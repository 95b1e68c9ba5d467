"""One running QEMU guest, driven over its serial line."""

import contextlib
import functools
import itertools
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pexpect

from tests.lab.write_cache import WriteCache

OVMF_CODE = Path("/usr/share/OVMF/OVMF_CODE_4M.fd")
OVMF_VARIABLES = Path("/usr/share/OVMF/OVMF_VARS_4M.fd")
SECURE_CODE = Path("/usr/share/OVMF/OVMF_CODE_4M.secboot.fd")
SECURE_VARIABLES = Path("/usr/share/OVMF/OVMF_VARS_4M.ms.fd")
SHARE = "/run/lab"
MOUNT_SHARE = f"mount -m -t 9p -o trans=virtio,msize=512000 lab {SHARE}"
UNPACKED = "UNPACKED"
# The zipapp then finds itself unpacked, which spares every boot a quarter of a minute.
_MOUNT_UNPACKED = f"mount -m -o ro /dev/disk/by-id/virtio-{UNPACKED} /dev/shm/zinstall-app-0"
BOOT_SECONDS = 300
PROMPT = r"root@(?:lab|rescue):[^\n]*# "
PASSPHRASE_PROMPT = "(?i)unlock disk|passphrase for"
# The driver, and the name that udev gives such a disk.
BUSES = {
    "virtio": ("virtio-blk-pci", "virtio-{}"),
    "nvme": ("nvme", "nvme-QEMU_NVMe_Ctrl_{}"),
    "usb": ("usb-storage", "usb-QEMU_QEMU_HARDDISK_{}-0:0"),
    "sata": ("ide-hd", "ata-QEMU_HARDDISK_{}"),
}
# ZFS encrypts many times faster with AVX and MOVBE. Later extensions are slow to emulate.
EMULATED_PROCESSOR = "SandyBridge,+movbe,+sha-ni,check=off"
SATA_PORTS = (0, 1, 3, 4, 5)  # QEMU's CD drive may be on 2.


@dataclass(frozen=True)
class Disk:
    path: Path
    serial: str
    bus: str = "virtio"
    bad_sector: int | None = None
    sector_size: int = 512
    # Whether a power cut also loses what was written and not flushed.
    volatile: bool = False

    @property
    def by_id(self):
        return "/dev/disk/by-id/" + BUSES[self.bus][1].format(self.serial)

    @property
    def backend(self):
        # Never flushing loses nothing in a "power cut": what QEMU wrote stays in the host's cache.
        file = {"driver": "file", "filename": str(self.path)}
        image = {"driver": "qcow2", "file": file, "cache": {"no-flush": True}}
        if self.bad_sector is not None:
            fault = {"event": "read_aio", "iotype": "read", "sector": self.bad_sector, "errno": 5}
            image = {
                "driver": "raw",
                "file": {"driver": "blkdebug", "image": image, "inject-error": [fault]},
            }
        return {**image, "node-name": f"drive-{self.path.stem}", "discard": "unmap"}

    def served_at(self, socket):
        server = {"type": "unix", "path": str(socket)}
        return {"driver": "nbd", "server": server, "node-name": self.device["drive"]}

    @property
    def device(self):
        return {
            "driver": BUSES[self.bus][0],
            "drive": f"drive-{self.path.stem}",
            "id": self.path.stem,
            "serial": self.serial,
            "logical_block_size": self.sector_size,
            "physical_block_size": self.sector_size,
        }


@dataclass(frozen=True)
class Result:
    status: int
    output: str

    def json(self):
        return json.loads(self.output)


class EmulatorStalled(Exception):
    """Rarely, an emulated processor loses its timer as the kernel starts, or QEMU aborts."""


@functools.cache
def accelerator():
    """KVM only if firmware really gets to its end under it: /dev/kvm existing proves nothing."""
    kvm = ["-accel", "kvm", "-cpu", "host"]
    trial = ["qemu-system-x86_64", *kvm, "-display", "none", "-nic", "none", "-no-reboot"]
    try:
        subprocess.run(
            [*trial, "-boot", "reboot-timeout=0"], timeout=1.5, check=True, capture_output=True
        )
    except subprocess.SubprocessError:
        return ["-accel", "tcg,thread=multi", "-cpu", EMULATED_PROCESSOR]
    return kvm


def blank_variables(secure_boot):
    return SECURE_VARIABLES if secure_boot else OVMF_VARIABLES


def _firmware_options(variables, secure_boot):
    code = SECURE_CODE if secure_boot else OVMF_CODE
    options = ["-drive", f"if=pflash,format=raw,readonly=on,file={code}"]
    options += ["-drive", f"if=pflash,format=raw,file={variables}"]
    if secure_boot:
        options += ["-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"]
    return options


def _disk_options(disks, first, caches):
    options, ports = [], iter(SATA_PORTS)
    if any(disk.bus == "usb" for disk in disks):
        options += ["-device", json.dumps({"driver": "qemu-xhci"})]
    for disk in disks:
        device = disk.device | ({"bootindex": 0} if disk == first else {})
        if disk.bus == "sata":
            device["bus"] = f"ide.{next(ports)}"
        backend = disk.served_at(caches[disk].socket) if disk in caches else disk.backend
        options += ["-blockdev", json.dumps(backend), "-device", json.dumps(device)]
    return options


def spawn(arguments):
    return pexpect.spawn("qemu-system-x86_64", arguments, encoding="utf-8", codec_errors="replace")


class Guest:
    _script_numbers = itertools.count()

    def __init__(self, folder, disks, variables=None, extra=(), first=None, secure_boot=False):
        """`variables` selects UEFI. `first` is the disk that BIOS starts from."""
        self.share = folder / "share"
        self.share.mkdir(exist_ok=True)
        self._sockets = tempfile.TemporaryDirectory()
        self._monitor = f"{self._sockets.name}/qmp"
        argv = [
            *accelerator(),
            *("-machine", "q35", "-smp", "2", "-m", "4096", "-nic", "none", "-display", "none"),
            *("-device", "virtio-rng-pci"),
            *("-chardev", "stdio,id=line,signal=off", "-serial", "chardev:line", "-no-reboot"),
            *("-virtfs", f"local,path={self.share},mount_tag=lab,security_model=none"),
            *extra,
        ]
        self._has_unpacked = any(disk.serial == UNPACKED for disk in disks)
        if variables:
            argv += _firmware_options(variables, secure_boot)
        argv, first = [str(word) for word in argv], None if variables else first
        (folder / "qemu.json").write_text(json.dumps(argv + _disk_options(disks, first, {})))
        self._caches = {
            disk: WriteCache(disk.path, Path(self._sockets.name, disk.path.stem))
            for disk in disks
            if disk.volatile
        }
        argv += _disk_options(disks, first, self._caches)
        self.console = spawn([*argv, "-qmp", f"unix:{self._monitor},server=on,wait=off"])
        self._lap_began = time.monotonic()
        self._transcript = (folder / "console.log").open("a", buffering=1)
        self.console.logfile_read = self._transcript

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut_power()

    def login(self, passphrase=None):
        """Wait for the root shell, typing the passphrase if the boot asks for it."""
        if passphrase:
            self._await_boot(PASSPHRASE_PROMPT, PROMPT)
            time.sleep(1)
            self.console.sendline(passphrase)
        self._await_boot(PROMPT)
        self.mount_share()
        self._lap("boot")
        return self

    def _lap(self, what):
        """The transcript is the profile too: `grep -a '^@' console.log`."""
        began, self._lap_began = self._lap_began, time.monotonic()
        self._transcript.write(f"\n@ {self._lap_began - began:6.1f} s  {what}\n")

    def _await_boot(self, wanted, *unwanted):
        stuck = [r"\(initramfs\) ", "emergency mode", "grub rescue>", "grub> ", "Shell> "]
        stall = "Possible timer handling issue on cpu|msix_table_mmio_write: Assertion"
        found = self.console.expect([wanted, stall, *unwanted, *stuck], timeout=BOOT_SECONDS)
        if found == 1:
            raise EmulatorStalled
        if found:
            raise AssertionError(
                f"The boot stopped at {self.console.after!r}:\n{self.console.before[-3000:]}"
            )

    def mount_share(self):
        mounts = f"{MOUNT_SHARE}; {_MOUNT_UNPACKED}" if self._has_unpacked else MOUNT_SHARE
        line = f"dmesg -n 1; unset HISTFILE; mountpoint -q {SHARE} || {{ {mounts}; }}"
        assert self._type(line, 120) == 0, self.console.before

    def _type(self, line, timeout):
        self.console.sendline(f'{line}; echo "status"=$?=')
        self.console.expect(r"status=(\d+)=", timeout=timeout)
        return int(self.console.match[1])

    def run(self, script, expect=0, timeout=1500):
        """Run a shell script as root, without a terminal. `expect=None` takes any status."""
        name = f"script-{next(self._script_numbers)}"
        (self.share / name).write_text(script)
        path = f"{SHARE}/{name}"
        status = self._type(
            f"PATH={SHARE}/bin:$PATH bash -e {path} </dev/null >{path}.out 2>&1", timeout
        )
        output = (self.share / f"{name}.out").read_text(errors="replace").strip()
        self._transcript.write(f"\n$ {script}\n{output}\n")
        self._lap(" ".join(script.split())[:100])
        assert expect in (None, status), f"{script}\nended with {status}:\n{output[-6000:]}"
        return Result(status, output)

    def output(self, script):
        return self.run(script).output

    def monitor(self, command, **arguments):
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
            connection.connect(self._monitor)
            for request in (
                {"execute": "qmp_capabilities"},
                {"execute": command, "arguments": arguments},
            ):
                print(json.dumps(request), file=stream, flush=True)
                reply = next(r for r in map(json.loads, stream) if "return" in r or "error" in r)
                assert "error" not in reply, reply

    def slow_down(self, disk, **bytes_per_second):
        """Of a virtio disk: `bps_rd` or `bps_wr`."""
        limits = dict.fromkeys(("bps", "bps_rd", "bps_wr", "iops", "iops_rd", "iops_wr"), 0)
        device = f"{disk.device['id']}/virtio-backend"
        self.monitor("block_set_io_throttle", id=device, **limits | bytes_per_second)

    def unplug(self, disk):
        self.monitor("device_del", id=disk.device["id"])

    def plug_in(self, disk):
        self.monitor("blockdev-add", **disk.backend)
        self.monitor("device_add", **disk.device)

    def power_off(self):
        self.console.sendline("systemctl poweroff")
        self.console.expect(pexpect.EOF, timeout=300)
        self._lap("power off")
        self.cut_power()

    def flush(self):
        """As far as a guest in an unknown state still can."""
        if not self.console.closed and self.console.isalive():
            self.console.send("\x03")
            with contextlib.suppress(pexpect.ExceptionPexpect):
                self._type("sync", 20)

    def cut_power(self):
        if not self.console.closed and self.console.isalive():
            os.kill(self.console.pid, signal.SIGKILL)
            self.console.wait()
            self._lap("until the power was cut")
        # QEMU goes first, so that the guest cannot see its disks fail.
        while self._caches:
            self._caches.popitem()[1].lose_power()
        self.console.close()
        self._transcript.close()
        self._sockets.cleanup()

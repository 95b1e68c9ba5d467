"""The rules for names and paths that end up in commands and configuration files."""

import re
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from zinstall.model.paths import tidy

_RESERVED_PREFIXES = ("mirror", "raidz", "draid", "spare")
MAX_POOL_NAME = 64
MAX_PATH = 4095
UNIT_NAME = r"^[^\s/]+\.[a-z]+$"


def check_pool_name(name: str) -> str:
    if not re.match("[A-Za-z]", name):
        raise ValueError("a pool name must begin with a letter")
    # ZFS allows spaces and colons too, but the kernel command line and the initramfs do not.
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise ValueError("a pool name may hold only letters, digits, '_', '-' and '.'")
    if name == "log" or name.startswith(_RESERVED_PREFIXES):
        raise ValueError(
            "ZFS reserves 'log' and names that begin with mirror, raidz, draid or spare"
        )
    if len(name) > MAX_POOL_NAME:
        raise ValueError(f"a pool name may be at most {MAX_POOL_NAME} characters long")
    return name


def check_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("a path must be absolute, beginning with /")
    if ".." in path.split("/") or "\0" in path:
        raise ValueError("a path must not hold '..' or a NUL character")
    if len(path) > MAX_PATH:
        raise ValueError(f"a path may be at most {MAX_PATH} characters long")
    return tidy(path)


def check_subvolume(name: str) -> str:
    if "," in name or ".." in name.split("/") or not name.isprintable():
        raise ValueError("a subvolume's name must not hold a comma, '..' or a control character")
    return name.strip("/")


def check_passphrase(passphrase: str) -> str:
    if not 8 <= len(passphrase.encode(errors="replace")) <= 512:
        raise ValueError("ZFS needs a passphrase of 8 to 512 bytes")
    if not passphrase.isprintable():
        raise ValueError("a passphrase must not hold characters that cannot be typed at boot")
    return passphrase


def check_mail_address(address: str) -> str:
    # zed puts it into a command line that it hands to `eval`.
    if not re.fullmatch(r"\w[\w.+=-]{0,63}(@\w[\w.-]{0,252})?", address, re.ASCII):
        raise ValueError("must be one address, such as me@example.org, or a user such as root")
    return address


MailAddress = Annotated[str, AfterValidator(check_mail_address)]
PoolName = Annotated[str, AfterValidator(check_pool_name)]
AbsolutePath = Annotated[str, AfterValidator(check_path)]
Subvolume = Annotated[str, AfterValidator(check_subvolume)]
DatasetName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_.:/-]*$")]
UnitName = Annotated[str, StringConstraints(pattern=UNIT_NAME)]
PackageName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9+.~-]+$")]
Guid = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")]
PoolGuid = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,20}$")]

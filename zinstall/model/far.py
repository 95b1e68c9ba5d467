"""A dataset on another machine, and how SSH reaches it."""

import re
from typing import Annotated

from pydantic import Field, StringConstraints

from zinstall.model.base import Frozen
from zinstall.model.errors import BadInput
from zinstall.model.names import AbsolutePath
from zinstall.model.text import shortened

_USER = r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,127}"
_HOST = r"[A-Za-z0-9_:][A-Za-z0-9_.:%-]{0,252}"
_DATASET = r"[A-Za-z][A-Za-z0-9_.: -]*(?:/[A-Za-z0-9_.: -]+)*"
# ZFS allows 255 characters, and the copies and their snapshots need the rest.
_LONGEST_DATASET = 100
PERMISSIONS = (
    "canmount,create,destroy,encryption,mount,mountpoint,receive,rename,rollback,send,sharenfs,"
    "sharesmb,userprop,volmode"
)


class FarSide(Frozen):
    user: Annotated[str, StringConstraints(pattern=f"^({_USER})?$")] = ""
    host: Annotated[str, StringConstraints(pattern=f"^{_HOST}$")]
    dataset: Annotated[str, StringConstraints(pattern=f"^{_DATASET}$")]
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    identity: AbsolutePath | None = None
    login: Annotated[str, StringConstraints(pattern=r"^[^/\x00.-][^/\x00]*$")] = "root"
    """The user of this machine whose ssh connects, with that user's settings and keys."""

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.user}{'@' * bool(self.user)}{host}:{self.dataset}"

    @property
    def pool(self) -> str:
        return self.dataset.partition("/")[0]


class FarFacts(Frozen):
    """What a look at the other machine has found."""

    user: str
    has_dataset: bool
    pool_guid: str = ""
    available: int = 0
    lacking: tuple[str, ...] = ()
    """Permissions."""
    tag: str | None = None
    """Of the backups that are there. Empty if something else has their names."""


def is_address(text: str) -> bool:
    return ":" in text.partition("/")[0]


def parse_address(text: str) -> FarSide:
    parts = re.fullmatch(r"(?s)(?:([^:]*)@)?(?:\[([^\]]*)\]|([^:]*)):(.*)", text)
    if parts is None:
        raise BadInput(f"{shortened(text)} is not of the form USER@HOST:DATASET.")
    user, host, dataset = parts[1], parts[2] or parts[3] or "", parts[4]
    if user is not None and not re.fullmatch(_USER, user):
        raise BadInput(f'"{shortened(user)}" is not a user\'s name.')
    if not re.fullmatch(_HOST, host):
        raise BadInput(f'"{shortened(host)}" is not a host\'s name or address.')
    if ":" in dataset.partition("/")[0]:
        raise BadInput(
            f"{shortened(text)} has a colon too many. An IPv6 address goes in brackets, and a "
            "port after --port."
        )
    if not re.fullmatch(_DATASET, dataset) or {".", ".."} & {*dataset.split("/")}:
        raise BadInput(
            f'"{shortened(dataset)}" is not a dataset\'s name. That is not a path, but looks like '
            "tank/backups/laptop. A port goes after --port."
        )
    if len(dataset) > _LONGEST_DATASET:
        raise BadInput(f"The dataset's name may have at most {_LONGEST_DATASET} characters.")
    return FarSide(user=user or "", host=host, dataset=dataset)

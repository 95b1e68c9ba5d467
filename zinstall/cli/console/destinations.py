"""Naming a backup's destination, and getting into it."""

import asyncio
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
from pydantic import SecretStr

from zinstall.cli.console.passphrases import TRIES, obtain_passphrase
from zinstall.control.backups import BackupControl
from zinstall.model.errors import BadInput, LoginNeeded, SourceLocked, Unreadable
from zinstall.model.far import FarSide, is_address, parse_address
from zinstall.model.job import BackupSource
from zinstall.planner.backup.far_plan import replica_at
from zinstall.planner.backup.restore import find_backup_disk
from zinstall.probe.machine import probe_machine
from zinstall.system import ssh
from zinstall.system.host import Host

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])


def ssh_options(function: Function) -> Function:
    port = click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="The SSH port.")
    identity = click.option(
        "--identity",
        type=click.Path(exists=True, dir_okay=False),
        metavar="FILE",
        help="The private key for SSH.",
    )
    return identity(port(function))


def named_far_side(name: str | None, identity: str | None, port: int | None) -> FarSide | None:
    """None for a disk. What is not given stays as it was for the last backup."""
    if name is None or os.path.exists(name) or not is_address(name):
        if identity or port:
            raise BadInput("--identity and --port go with USER@HOST:DATASET.")
        return None
    far = parse_address(name)
    try:
        known = replica_at(far, BackupControl().replicas())
    except Unreadable:  # a restore must not depend on that list, and a backup reads it again
        known = None
    before = known.job.far if known else None
    if identity or not before:
        before = ssh.with_login(
            (before or far).but(identity=identity and os.path.abspath(identity))
        )
    return before.but(port=port or before.port)


def connect(host: Host, far: FarSide) -> None:
    """At a terminal, ssh may ask about a new host key, or for a password."""
    try:
        asyncio.run(ssh.connect(host, far))
    except LoginNeeded:
        if not sys.stdin.isatty():
            raise
        asyncio.run(ssh.connect_by_hand(host, far))


def reach_backup(host: Host, name: str, far: FarSide | None) -> BackupSource:
    if far:
        connect(host, far)
        return BackupSource(description=far.address, far=far)
    machine = asyncio.run(probe_machine(host, quick=True))
    return find_backup_disk(machine, os.path.realpath(name) if os.path.exists(name) else name)


def with_passphrase(
    path: str | None, work: Callable[[Sequence[SecretStr]], T]
) -> tuple[T, SecretStr | None]:
    """It is asked for only if the backup turns out to need one."""
    given = [obtain_passphrase(path, is_new=False)] if path else []
    for _ in range(0 if path else TRIES):
        try:
            return work(given), next(iter(given), None)
        except SourceLocked as error:
            click.echo(str(error), err=True)
            given = [obtain_passphrase(None, is_new=False)]
    return work(given), given[0]

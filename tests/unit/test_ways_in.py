"""The services that must go on running, since the user may be working through them."""

import os
import socket

import pytest

from tests.support.fakes.computer import write_files
from zinstall.model.units import Unit
from zinstall.planner.source.services import takes_logins, units_to_stop
from zinstall.system.host import Host
from zinstall.system.ways_in import carrying_units


@pytest.mark.parametrize("name", ["frpc", "frpc@home", "ngrok", "rustdesk", "anydesk", "netbird"])
def test_a_known_tunnel_or_remote_desktop_is_not_stopped(name):
    running = [Unit(name=f"{name}.service"), Unit(name="postgresql.service")]
    assert units_to_stop(running, ()) == ["postgresql.service"]


@pytest.mark.parametrize(("unit", "is_login"), [("xrdp.service", True), ("redis.service", False)])
def test_an_unknown_one_shows_by_its_connection_to_a_login(scratch, unit, is_login):
    with socket.create_server(("127.0.0.1", 0)) as server:
        to_child, from_parent = socket.socketpair()
        if (child := os.fork()) == 0:
            address = server.getsockname()
            server.close()
            to_child.close()
            with socket.create_connection(address):
                from_parent.recv(1)
            os._exit(0)
        with server.accept()[0], to_child, from_parent:
            units = {os.getpid(): unit, child: "homemade.service"}
            files = {f"proc/{pid}/cgroup": f"0::/system.slice/{u}\n" for pid, u in units.items()}
            write_files(scratch, files)
            found = carrying_units(Host(root=scratch), takes_logins)
    os.waitpid(child, 0)
    assert found == ({"homemade.service"} if is_login else set())


@pytest.mark.parametrize("device", ["/dev/net/tun", "/dev/uinput", "/dev/null"])
def test_or_by_its_device(scratch, device):
    files = {"cgroup": "0::/system.slice/odd.service\n", "fdinfo/3": "flags:\t02\nmnt_id:\t5\n"}
    write_files(scratch / "proc/99999999", files)
    (scratch / "proc/99999999/fd").mkdir()
    (scratch / "proc/99999999/fd/3").symlink_to(device)
    assert bool(carrying_units(Host(root=scratch), takes_logins)) == (device != "/dev/null")

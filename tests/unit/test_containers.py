"""Where Docker and containerd keep their images."""

import pytest

from tests.support.fakes.computer import write_files
from zinstall.probe.containers import probe_container_stores
from zinstall.system.installation import Installation

HOME = "home/owner"


@pytest.mark.parametrize(
    ("store", "settings"),
    [
        ("var/lib/containerd", {"etc/containerd/config.toml": "not = toml"}),
        ("srv/images", {"etc/containerd/config.toml": 'version = 2\nroot = "/srv/images"'}),
        ("srv/d/containerd/daemon", {"etc/docker/daemon.json": '{"data-root": "/srv/d"}'}),
        (f"{HOME}/.local/share/docker/containerd/daemon", {}),
        (f"{HOME}/.local/share/containerd", {}),
        (
            "srv/d/containerd/daemon",
            {f"{HOME}/.config/docker/daemon.json": '{"data-root": "/srv/d"}'},
        ),
    ],
)
def test_containerds_store_is_found_when_moved_or_rootless(computer, store, settings):
    layer = f"{store}/io.containerd.snapshotter.v1.overlayfs/snapshots/1/fs/file"
    user = {"etc/passwd": f"owner:x:1000:1000::/{HOME}:/bin/sh\n"}
    write_files(computer.root, {layer: "", **user, **settings})
    (found,) = probe_container_stores(Installation(computer.host))
    assert (found.engine, found.path, found.driver) == ("containerd", f"/{store}", "overlayfs")

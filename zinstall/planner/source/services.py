"""Which units to stop for the final pass."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from zinstall.model.units import Unit

_LOGINS = "ssh ssh@* sshd* dropbear* mosh* cockpit* xrdp* *vnc* ttyd* shellinabox nxserver".split()
_TUNNELS_AND_DESKTOPS = """
    frpc* frps* ngrok* chisel* rathole* bore wstunnel* stunnel* sshuttle* pagekite* playit zrok*
    inlets* newt tmate* upterm* teleport netbird* nebula* twingate* ziti* yggdrasil tor tor@*
    rustdesk* hbbs hbbr anydesk* teamviewer* chrome-remote-desktop* gnome-remote-desktop* x2go*
    meshagent dwagent sunshine guacd amazon-ssm-agent google-guest-agent spice-vdagent*
""".split()
# Whatever is not known to carry the user's connection, login or storage may write, and is stopped.
_ESSENTIAL = """
    zinstall-* systemd-* dbus* polkit udev* init rescue emergency watchdog haveged rng* acpid
    qemu-guest-agent open-vm-tools hv-*
    getty@* serial-getty@* console-getty container-getty@* user@* user-runtime-dir@* brltty*
    espeakup gdm* lightdm sddm lxdm xdm slim greetd seatd accounts-daemon upower bluetooth
    sssd* nslcd nscd winbind* networking ifup* NetworkManager* ModemManager connman* wpa_supplicant*
    iwd hostapd dhcpcd* dhclient* ppp* openvpn* wg-quick@* tailscaled zerotier* strongswan* ipsec
    tinc* cloudflared autossh* frr bird* ovs* openvswitch* keepalived firewalld nftables ufw
    chrony* ntp* thermald fancontrol apcupsd nut-* zfs-* zed mdmon* lvm2-* dm-event multipathd
    iscsi* open-iscsi rpc* nfs-blkmap nfs-idmapd autofs
""".split()


def _is_one_of(unit: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(unit.rpartition(".")[0], pattern) for pattern in patterns)


def takes_logins(unit: str) -> bool:
    return _is_one_of(unit, _LOGINS)


def units_to_stop(running: list[Unit], keep: Iterable[str]) -> list[str]:
    by_name = {unit.name: unit for unit in running}
    wanted = set(keep)

    def is_essential(name: str) -> bool:
        return name in wanted or _is_one_of(name, (*_ESSENTIAL, *_LOGINS, *_TUNNELS_AND_DESKTOPS))

    kept: set[str] = set()
    # A timer is never a way in, whatever it is called.
    pending = [
        name
        for name in by_name
        if is_essential(name) and (name in wanted or not name.endswith(".timer"))
    ]
    while pending:
        if (name := pending.pop()) in by_name and name not in kept:
            kept.add(name)
            pending += by_name[name].needs
    kept |= {u.name for u in running if u.name.endswith(".socket") and kept & set(u.triggers)}
    return sorted(by_name.keys() - kept)

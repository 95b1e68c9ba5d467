"""What the rescue image holds, and what it goes without."""

RELEASE = "trixie"
COMPONENTS = "main contrib non-free-firmware"

SYSTEM = """
    linux-image-amd64 initramfs-tools busybox zstd xz-utils systemd-sysv udev dbus login kmod procps
    python3 zfsutils-linux rsync gdisk fdisk dosfstools e2fsprogs xfsprogs btrfs-progs ntfs-3g
    exfatprogs cryptsetup-bin lvm2 mdadm efibootmgr mokutil smartmontools nvme-cli hdparm gddrescue
    acl attr psmisc pciutils usbutils less nano tmux kbd console-setup openssh-server iproute2
    iputils-ping systemd-resolved iwd wireless-regdb ca-certificates firmware-linux-free
    firmware-bnx2 firmware-bnx2x firmware-qlogic firmware-realtek firmware-iwlwifi firmware-atheros
    firmware-brcm80211 firmware-mediatek
""".split()

WORKSHOP = """
    squashfs-tools xorriso mtools dosfstools openssl xz-utils apt-utils
    grub-pc-bin grub-efi-amd64-signed shim-signed
""".split()

# For a system that is converted without a network. The groups conflict with each other. The
# first has what shares a version with the others' needs, so that an older system can follow.
FOR_CONVERSIONS = (
    "systemd-sysv systemd-timesyncd libpam-systemd libnss-systemd udev".split(),
    """
        linux-image-amd64 linux-headers-amd64 zfs-dkms zfsutils-linux zfs-zed zfs-initramfs
        grub-efi-amd64 grub-efi-amd64-signed shim-signed efibootmgr mokutil openssl sanoid mdadm
        cryptsetup cryptsetup-initramfs systemd-cryptsetup keyutils systemd-zram-generator
    """.split(),
    ["grub-pc"],
    ["zfs-dracut"],
)

# The firmware's own frame buffer serves a console, on any graphics card. What another module
# needs stays all the same.
UNUSED_MODULES = """
    sound net/bluetooth net/netfilter net/can net/sched fs/ocfs2 fs/gfs2 fs/ceph drivers/gpu
    drivers/media drivers/infiniband drivers/staging drivers/bluetooth drivers/iio drivers/comedi
    drivers/isdn drivers/accel drivers/atm drivers/net/can drivers/net/hamradio drivers/target
    drivers/hwmon drivers/mtd drivers/usb/gadget drivers/net/wan fs/afs fs/nfsd fs/ubifs fs/jffs2
    net/ceph net/dccp net/rds net/sctp net/tipc net/batman-adv
""".split()
UNUSED_FILES = """
    usr/share/man usr/share/info usr/share/locale/* usr/share/i18n usr/share/doc/*/[!c]*
    usr/share/doc/*/changelog* var/cache/debconf/*-old var/lib/dpkg/*-old var/log/*
    usr/share/consolefonts/* usr/lib/*/libicu* usr/sbin/xfs_scrub* usr/lib/udev/hwdb.d
""".split()
# For Bluetooth, for routers and phones, or in a version that the kernel would not choose.
UNUSED_FIRMWARE = """
    brcm/*sdio* brcm/*.hcd cypress/*sdio* qca ar3k rtl_bt intel/ibt-* ath1?k/IPQ* ath1?k/QCN*
    ath10k/WCN* ath10k/QCA4* ath10k/QCA9[89]* ath11k/WCN6750 ath11k/QCA6698* mediatek/mt8*
    mediatek/mt79[189][168]* mediatek/sof* mediatek/BT* iwlwifi-*-38.ucode iwlwifi-*-59.ucode
    iwlwifi-*-72.ucode iwlwifi-*-9[4-9].ucode
""".split()
# mmdebstrap takes these from the building machine, or they would be the same on every stick.
IDENTITY = """
    etc/hostname etc/resolv.conf etc/machine-id var/lib/dbus/machine-id etc/ssh/ssh_host_*
    etc/nvme/host* etc/apt/apt.conf.d/*mmdebstrap etc/apt/sources.list etc/apt/sources.list.d/*
    var/lib/apt/lists/* etc/.resolv.conf* etc/mdadm/mdadm.conf
""".split()

# Whatever would import, mount, assemble or write to anything of the machine's by itself.
MASKED_UNITS = """
    zfs-import-cache.service zfs-import-scan.service zfs-mount.service zfs-share.service
    zfs-volume-wait.service lvm2-monitor.service mdmonitor.service mdmonitor-oneshot.timer
    mdcheck_start.timer mdcheck_continue.timer mdadm-shutdown.service smartmontools.service
    fstrim.timer e2scrub_all.timer e2scrub_reap.service xfs_scrub_all.timer systemd-pstore.service
    systemd-hibernate-clear.service systemd-networkd-wait-online.service apt-daily.timer
    apt-daily-upgrade.timer dpkg-db-backup.timer nvmf-autoconnect.service
    nvmefc-boot-connections.service sleep.target keyboard-setup.service console-setup.service
    ldconfig.service systemd-firstboot.service
""".split()
MASKED_GENERATORS = """
    systemd-gpt-auto-generator systemd-hibernate-resume-generator systemd-ssh-generator
    zfs-mount-generator
""".split()
MASKED_RULES = ("64-md-raid-assembly.rules", "69-lvm.rules", "70-nvmf-autoconnect.rules")

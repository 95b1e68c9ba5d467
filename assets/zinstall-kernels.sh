#!/bin/sh
# Written by zinstall: keeps a kernel that cannot mount the ZFS root from becoming GRUB's default.
# It is a shell script because it has to work in the middle of an upgrade, when Python may not.

PATH=/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C
# The last initramfs that passed for each kernel, named after the state that it passed in.
SPARES={{spares}}
PROTECTION=/etc/apt/apt.conf.d/90zinstall-kernel
MENU=/boot/grub/grub.cfg
NEEDED='{{needed}}'
EFI=/sys/firmware/efi

preferred_kernel() (
    for settings in /etc/default/grub /etc/default/grub.d/*.cfg; do
        [ ! -f "$settings" ] || . "$settings" >/dev/null 2>&1
    done
    [ ! -f "$GRUB_TOP_LEVEL" ] || echo "${GRUB_TOP_LEVEL#/boot/vmlinuz-}"
)

# In the order in which GRUB would choose them.
kernels() {
    {
        preferred_kernel
        for path in /boot/vmlinuz-*; do
            case $path in *.dpkg-* | *.sig | *.old) continue ;; esac
            [ ! -f "$path" ] || echo "${path#/boot/vmlinuz-} 2"
        done | sort -rV
    } | cut -d ' ' -f 1 | uniq
}

uses_dracut() {
    command -v dracut >/dev/null || return
    case $(dpkg-query --show --showformat='${db:Status-Status}' initramfs-tools 2>/dev/null) in
        "" | not-installed | config-files) ;;
        *) return 1 ;;
    esac
}

hexadecimal() {
    cat "$@" 2>/dev/null | od -An -v -tx1 | tr -d ' \n'
}

checks_modules() {
    case $(hexadecimal $EFI/efivars/SecureBoot-*) in *01) ;; *) return 1 ;; esac
    case $(hexadecimal $EFI/efivars/MokSBStateRT-* $EFI/mok-variables/MokSBStateRT) in
        *01) return 1 ;;
    esac
}

is_trusted() {
    case $(modinfo -k "$1" -n zfs) in */updates/* | */extra/*) ;; *) return 0 ;; esac
    serial=$(modinfo -k "$1" -F sig_key zfs | tr A-F a-f | tr -dc a-f0-9)
    [ -n "$serial" ] && hexadecimal $EFI/mok-variables/MokListRT $EFI/efivars/MokListRT-* \
        $EFI/efivars/db-* | grep -qF "$serial"
}

# These complete "The kernel ...", and print nothing if all is well.
module_fault() {
    for module in zfs spl; do
        case $(modinfo -k "$1" -F vermagic $module 2>/dev/null) in
            "$1 "*) ;;
            *) echo "has no working ZFS module"; return ;;
        esac
    done
    ! checks_modules || is_trusted "$1" || echo "has a ZFS module that Secure Boot would refuse"
}

image_fault() {
    image=/boot/initrd.img-$1
    [ -f "$image" ] || { echo "has no initramfs"; return; }
    ! is_spare "$1" || return 0
    if uses_dracut; then lister=lsinitrd; else lister="lsinitramfs -l"; fi
    listing=$($lister "$image" 2>/dev/null) || { echo "has a damaged initramfs"; return; }
    listing=$(printf '%s\n' "$listing" | grep -Ev ' 0 [A-Z][a-z]{2} .*/(crypttab|hostid)$')
    for name in $NEEDED; do
        printf '%s\n' "$listing" | grep -Eq "(^|[ /])($name)(\.[a-z]+)?( |$)" ||
            { echo "has an initramfs without ${name%%|*}"; return; }
    done
}

spare_name() {
    echo "$SPARES/$1/$(stat -c %s-%.9Y "$2" "/boot/vmlinuz-$1" | tr '\n' _)"
}

is_spare() {
    [ -f "/boot/initrd.img-$1" ] && [ -f "$(spare_name "$1" "/boot/initrd.img-$1")" ]
}

# A hard link takes no room, but dracut may write over its image in place.
duplicate() {
    if uses_dracut; then cp -p "$1" "$SPARES/new"; else ln -f "$1" "$SPARES/new"; fi &&
        mv -f "$SPARES/new" "$2"
}

# An initramfs that passes becomes the spare, which also saves looking into it again.
fault() {
    found=$(module_fault "$1")
    [ -n "$found" ] || found=$(image_fault "$1")
    [ -z "$found" ] || { echo "$found"; return; }
    image=/boot/initrd.img-$1
    is_spare "$1" || {
        rm -rf "${SPARES:?}/$1" && mkdir -p "$SPARES/$1" &&
            duplicate "$image" "$(spare_name "$1" "$image")"
    } 2>/dev/null
}

# Sets `chosen`, and `complaints` about the kernels that GRUB would have preferred to it.
choose() {
    chosen='' complaints='' all=$(kernels)
    for kernel in $all; do
        found=$(fault "$kernel")
        if [ -z "$found" ]; then
            chosen=$kernel
            [ -e "$SPARES/$kernel/{{restored}}" ] || return
            found="is on its previous initramfs, since the new one would not boot"
        fi
        complaints="${complaints}zinstall: The kernel $kernel $found. To mend it, run as root:
    zinstall-kernels mend $kernel
"
        [ -z "$chosen" ] || return
    done
    # An initramfs from before the module was lost still holds one that is known to work.
    for kernel in $all; do
        ! is_spare "$kernel" || { chosen=$kernel; return; }
    done
    for kernel in $all; do
        [ -n "$(image_fault "$kernel")" ] || { chosen=$kernel; return; }
    done
}

report() {
    [ -n "$complaints" ] || return 0
    printf %s "$complaints"
    if [ -n "$chosen" ]; then
        echo "zinstall: Until then, GRUB starts $chosen."
    else
        echo "zinstall: No kernel can start this system. Do not reboot until one is mended."
    fi
}

protect_from_autoremove() {
    [ -n "$chosen" ] || return 0
    version=$(echo "$chosen" | sed 's/[.+]/[&]/g')
    text="// Written by zinstall-kernels: this kernel is known to work.
APT::NeverAutoRemove:: \"^linux-[a-z-]+-$version(-unsigned)?\$\";"
    [ "$(cat $PROTECTION 2>/dev/null)" = "$text" ] ||
        { echo "$text" >$PROTECTION.dpkg-new && sync $PROTECTION.dpkg-new &&
            mv $PROTECTION.dpkg-new $PROTECTION; }
}

# An upgrade of ZFS takes the modules away first, and a failed build then spoils the initramfs.
restore_spares() {
    for folder in "$SPARES"/*; do
        kernel=${folder##*/} image=/boot/initrd.img-${folder##*/}
        [ -f "/boot/vmlinuz-$kernel" ] || { rm -rf "$folder"; continue; }
        for spare in "$folder"/*_; do
            [ -f "$spare" ] && [ "$spare" = "$(spare_name "$kernel" "$spare")" ] || continue
            ! is_spare "$kernel" && [ -n "$(fault "$kernel")" ] || continue
            duplicate "$spare" "$image" && : >"$folder/{{restored}}" && sync -f "$image"
            echo "zinstall: The new initramfs for $kernel would not boot, so the last one is back."
        done
    done
}

settle() {
    restore_spares
    choose
    protect_from_autoremove
    if [ -n "$chosen" ] && [ -f $MENU ]; then
        first=$(sed -nE '/^### BEGIN .*10_linux/,$ s,^\s*linux\s.*/vmlinuz-([^ "]+).*,\1,p' $MENU |
            head -n 1)
        [ "$first" = "$chosen" ] && grep -qF "/initrd.img-$chosen" $MENU || update-grub
    fi
    # Under apt this may pass, and its own hook has the last word.
    [ -n "$DPKG_FRONTEND_LOCKED" ] && [ -n "$DPKG_RUNNING_VERSION" ] || report
}

run() {
    echo "+ $*"
    "$@"
}

build_image() {
    if uses_dracut; then
        run dracut --force "/boot/initrd.img-$1" "$1"
    else
        run update-initramfs -c -k "$1"
    fi
}

# Debian builds no initramfs when a module comes later than its kernel.
refresh() {
    for kernel in $(kernels); do
        [ "$INITRD" != No ] && [ -z "$(module_fault "$kernel")" ] || continue
        [ ! "$(modinfo -k "$kernel" -n zfs)" -nt "/boot/initrd.img-$kernel" ] &&
            [ -z "$(image_fault "$kernel")" ] || build_image "$kernel"
    done
    settle
}

build_module() {
    [ -d "/lib/modules/$1/build/include" ] || run apt-get install --yes "linux-headers-$1"
    [ -n "$(module_fault "$1")" ] || return 0
    source=$(printf '%s\n' /usr/src/zfs-[0-9]*/dkms.conf | sort -V | tail -n 1)
    version=${source#/usr/src/zfs-}
    [ -f "$source" ] || { run apt-get install --yes zfs-dkms; return; }
    run dkms remove "zfs/${version%/*}" -k "$1"
    run dkms install --force "zfs/${version%/*}" -k "$1"
}

mend() {
    [ -f "/boot/vmlinuz-$1" ] || { echo "There is no kernel $1 in /boot." >&2; exit 2; }
    [ "$(id -u)" = 0 ] || { echo "This needs root." >&2; exit 3; }
    [ -z "$(module_fault "$1")" ] || build_module "$1"
    found=$(module_fault "$1")
    if [ -z "$found" ]; then
        package=zfs-initramfs hook=/usr/share/initramfs-tools/hooks/zfs
        ! uses_dracut ||
            package=zfs-dracut hook=/usr/lib/dracut/modules.d/[0-9][0-9]zfs/module-setup.sh
        [ -x $hook ] || run apt-get install --yes --reinstall $package
        build_image "$1" || found="has no new initramfs"
        run dpkg --configure --pending
    fi
    settle
    [ -n "$found" ] || found=$(fault "$1")
    [ -n "$found" ] || [ ! -e "$SPARES/$1/{{restored}}" ] || found="has no new initramfs"
    case $found in
        "") echo "The kernel $1 works. GRUB starts $chosen."; exit 0 ;;
        *Secure*) advice="Run \`mokutil --import /var/lib/dkms/mok.pub\`, and reboot to enrol it." ;;
        *module) advice="It may be too new for this ZFS, or its headers may have left the archive.
Install a newer zfs-dkms, as from backports, or run \`apt-get purge linux-image-$1\`." ;;
        *) advice="The messages above say why. \`df /boot\` shows whether there is room." ;;
    esac
    printf '%s\n' "The kernel $1 still $found." "$advice" >&2
    exit 1
}

case $#:$1 in
    2:mend) mend "$2" ;;
    1:report) choose; report; [ -z "$complaints" ] ;;
    1:chosen) choose; echo "$chosen" ;;
    1:default)
        choose
        protect_from_autoremove
        [ "$chosen" = "$(echo "$all" | head -n 1)" ] || echo "$chosen" ;;
    # A hook must not fail an upgrade, nor touch the streams that debconf talks on.
    1:settle | 1:refresh) "$1" </dev/null >&2; exit 0 ;;
    *) echo "Usage: zinstall-kernels report | mend KERNEL" >&2; exit 2 ;;
esac

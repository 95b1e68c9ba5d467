#!/bin/sh
# Written by zinstall: the menu of boot environments, and the choice of the one that starts.
set -e
running=$(findmnt -no SOURCE /)
running=${running##*/}
kernel=$({{guard}} chosen)
access=
! grep -qs -e --unrestricted /etc/grub.d/10_linux || access=--unrestricted

# How to start this system lies in its own /boot, and so in each of its snapshots.
if [ -n "$kernel" ]; then
    images=
    for early in $GRUB_EARLY_INITRD_LINUX_STOCK $GRUB_EARLY_INITRD_LINUX_CUSTOM; do
        [ ! -e "/boot/$early" ] || images="$images\$zinstall_files/$early "
    done
    arguments=$(echo "$GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT" | sed 's/root=ZFS=[^ ]*//g')
    cat >{{entry}}.new <<END
if [ -z "\$zinstall_kernel" ]; then set zinstall_kernel=$kernel; fi
if linux \$zinstall_files/vmlinuz-\$zinstall_kernel root=ZFS=\$zinstall_root ro \$zinstall_extra $arguments; then
  if initrd $images\$zinstall_files/initrd.img-\$zinstall_kernel; then set zinstall_loaded=yes; fi
fi
END
    mv {{entry}}.new {{entry}}
fi

# Nothing below tests for a file on ZFS, since GRUB before 2.12 would find none.
echo "set zinstall_owner=$running"
sed "s/ACCESS/$access/" <<'END'
insmod regexp
insmod fat
regexp --set=1:zinstall_disk '^.([^)]*)' "$prefix"
export zinstall_disk

# FILES ROOT KERNEL
function zinstall_load {
  set root="$zinstall_disk"
  set zinstall_files="/{{boots}}/$1"
  set zinstall_root="{{roots}}/$2"
  set zinstall_kernel="$3"
  set zinstall_loaded=
  echo "Loading $2 ..."
  load_video
  insmod gzio
  source "$zinstall_files/{{entry_name}}"
}

# VARIABLE FILES ROOT. A boot is watched only if it is on record, or it could restart for ever.
function zinstall_try {
  set zinstall_extra=
  for zinstall_efi in {{efi_pattern}}; do
    if [ -f "$zinstall_efi{{flag}}" ]; then
      if save_env -f "$zinstall_efi{{flag}}" "$1"; then set zinstall_extra="{{watching}}"; fi
    fi
  done
  zinstall_load "$2" "$3"
  if [ -n "$zinstall_extra" -a -z "$zinstall_loaded" ]; then
    sleep 5
    reboot
  fi
}

submenu "Boot environments: earlier states of this system" --hotkey=s --id zinstall-states {
  source "$prefix/{{menu_name}}"
}

set zinstall_start="$zinstall_owner"
# A trial, a rehearsal and a copy that is held back have rules of their own.
if [ -z "$zinstall_held$zinstall_arguments" ]; then
  source "$prefix/{{start_name}}"
fi

# Each disk counts. What a disk remembers from before an absence has another token.
set zinstall_tries=0
if [ -n "$zinstall_once$zinstall_fallback" ]; then
  for zinstall_efi in {{efi_pattern}}; do
    if [ -f "$zinstall_efi{{flag}}" ]; then
      load_env -f "$zinstall_efi{{flag}}" zinstall_tried zinstall_spent
      if [ "$zinstall_spent" = "$zinstall_once_token" ]; then set zinstall_once=; fi
      if [ "$zinstall_tried" = "$zinstall_token-2" ]; then set zinstall_tries=2; fi
      if [ "$zinstall_tried" = "$zinstall_token-1" -a "$zinstall_tries" = 0 ]; then
        set zinstall_tries=1
      fi
    fi
  done
fi
# An owner who has made another entry the default keeps it.
if regexp '^x(0?|gnulinux-simple.*)$' "x$default"; then
  true
else
  set zinstall_fallback=
fi

if [ -n "$zinstall_once" ]; then
  menuentry "For this boot only: $zinstall_once" ACCESS --id zinstall-start {
    set zinstall_spent="$zinstall_once_token"
    zinstall_try zinstall_spent "$zinstall_once@" "$zinstall_once"
  }
  set default=zinstall-start
elif [ -n "$zinstall_fallback" -a "$zinstall_tries" = 2 ]; then
  menuentry "Two boots have failed: fall back to $zinstall_fallback" ACCESS --id zinstall-start {
    echo "Two boots have failed since the upgrade. Falling back."
    set zinstall_extra="zinstall.from=$zinstall_fallback systemd.wants=zinstall-fallback.service"
    zinstall_load "$zinstall_fallback" "$zinstall_fallback_as" "$zinstall_fallback_kernel"
  }
  set default=zinstall-start
elif [ -n "$zinstall_fallback" ]; then
  menuentry "The upgraded system, with a fallback: $zinstall_start" ACCESS --id zinstall-start {
    set zinstall_tried="$zinstall_token-2"
    if [ "$zinstall_tries" = 0 ]; then set zinstall_tried="$zinstall_token-1"; fi
    zinstall_try zinstall_tried "$zinstall_start@" "$zinstall_start"
  }
  set default=zinstall-start
elif [ "$zinstall_start" != "$zinstall_owner" ]; then
  menuentry "The default boot environment: $zinstall_start" ACCESS --id zinstall-start {
    set zinstall_extra=
    zinstall_load "$zinstall_start@" "$zinstall_start"
  }
  if regexp '^x(0?|1>.*|gnulinux-.*|Advanced options.*|.*GNU/Linux.*)$' "x$default"; then
    set default=zinstall-start
  fi
fi
END

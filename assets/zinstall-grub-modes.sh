#!/bin/sh
# Written by zinstall: kernel arguments for `zinstall rehearse`, `trial` and `switch`.
# Once the system is committed, this does nothing.
# Before 2.12, GRUB's test finds no file on ZFS, so the file has to be opened.
case $(grub-mkconfig --version) in
    *" 2.0"*) echo 'if cat "$prefix/{{held}}"; then set zinstall_held=yes; fi' ;;
    *) echo 'if [ -f "$prefix/{{held}}" ]; then set zinstall_held=yes; fi' ;;
esac
cat <<'END'
set zinstall_arguments=
export zinstall_arguments
if insmod smbios; then
  smbios --type 1 --get-string 5 --set zinstall_product
fi
if [ "$zinstall_product" = {{product}} ]; then
  terminal_output console
  set timeout=0
  set zinstall_arguments="console=ttyS0 systemd.unit=zinstall-rehearsal.service plymouth.enable=0 ip=off"
elif [ "$grub_platform" = {{trial_platform}} -o "$zinstall_held" = yes ]; then
  insmod fat
  insmod regexp
  # Debian's GRUB does not say which partition it came from.
  for zinstall_efi in {{efi_pattern}}; do
    if [ -f "$zinstall_efi{{flag}}" ]; then
      load_env -f "$zinstall_efi{{flag}}" zinstall_trial
      if [ "$zinstall_trial" = 1 ]; then
        load_env -f "$zinstall_efi{{flag}}" zinstall_switch
        # Once only, or a disk that comes first in the boot order would restart for ever.
        set zinstall_trial=0
        save_env -f "$zinstall_efi{{flag}}" zinstall_trial
        set zinstall_is_trial=yes
      fi
    fi
  done
  if [ "$zinstall_is_trial" = yes ]; then
    set zinstall_arguments="systemd.wants=zinstall-trial.service"
    if [ -n "$zinstall_switch" ]; then
      set zinstall_arguments="zinstall.switch=$zinstall_switch systemd.wants=zinstall-arrive.service"
    fi
    set zinstall_arguments="panic=15 rd.shell=0 rd.emergency=reboot $zinstall_arguments"
    menuentry "Give up the trial, and restart" {
      reboot
    }
    set fallback=0
    set default=1
  elif [ "$zinstall_held" = yes ]; then
    menuentry "This copy is not in use: go on to the old system" {
      # After an exit, firmware does not always try another disk.
      if [ "$grub_platform" = pc ]; then
        if search --no-floppy --fs-uuid --set=zinstall_old {{old_boot}}; then
          regexp --set=1:root '^([^,]*)' "$zinstall_old"
          if chainloader +1; then boot; fi
        fi
      else
        if search --no-floppy --fs-uuid --set=root {{old_efi}}; then
          for zinstall_loader in {{efi_name}}/shimx64.efi {{efi_name}}/grubx64.efi BOOT/BOOTX64.EFI; do
            if [ -f "/EFI/$zinstall_loader" ]; then
              if chainloader "/EFI/$zinstall_loader"; then boot; fi
            fi
          done
        fi
      fi
      exit 1
    }
    set default=0
    set timeout_style=menu
    set timeout=5
  fi
fi
END

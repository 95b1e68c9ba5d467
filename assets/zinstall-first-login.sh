#!/bin/sh
# Written by zinstall: the login notice in the first boot after a switch.
grep -q 'zinstall\.switch=' /proc/cmdline && [ ! -e {{held}} ] || exit 0
echo
echo 'This system was switched to ZFS. `sudo zinstall commit --undo` goes back to the old one.'
failed=$(systemctl list-units --failed --plain --no-legend --full | cut -d' ' -f1 | grep -vxFf {{before}})
[ -z "$failed" ] || printf '%s\n' 'These units have failed, and had not failed before the switch:' "$failed"

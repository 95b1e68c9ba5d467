# Written by zinstall. The first login on the screen or on a serial line opens the wizard.
export LANG=C.UTF-8
line=$(tty)
case $line in
/dev/tty1 | /dev/tty[A-Z]* | /dev/hvc*)
    if mkdir "/run/stick/opened-${line##*/}" 2>/dev/null; then
        zinstall
        cat /etc/motd
    fi
    ;;
esac
PS1='\u@\h:\w\$ '

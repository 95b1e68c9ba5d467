#!/bin/sh
# Written by zinstall. syncoid takes this for ssh, and so uses the connection that zinstall has.
while [ "$1" != {{target}} ]; do shift; done
shift
# These open, try and close a connection of syncoid's own.
case $1 in exit | echo | -O) exit 0 ;; esac
exec /usr/bin/ssh {{options}} -S "$ZINSTALL_SOCKET" far '{{prelude}}' "$@"

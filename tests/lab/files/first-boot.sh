#!/bin/sh
# Runs in the guest: what a disk image cannot be given from outside.
set -eu

cd /home/owner/papers
setfacl -m u:4321:rw thesis.txt
setfacl -d -m g:4321:rx .
setfattr -n user.origin -v scanner photo.raw
cp /usr/bin/true capable && setcap cap_net_raw+ep capable
echo sealed > sealed && chattr +i sealed
echo diary > diary && chattr +a diary
truncate -s 32M sparse && echo end >> sparse
mknod device c 1 3
mkfifo fifo
touch -d '2001-02-03 04:05:06.123456789' thesis.txt
ln /home/owner/papers/thesis.txt /home/owner/thesis-link.txt

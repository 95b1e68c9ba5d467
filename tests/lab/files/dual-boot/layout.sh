
# Windows, Debian, unallocated space, and Windows's recovery partition at the end.
partition 'label: gpt' ,128M,U ,16M,E3C9E316-0B5C-4DB8-817D-F92DF00215AE \
    ,256M,EBD0A0A2-B9E5-4433-87C0-68B6B72699C7 ,5400M,L ,256M,S \
    12200M,,DE94BBA4-06D1-4D40-A16A-BFD50179D6AC
ext4_root "$OLD-part4" "$OLD-part5"
add_efi
head -c 16M /dev/urandom > "$OLD-part2"
for number in 3 6; do
    chroot /target mkntfs --quick --label "Windows $number" "$OLD-part$number"
    chroot /target ntfscp "$OLD-part$number" /etc/passwd letter.txt
done
echo 'not a real loader' | install -D /dev/stdin /target/boot/efi/EFI/Microsoft/Boot/bootmgfw.efi
finish

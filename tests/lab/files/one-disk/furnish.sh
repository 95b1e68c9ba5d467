
# Trimming spares this folder, and a shrink needs snapshots and pvmove.
for modules in /usr/lib/modules/*; do
    for name in snapshot bufio mirror log region-hash; do
        mv "$modules/kernel/drivers/md/dm-$name.ko"* "$modules/updates/"
    done
done

# Reads dumpe2fs's output, and chooses one round of a shrink to `target` MiB. It prints the size
# that the round reaches, then the start and length of each stretch of the scratch, then "end".
# The scratch is what is free above the target. resize2fs fills the lowest free blocks first.

function close_run(    first, last) {
    first = int((run_start + per_mib - 1) / per_mib)
    last = int(run_end / per_mib)
    if (first < target) first = target
    if (last > first) { starts[++runs] = first; lengths[runs] = last - first }
}

function add(from, to) {
    if (from != run_end) { close_run(); run_start = from }
    run_end = to
}

/^Block count:/ { blocks = $3 }
/^Block size:/ { per_mib = 1048576 / $3 }
/^Group [0-9]+:/ { split($4, span, "-"); group_start[++groups] = span[1] + 0 }
/^  Free blocks: / {
    for (field = 3; field <= NF; field++) {
        ends = split($field, span, "-")
        add(span[1] + 0, span[ends] + 1)
        free[groups] += span[ends] + 1 - span[1]
    }
}

END {
    if (!groups) exit 1
    add(blocks, int(device_bytes / 1048576) * per_mib)
    close_run()
    # The table of a mapped device, and the file that keeps it, have their limits.
    for (shortest = 1; ; shortest *= 2) {
        count = total = 0
        for (run = 1; run <= runs; run++)
            if (lengths[run] >= shortest) { count++; total += lengths[run] }
        if (count <= 30000) break
    }
    budget = (total - 32) * percent / 100 * per_mib
    size = group_end = blocks
    for (group = groups; group && size > target * per_mib; group--) {
        if ((moving += group_end - group_start[group] - free[group]) > budget) break
        size = group_end = group_start[group]
    }
    if (size == blocks) exit 1
    printf "%.0f\n", (size > target * per_mib ? int(size / per_mib) : target)
    for (run = runs; run; run--)
        if (lengths[run] >= shortest) printf "%.0f %.0f\n", starts[run], lengths[run]
    print "end"
}

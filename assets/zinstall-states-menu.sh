root_pool_features() {
    zpool get -Ho property,value all "${ROOTS%/*}" |
        awk -v unwanted="$1" 'sub(/^feature@/, "") && $2 != unwanted { printf ",%s", $1 }'
}

root_pool_volumes() {
    echo "luks$(grep -soE '^zinstall-[0-9a-f]{8}' /etc/crypttab | sort | tr '\n' :)"
}

# Notes on STATE what it starts with, so that the menu need not look into it.
label() {
    kernel=$(sed -n 's/.*set zinstall_kernel=\(.*\); fi$/\1/p' $ENTRY)
    set -- "$1" "${kernel:--}" "${features:=$(root_pool_features)}," "$(root_pool_volumes)"
    [ "$(zfs get -Ho value -s local org.zinstall:kernel,org.zinstall:features,org.zinstall:volumes \
        "$ROOTS/$1" | tr '\n' ' ')" = "$2 $3 $4 " ] ||
        zfs set "org.zinstall:kernel=$2" "org.zinstall:features=$3" "org.zinstall:volumes=$4" \
            "$ROOTS/$1"
}

write_menu() {
    columns=name,creation,$(printf 'org.zinstall:%s,' why packages kernel features volumes)
    # The /boots come first, so that a state which has lost its own is known.
    listing=$(for parent in $BOOTS $ROOTS; do
        zfs list -Hp -d 2 -t filesystem,snapshot -S createtxg -o "${columns%,}" $parent || exit
    done) || return
    : >$OUTGROWN
    printf '%s\n' "$listing" | awk -F '\t' -v roots=$ROOTS/ -v boots=$BOOTS/ \
        -v os=$SYSTEM -v outgrown=$OUTGROWN \
        -v enabled="$(root_pool_features disabled)" -v volumes="$(root_pool_volumes)" '
        function obstacle(known, its_volumes,    names, n) {
            if (its_volumes != volumes) return "luks"
            for (n = split(enabled, names, ","); n > 1; n--)
                if (!index(known, "," names[n] ",")) return names[n]
        }
        index($1 "/", boots) == 1 { has_boot[substr($1, length(boots) + 1)] = 1; next }
        { name = substr($1, length(roots) + 1); taken[name] = 1 }
        name !~ /^[A-Za-z0-9_.:@-]+$/ || $5 == "-" || (name ~ /@/ && $3 == "-") { next }
        !(name in has_boot) { next }
        (cause = obstacle($6, $7)) != "" { print name "\t" cause >outgrown; next }
        {
            about = name !~ /@/ ? "as it was left" : $4 == "-" ? "" : "before " $4
            if (name ~ /@/) about = strftime("%Y-%m-%d %H:%M", $2) ", Linux " $5 ", " about
            gsub(/[^A-Za-z0-9_.:,+ -]/, "", about); sub(/, $/, "", about)
            states[++count] = name; abouts[count] = substr(about, 1, 90)
        }
        END {
            for (n = 1; n <= count; n++) {
                title = root = states[n]; files = root "@"; extra = ""
                if (sub(/.*@/, "", title)) {
                    files = root; extra = "zinstall.from=" files; root = os "-" title
                    for (number = 2; root in taken; number++) root = os "-" title "-" number
                }
                printf "menuentry \"%s: %s\" {\n", title, abouts[n]
                printf "  set zinstall_extra=\"%s\"\n  zinstall_load %s %s\n}\n", extra, files, root
            }
        }' >$MENU.new && mv $MENU.new $MENU
    menu_is_stale=
    [ -n "$zinstall_fallback" ] || return 0
    halves=$(printf '%s\n' "$listing" | cut -f 1 |
        grep -cxF -e "$ROOTS/$zinstall_fallback" -e "$BOOTS/$zinstall_fallback")
    [ "$halves" = 2 ] && ! cut -f 1 $OUTGROWN | grep -qxF "$zinstall_fallback" || disarm
}

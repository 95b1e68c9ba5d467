#!/bin/sh
# zinstall, with a Python of its own. Each follows this script as a tar archive, and is unpacked
# where nobody else can write, and where a conversion does not copy them.
python=bin/python3.13 library=lib/python3.13/site-packages user=$(id -u) causes=
start='import sys; sys.path.append(sys.argv.pop(1)); from zinstall.cli import main; main()'

unpack() (
    draft=$(mktemp -d "$own/draft.XXXXXX") || exit
    trap 'rm -rf "$draft"' EXIT
    # The new system gets this copy, since the original may be gone by then.
    copy=$draft/$library/original
    mkdir -p "${copy%/*}" && cp -- "$0" "$copy" && chmod 700 "$copy" || exit
    [ -x "$copy" ] || { echo "it is mounted noexec"; exit 1; }
    tail -n +{{first_line}} "$copy" | head -c {{python_bytes}} | tar -xmof - -C "$draft" &
    tail -c {{library_bytes}} "$copy" | tar -xzmof - -C "${copy%/*}" || { wait; exit 1; }
    wait $! || exit
    if ! "$draft/$python" -V >/dev/null; then
        echo "zinstall: needs Linux on amd64, with glibc 2.28 or newer." >&3
        exit 3
    fi
    mv -T "$draft" "$home" || [ -d "$home" ] # Another zinstall may have been quicker.
)

for place in /dev/shm /run /tmp /var/tmp; do
    own=$place/zinstall-app-$user home=$place/zinstall-app-$user/{{name}}
    [ -e "$own" ] || mkdir -m 700 "$own" 2>/dev/null
    if [ "$(stat -c %u:%f "$own" 2>/dev/null)" != "$user:41c0" ]; then
        cause="no private folder can be made there"
    elif [ -d "$home" ] || { cause=$(unpack 2>&1); } 3>&2; then
        exec "$home/$python" -I -S -c "$start" "$home/$library" "$@"
    elif [ $? = 3 ]; then
        exit 3
    fi
    causes="$causes $place: $cause."
done
echo "zinstall: found nowhere to unpack itself.$causes" >&2
exit 1

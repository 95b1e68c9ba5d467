
systemctl start postgresql docker
setpriv --reuid postgres psql -c 'CREATE TABLE orders (token text)'
docker import /root/image.tar busybox
docker run --detach --name notes --restart always --network none --device /dev/ttyS1 \
    --volume notes:/notes busybox /usr/bin/busybox sh -c '
        trap exit TERM
        while :; do
            read -r token </proc/sys/kernel/random/uuid
            echo "note-$token" >>/notes/all && echo "note-$token" >/dev/ttyS1
            /usr/bin/busybox sleep 0.5
        done 2>/dev/null'

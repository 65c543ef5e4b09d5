#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the rig's machine. Any failure ends it, and with it the machine.
set -eu
/bin/busybox --install -s /bin
export PATH=/bin

mkdir -p /dev /host /disk /new
mount -t devtmpfs dev /dev
for module in /modules/*; do
    insmod "$module"
done
mount -t virtiofs -o ro host /host
mount -t ext4 -o noinit_itable /dev/vda /disk
mkdir /disk/upper /disk/work
mount -t overlay -o lowerdir=/host,upperdir=/disk/upper,workdir=/disk/work root /new

cd /new
mkdir -p dev proc root run sys tmp var usr/lib/modules
chmod 1777 tmp
# /var is plain ext4, as on a real host. What the host shares from its own /var stays in sight.
grep ^/var/ /shared | while read -r path; do
    mkdir -p "/disk${path%/*}"
    if [ -d ".$path" ]; then mkdir -p "/disk$path"; else touch "/disk$path"; fi
    mount --bind ".$path" "/disk$path"
done
mount --rbind /disk/var var
mount --bind "var/cache/airlock/$(cat /kernel-part)/lib/modules" usr/lib/modules
mount -t proc proc proc
mount -t sysfs sys sys
mount -t cgroup2 cgroup sys/fs/cgroup
mount --move /dev dev
mkdir dev/pts dev/shm
mount -t devpts pts dev/pts
mount -t tmpfs shm dev/shm
ln -s /proc/self/fd dev/fd
ip link set lo up
cp /job /bin/busybox run

# Not chroot, under which a jail could not pivot its root. Through cat, the job sees no terminal.
# shellcheck disable=SC2016
exec switch_root /new /bin/bash -c '
    export PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 AIRLOCK_RIG=1
    modprobe --config /dev/null --all kvm-amd tun || exit
    stty --file /dev/ttyS1 raw 115200
    while sleep 5; do echo; done >/dev/ttyS3 &
    bash /run/job </dev/null 2>&1 | cat >/dev/ttyS1
    echo "${PIPESTATUS[0]}" >/dev/ttyS2
    /run/busybox reboot -nf'

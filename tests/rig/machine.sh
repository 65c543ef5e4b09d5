#!/usr/bin/env bash
# machine.sh FOLDER SECONDS; builds the rig's machine in FOLDER and runs it. Only for run.sh.
set -euo pipefail
source scripts/common.sh
export PATH=$PATH:/usr/sbin:/sbin
umask 022

readonly FOLDER=$1 LIMIT_SECONDS=$2
readonly CACHE=${AIRLOCK_CACHE:-/var/cache/airlock}
readonly SHARED=(/usr /etc "$PWD" ${AIRLOCK_FIRECRACKER:+"$AIRLOCK_FIRECRACKER"})
readonly MEMORY=6G DISK=32G

cache_part() {
    sed -n "s/^#define $1_PART \"\(.*\)\"/\1/p" src/image/cache.h
}

KERNEL_PART=$(cache_part KERNEL)
ROOT_PART=$(cache_part ROOT)
readonly KERNEL=$CACHE/$KERNEL_PART
[[ -d $KERNEL && -d $CACHE/$ROOT_PART ]] || die "run \`airlock setup\` first"

# bind SOURCE TARGET
bind() {
    if [[ -d $1 ]]; then
        mkdir -p "$2"
    elif [[ ! -e $2 ]]; then
        install -D /dev/null "$2"
    fi
    mount --bind --read-only "$1" "$2"
}

# The machine boots the guests' kernel, which has KVM among its modules.
make_initramfs() {
    local tree=$FOLDER/initramfs library module position=10
    mkdir -p "$tree"/{bin,modules}
    cp /bin/busybox "$tree/bin"
    for library in $(ldd /bin/busybox 2>/dev/null | grep --only-matching '/[^ ]*'); do
        install -D "$library" "$tree$library"
    done
    cp tests/rig/init.sh "$tree/init"
    cp "$FOLDER/job" "$tree"
    echo "$KERNEL_PART" >"$tree/kernel-part"
    printf '%s\n' "${SHARED[@]}" >"$tree/shared"
    modprobe --config /dev/null --dirname "$KERNEL" --set-version "$(ls "$KERNEL/lib/modules")" \
        --show-depends --all virtio_pci virtio_blk virtiofs overlay |
        sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | awk '!seen[$0]++' >"$FOLDER/modules"
    while read -r module; do
        cp "$module" "$tree/modules/$position.ko"
        position=$((position + 1))
    done <"$FOLDER/modules"
    (cd "$tree" && find . | cpio --create --format newc --quiet >"$FOLDER/initramfs.cpio")
}

# It takes all writes. The cache is on it, so that each server links the template and need not copy it.
make_disk() {
    local tree=$FOLDER/var part
    for part in "$KERNEL_PART" "$ROOT_PART"; do
        bind "$CACHE/$part" "$tree/var/cache/airlock/$part"
    done
    install -d -m 1777 "$tree/var/tmp"
    truncate --size $DISK "$FOLDER/disk"
    mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=1,nodiscard -d "$tree" "$FOLDER/disk"
}

share_files() {
    local tree=$FOLDER/shared path server
    for path in "${SHARED[@]}"; do
        bind "$path" "$tree$path"
    done
    cp --no-dereference /bin /sbin /lib /lib64 "$tree"
    server=$(PATH=/usr/libexec:/usr/lib/qemu command -v virtiofsd) || die "virtiofsd is missing"
    "$server" --socket-path="$FOLDER/files.sock" -o source="$tree" -o cache=always \
        2>"$FOLDER/virtiofsd.log" &
    for _ in {1..300}; do
        [[ ! -S $FOLDER/files.sock ]] || return 0
        sleep 0.1
    done
    die "virtiofsd did not start"
}

make_initramfs
make_disk
share_files

# QEMU emulates AMD's virtualisation only. With a second CPU, its version 7.2 crashes nested guests.
# With one, the machine can still halt with no timer armed, so its tick is periodic.
# The serial ports carry the kernel's messages, the command's output, its status, and a pulse.
timeout --foreground --kill-after 5 "$LIMIT_SECONDS" qemu-system-x86_64 \
    -nodefaults -no-user-config -no-reboot -display none \
    -machine q35,sata=off,smbus=off,vmport=off,memory-backend=ram \
    -accel tcg,tb-size=1024 -cpu EPYC,+svm,+npt,check=off -smp 1 \
    -m $MEMORY -object memory-backend-memfd,id=ram,size=$MEMORY,share=on \
    -kernel "$KERNEL/vmlinux" -initrd "$FOLDER/initramfs.cpio" \
    -append "console=ttyS0 quiet mitigations=off reboot=t panic=-1 no_timer_check \
        cryptomgr.notests tsc=reliable nohz=off highres=off" \
    -serial "file:$FOLDER/console.log" -serial stdio -serial "file:$FOLDER/status" \
    -serial "file:$FOLDER/pulse" \
    -chardev "socket,id=files,path=$FOLDER/files.sock" \
    -device vhost-user-fs-pci,chardev=files,tag=host \
    -drive "file=$FOLDER/disk,format=raw,if=none,id=disk,cache=unsafe" \
    -device virtio-blk-pci,drive=disk 2>"$FOLDER/qemu.log" | cat

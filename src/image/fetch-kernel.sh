#!/bin/bash
# Unpacks Debian's cloud kernel into "$1", with "$2" as scratch space: vmlinuz, the whole module tree
# in lib/modules and as modules.ext4, and in boot-modules those that the agent loads first, named in
# the order of loading. After changing what it makes, raise KERNEL_PART in cache.h.
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin
result=$1
cd "$2"

needed=(virtio_mmio virtio_blk virtio_net overlay virtio-rng virtio_balloon tcp_diag)

download() {
    local package
    package=$(apt-cache depends linux-image-cloud-amd64 |
        awk '$1 == "Depends:" && $2 ~ /^linux-image-/ && !seen++ { print $2 }') &&
        [[ $package ]] && apt-get -qq -o APT::Sandbox::User=root download "$package"
}

# The host's package lists may be missing, or name a version that the archive has dropped.
if ! download 2>/dev/null; then
    apt-get -qq update || true
    download || { echo "apt cannot download linux-image-cloud-amd64" && false; }
fi
dpkg-deb --extract ./*.deb tree

mkdir "$result/lib" "$result/boot-modules"
mv tree/boot/vmlinuz-* "$result/vmlinuz"
if [[ -d tree/usr/lib/modules ]]; then
    mv tree/usr/lib/modules "$result/lib"
else
    mv tree/lib/modules "$result/lib"
fi
version=$(basename "$result"/lib/modules/*)
echo "  Linux $version"

# Neither the agent nor every template's modprobe can decompress a module.
find "$result/lib" -name '*.ko.xz' -print0 | xargs -0 -r -n 64 -P "$(nproc)" xz --decompress
depmod --basedir "$result" "$version"
# modprobe lists each module after those that it needs, and says "builtin" where there is no file.
modprobe --config /dev/null --dirname "$result" --set-version "$version" --show-depends --all \
    "${needed[@]}" | sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | awk '!seen[$0]++' >order
position=10
while read -r module; do
    cp "$module" "$result/boot-modules/$position-${module##*/}"
    position=$((position + 1))
done <order

# The label is MODULES_DISK_LABEL of wire/machine.h.
tree=$result/lib/modules/$version
inodes=$(($(find "$tree" -printf . | wc -c) + 64))
blocks=$(find "$tree" -printf '%s\n' | awk '{ n += int($1 / 4096) + 1 } END { print n }')
mke2fs -q -t ext4 -b 4096 -I 256 -N "$inodes" -m 0 -L airlock-modules -d "$tree" \
    -O none,ext_attr,filetype,extent,flex_bg,sparse_super,large_file \
    "$result/modules.ext4" $((blocks + inodes / 8 + 256)) >/dev/null

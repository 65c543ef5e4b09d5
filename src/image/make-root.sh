#!/bin/bash
# Builds the stock template as "$1/root.ext4", with "$2" as scratch space. It runs as root, in mount
# and PID namespaces of its own unless it may not mount at all. After changing what it makes, raise
# ROOT_PART in cache.h.
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin
result=$1
scratch=$2
root=$scratch/root

packages=(
    ca-certificates curl gcc git iproute2 less libc6-dev make mount netbase nodejs npm
    openssh-client procps python-is-python3 python3 python3-pip python3-venv sudo unzip xz-utils
)

# The host's own Debian archives for this release, as sources.list lines.
debian_sources() {
    local origin codename uri
    # shellcheck disable=SC2016 # apt expands these
    apt-get indextargets --format '$(ORIGIN)|$(CODENAME)|$(REPO_URI)' \
        'Identifier: Packages' 'Component: main' 'Architecture: amd64' |
        while IFS='|' read -r origin codename uri; do
            [[ $origin == Debian && $codename =~ ^$1(-updates|-security)?$ ]] || continue
            if [[ $uri == mirror+file:* ]]; then
                uri=${uri#mirror+file:}
                uri=$(awk '/^https?:/ { print $1; exit }' "${uri%/}")
            fi
            if [[ $uri =~ ^https?:// ]]; then echo "deb $uri $codename main"; fi
        done | sort -u
}

install_debian() {
    local release sources
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release | tr -d '"')
    mapfile -t sources < <(debian_sources "$release")
    # Updates alone are not enough. With no sources, mmdebstrap uses its default.
    [[ ${sources[*]} == *" $release main"* ]] || sources=()

    apt-config dump --no-empty Acquire::http Acquire::https Acquire::Check-Valid-Until \
        Acquire::Check-Date >"$scratch/apt.conf"
    echo 'Acquire::Retries "3";' >>"$scratch/apt.conf"
    cat >"$scratch/dpkg.cfg" <<'END'
force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*
path-exclude=/usr/share/man/*
path-include=/usr/share/man/man[0-9]
path-exclude=/usr/lib/python3*/EXTERNALLY-MANAGED
END
    # The password in a private mirror's address must not reach the terminal.
    mmdebstrap --mode=root --variant=apt --include="${packages[*]}" --aptopt="$scratch/apt.conf" \
        --dpkgopt="$scratch/dpkg.cfg" "$release" "$root" "${sources[@]}" 2>&1 |
        sed -uE 's#://[^/@ ]*@#://#g' | tee "$scratch/log" |
        sed -unE 's/^I: ((downloading|installing) [a-z ]*packages).*/  \1/p' ||
        { tail -n 20 "$scratch/log" && false; }
}

add_user() {
    chroot "$root" useradd --create-home --uid 1000 --user-group --groups sudo --shell /bin/bash user
    printf '%s\n' 'Defaults !fqdn' 'user ALL=(ALL:ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
    chmod 440 "$root/etc/sudoers.d/user"
    # So that pip, "npm install -g" and "make install" work without sudo.
    chown -R 1000:1000 "$root/usr/local"
    # Debian's profile replaces PATH, which would undo the one that a command was given.
    # shellcheck disable=SC2016 # this is the text to find
    sed -i '/^if \[ "$(id -u)" -eq 0 \]/,/^fi/d' "$root/etc/profile"
}

forget_host() {
    rm -f "$root"/etc/{resolv.conf,hostname,machine-id,apt/apt.conf.d/99mmdebstrap}
    touch "$root"/etc/{resolv.conf,hostname}
    printf '%s\t%s\n' 127.0.0.1 localhost ::1 'localhost ip6-localhost ip6-loopback' \
        >"$root/etc/hosts"
    find "$root/etc/apt" -type f -name '*.list' -exec sed -Ei 's#://[^/@ ]*@#://#' {} +
    # The essential packages were unpacked before dpkg's exclusions could apply.
    find "$root"/usr/share/{doc,info,locale,man} ! -type d ! -name copyright ! -xtype d -delete
}

write_image() {
    local inodes blocks
    echo "  writing the image"
    inodes=$(($(find "$root" -printf . | wc -c) + 1024))
    # Counted from sizes, because what du says depends on the host's filesystem.
    blocks=$(find "$root" -printf '%s\n' | awk '{ n += int($1 / 4096) + 1 } END { print n }')
    mke2fs -q -t ext4 -b 4096 -I 256 -N "$inodes" -m 0 -d "$root" \
        -O none,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,large_file,huge_file \
        -O dir_nlink,extra_isize,uninit_bg "$result/root.ext4" $((blocks + inodes / 8 + 8192)) \
        >/dev/null
    e2fsck -fn "$result/root.ext4" >"$scratch/log" 2>&1 || { cat "$scratch/log" && false; }
}

# dpkg waits for the disk thousands of times, so work in memory where there is plenty and we may.
if (($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) > 4 * 1024 * 1024)); then
    mount -t tmpfs -o mode=755,size=3g scratch "$scratch" 2>/dev/null || true
fi
install_debian
add_user
forget_host
write_image

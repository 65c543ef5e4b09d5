# shellcheck shell=bash
# What ./quickstart, ./package and ./check share. Source it from the top of the checkout.

step() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

require_x86_64_linux() {
    [[ $(uname -sm) == "Linux x86_64" ]] ||
        die "Airlock runs on x86-64 Linux, and this is $(uname -sm). docs/install.md says how to" \
            "use a server on another machine"
}

# sudo forgets the environment, so the settings that root's commands need are passed by name.
as_root() {
    if ((EUID == 0)); then
        "$@"
        return
    fi
    command -v sudo >/dev/null || die "this needs root and sudo is missing: run it again as root"
    local name settings=()
    for name in "${!AIRLOCK_@}" http_proxy https_proxy no_proxy; do
        [[ -z ${!name:-} ]] || settings+=("$name=${!name}")
    done
    sudo env "${settings[@]}" "$@"
}

# Shows the command's output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1 </dev/null) || status=$?
    ((status == 0)) || printf '%s\n' "$output" >&2
    return "$status"
}

is_installed() {
    [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

lists_are_fresh=false

refresh_package_lists() {
    $lists_are_fresh || quietly as_root apt-get update || die "apt-get update failed"
    lists_are_fresh=true
}

# Installs the missing ones among the packages on the given lists of scripts/packages.txt.
install_packages() {
    command -v apt-get >/dev/null ||
        die "this needs Debian 12 or 13; elsewhere, install the likes of scripts/packages.txt"
    local list package missing=()
    while read -r list package _; do
        if [[ -n $package && " $* " == *" $list "* ]] && ! is_installed "$package"; then
            missing+=("$package")
        fi
    done <scripts/packages.txt
    ((${#missing[@]})) || return 0
    step "Installing ${missing[*]}"
    refresh_package_lists
    quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes \
        --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" ||
        die "could not install the packages"
}

# unpack_packages FOLDER PACKAGE...; makes the folder, whole or not at all, and installs nothing.
unpack_packages() {
    local draft=$1.new archive
    refresh_package_lists
    rm -rf "$draft"
    mkdir -p "$draft"
    (cd "$draft" && quietly apt-get download "${@:2}") || die "could not fetch ${*:2}"
    for archive in "$draft"/*.deb; do
        dpkg-deb --extract "$archive" "$draft"
        rm "$archive"
    done
    mv "$draft" "$1"
}

# Debian 13 has llhttp as a library. Debian 12 has only its C files, in a package that depends on
# Node.js, so that package is unpacked here instead of installed.
provide_llhttp() {
    if is_installed libllhttp-dev || [[ -d build/llhttp ]]; then
        return
    fi
    step "Fetching llhttp"
    refresh_package_lists
    if [[ $(apt-cache search --names-only '^libllhttp-dev$') ]]; then
        install_packages llhttp
        return
    fi
    unpack_packages build/llhttp node-llhttp
}

# The console's terminal. Only its files are wanted, and not the packages that it depends on.
provide_xterm() {
    [[ ! -d build/xterm ]] || return 0
    step "Fetching xterm.js"
    unpack_packages build/xterm node-xterm
}

# configure FOLDER [CMAKE OPTION...]
configure() {
    install_packages build
    provide_llhttp
    provide_xterm
    quietly cmake -S . -B "$1" -G Ninja -DLLHTTP_ROOT="$PWD/build/llhttp" "${@:2}"
}

# compile FOLDER [TARGET...]; with progress on a terminal, and silent in a log.
compile() {
    if [[ -t 2 ]]; then
        ninja -C "$@" >&2
    else
        quietly ninja -C "$@"
    fi
}

build_release() {
    configure build
    step "Building build/airlock"
    compile build airlock
}

# prepare_guest AIRLOCK; makes the guest kernel and the stock template, unless the host has them.
prepare_guest() {
    install_packages run
    step "Preparing the guest kernel and the stock template"
    as_root "$1" setup
}

# suggest_firecracker AIRLOCK; on a host with KVM and no Firecracker, says how to get it.
suggest_firecracker() {
    as_root "$1" doctor | grep --after-context 1 '^warning  *vmm ' >&2 || true
}

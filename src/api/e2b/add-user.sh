#!/bin/sh
# Gives an image the user that E2B's clients count on. It runs as root, and needs no program but the
# shell, mkdir, chown and chmod.
set -eu
umask 022

# Whether an entry of the file has this name or this id.
has() {
    [ -f "$1" ] || return 1
    while IFS=: read -r name _ number _ || [ -n "$name" ]; do
        if [ "$name" = "$2" ] || [ "$number" = "$2" ]; then return 0; fi
    done <"$1"
    return 1
}

append() {
    unended=
    if [ -f "$1" ]; then while read -r unended; do :; done <"$1"; fi
    if [ -n "$unended" ]; then echo >>"$1"; fi
    echo "$2" >>"$1"
}

shell=$(command -v bash) || shell=/bin/sh
mkdir -p /etc/sudoers.d /home
has /etc/group 0 || append /etc/group root:x:0:
if ! has /etc/passwd root; then
    append /etc/passwd "root:x:0:0:root:/root:$shell"
    [ -d /root ] || mkdir -m 700 /root
fi

if ! has /etc/passwd user; then
    id=1000
    while has /etc/passwd $id || has /etc/group $id; do id=$((id + 1)); done
    if ! has /etc/group user; then
        append /etc/group "user:x:$id:"
        if [ -f /etc/gshadow ]; then append /etc/gshadow 'user:*::'; fi
    fi
    append /etc/passwd "user:x:$id:$id::/home/user:$shell"
    if [ -f /etc/shadow ]; then append /etc/shadow 'user:*:::::::'; fi
    mkdir -p /home/user
    chown "$id:$id" /home/user
fi

# Also where sudo is absent, since a later step may install it.
printf '%s\n' 'Defaults !fqdn' 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user

#!/usr/bin/env bash
# Runs a command as root in an emulated machine that has a working /dev/kvm and cgroup v2, and exits
# with its status. The machine sees this checkout, /usr, /etc and $AIRLOCK_FIRECRACKER, can change
# none of them, and has no network device.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
source scripts/common.sh

(($#)) || die "usage: tests/rig/run.sh COMMAND [ARGUMENT...]"
((EUID == 0)) || die "this needs root"
readonly LIMIT_SECONDS=${AIRLOCK_RIG_SECONDS:-1200}
readonly TIMED_OUT=124
[[ $LIMIT_SECONDS =~ ^[1-9][0-9]*$ ]] || die "AIRLOCK_RIG_SECONDS must be a number above 0"

# shellcheck disable=SC2317,SC2329 # the trap calls it
clean_up() {
    local machine
    for machine in $(jobs -pr); do
        kill -KILL "$machine"
        wait "$machine" 2>/dev/null || true
    done
    rm -rf --one-file-system "$folder"
}

write_job() {
    local name
    printf 'cd %q\n' "$PWD"
    for name in "${!AIRLOCK_@}"; do
        [[ $name == AIRLOCK_CACHE ]] || printf 'export %s=%q\n' "$name" "${!name}"
    done
    printf '%q ' exec "$@"
}

folder=$(mktemp --directory /var/tmp/airlock-rig-XXXXXX)
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM
write_job "$@" >"$folder/job"

# In namespaces of its own, no mount or process of the machine can outlive this script.
status=0
setpriv --pdeathsig KILL unshare --mount --net --pid --mount-proc --kill-child \
    tests/rig/machine.sh "$folder" "$LIMIT_SECONDS" </dev/null &
wait $! || status=$?

if [[ ! -s $folder/status ]]; then
    find "$folder" -maxdepth 1 -name '*.log' -exec tail --lines 40 {} + >&2
    ((status != TIMED_OUT)) || die "stopped after $LIMIT_SECONDS s; AIRLOCK_RIG_SECONDS allows more"
    die "the emulated machine ended before the command did"
fi
exit "$(tr -dc 0-9 <"$folder/status")"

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
readonly TIMED_OUT=124 FROZEN_SECONDS=120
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

is_frozen() {
    [[ -e $folder/pulse ]] && (($(date +%s) - $(stat --format %Y "$folder/pulse") > FROZEN_SECONDS))
}

# Fails only if the emulator freezes the whole machine, which says nothing about the command.
run_machine() {
    find "$folder" -mindepth 1 -maxdepth 1 ! -name job -exec rm -rf --one-file-system {} +
    # In namespaces of its own, no mount or process of the machine can outlive this script.
    setpriv --pdeathsig KILL unshare --mount --net --pid --mount-proc --kill-child \
        tests/rig/machine.sh "$folder" "$LIMIT_SECONDS" </dev/null &
    local machine=$!
    while [[ $(jobs -pr) ]]; do
        if is_frozen; then
            kill -KILL "$machine"
            wait "$machine" 2>/dev/null
            return 1
        fi
        sleep 1
    done
    wait "$machine" || status=$?
}

status=0
if ! run_machine; then
    printf '\n!!! The emulated machine froze. Running the command once more.\n\n' >&2
    run_machine || die "the emulated machine froze again"
fi

if [[ ! -s $folder/status ]]; then
    find "$folder" -maxdepth 1 -name '*.log' -exec tail --lines 40 {} + >&2
    ((status != TIMED_OUT)) || die "stopped after $LIMIT_SECONDS s; AIRLOCK_RIG_SECONDS allows more"
    die "the emulated machine ended before the command did"
fi
exit "$(tr -dc 0-9 <"$folder/status")"

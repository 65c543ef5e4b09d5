/* The virtual machine as both sides know it. Every guest is alike, so snapshots need no edits. */
#pragma once

/* The agent's link. In the guest it sits in a network namespace that only the agent is in. */
#define AGENT_HOST_ADDRESS "10.12.0.1"
#define AGENT_GUEST_ADDRESS "10.12.0.2"
#define AGENT_HOST_MAC "06:00:0a:0c:00:01"
#define AGENT_GUEST_MAC "06:00:0a:0c:00:02"

/* The workload's link. */
#define EGRESS_HOST_ADDRESS "10.11.0.1"
#define EGRESS_GUEST_ADDRESS "10.11.0.2"
#define EGRESS_HOST_MAC "06:00:0a:0b:00:01"
#define EGRESS_GUEST_MAC "06:00:0a:0b:00:02"

#define LINK_NETMASK "255.255.255.252"

#define GUEST_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Where a guest has the installation's root certificate, by itself. */
#define GUEST_ROOT_CERTIFICATE "/etc/airlock/root.crt"
/* If a guest has this script, it sets a login shell's PATH from this variable, and unsets that. */
#define LOGIN_PATH_SCRIPT "/etc/profile.d/00-airlock-path.sh"
#define LOGIN_PATH_VARIABLE "AIRLOCK_LOGIN_PATH"

/* The ext4 label of a third, read-only disk: the stock kernel's /lib/modules/RELEASE. */
#define MODULES_DISK_LABEL "airlock-modules"

enum {
    AGENT_PORT = 1024
};

/*
 * Every guest has two disks: the template (read-only ext4) and its own (writable ext4). The second
 * always has this virtual size; the filesystem on it is as large as the sandbox's disk_mib plus
 * room for its journal and tables.
 */
enum {
    DISK_MIN_MIB = 1,
    DISK_DEFAULT_MIB = 10240,
    DISK_MAX_MIB = 131072,
    DISK_OVERHEAD_MIB = 8,
    DISK_VIRTUAL_MIB = DISK_MAX_MIB + DISK_OVERHEAD_MIB,
};

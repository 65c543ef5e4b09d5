/*
 * The agent protocol's numbers and limits, for both sides. Only append: old agents live on in
 * snapshots.
 *
 * A connection carries one request. Its answer ends with WIRE_OK or WIRE_ERROR, both of which carry
 * TAG_VERSION. After AGENT_ATTACH's WIRE_OK, events flow to the host and controls to the agent,
 * until AGENT_EXITED. With JOIN, that request names a running process by PID or LABEL, and its
 * answer adds TERMINAL and SEQ, the last chunk so far.
 */
#pragma once

#include "wire/agent.h"

enum {
    AGENT_VERSION = 2,
    AGENT_VERSION_WITH_JOIN = 2,
};

enum agent_message {
    /* Requests. */
    AGENT_ACTIVATE = 16, /* ENTROPY, CLOCK_NS, HOSTNAME?, DISK_MIB, RESTORED, NEW_GATEWAY */
    AGENT_FREEZE = 17,
    AGENT_ATTACH = 18, /* PROCESS_ID or THROWAWAY, SEQ, and to start one: ARGV to ROWS; gives PID */
    AGENT_LIST = 19,   /* PROCESS_ID (to start after), LIMIT; gives AGENT_PROCESS for each */
    AGENT_GET = 20,    /* PROCESS_ID; gives one AGENT_PROCESS */
    AGENT_SIGNAL = 21, /* PROCESS_ID, SIGNAL */
    AGENT_MEASURE = 22,  /* gives MEMORY_MAX to DISK_USED_BYTES */
    AGENT_OUTPUT = 40,   /* PROCESS_ID, SEQ; gives AGENT_PROCESS, output events, and the last SEQ */
    AGENT_LIST_ALL = 41, /* as AGENT_LIST, with those that have ended */
    AGENT_TRUST = 48,    /* ROOT_CERTIFICATE, SUBJECT_HASH, PUBLIC_ROOTS */
    AGENT_FILES = 256,   /* these four are in files_messages.h, */
    AGENT_WATCHES = 512, /* watches_messages.h, */
    AGENT_TUNNELS = 768, /* tunnel.h */
    AGENT_BUILDS = 1024, /* and build_messages.h: each has 256 types, and the same 256 tags */

    /* Controls, each with SEQ. */
    AGENT_CONTROL_INPUT = 64, /* DATA */
    AGENT_CONTROL_CLOSE_STDIN = 65,
    AGENT_CONTROL_SIGNAL = 66, /* SIGNAL */
    AGENT_CONTROL_RESIZE = 67, /* COLS, ROWS */

    /* From the agent. */
    AGENT_STDOUT = 96,   /* SEQ, DATA */
    AGENT_STDERR = 97,   /* SEQ, DATA */
    AGENT_GAP = 98,      /* SEQ */
    AGENT_ACCEPTED = 99, /* SEQ */
    AGENT_REFUSED = 100, /* SEQ, DATA */
    AGENT_EXITED = 101,  /* END to ENDED_AT_MS */
    AGENT_PROCESS = 102, /* PROCESS_ID, PID, ARGV, CWD?, USER?, LABEL?, ENV?, END and on */
};

enum agent_tag {
    AGENT_TAG_ENTROPY = 16,
    AGENT_TAG_CLOCK_NS = 17,
    AGENT_TAG_HOSTNAME = 18,
    AGENT_TAG_DISK_MIB = 19,
    AGENT_TAG_RESTORED = 20,
    AGENT_TAG_PROCESS_ID = 21,
    AGENT_TAG_THROWAWAY = 22, /* the process has no id and leaves no record */
    AGENT_TAG_ARGV = 23,      /* strings, each followed by a NUL */
    AGENT_TAG_ENV = 24,       /* likewise */
    AGENT_TAG_CWD = 25,
    AGENT_TAG_USER = 26,
    AGENT_TAG_LABEL = 27, /* the process's tag */
    AGENT_TAG_TIMEOUT_MS = 28,
    AGENT_TAG_OPEN_STDIN = 29,
    AGENT_TAG_COLS = 30,
    AGENT_TAG_ROWS = 31,
    AGENT_TAG_PID = 32,
    AGENT_TAG_SEQ = 33,
    AGENT_TAG_DATA = 34,
    AGENT_TAG_LIMIT = 35,
    AGENT_TAG_END = 36, /* enum process_end */
    AGENT_TAG_CODE = 37,
    AGENT_TAG_SIGNAL = 38,
    AGENT_TAG_OUT_OF_MEMORY = 39,
    AGENT_TAG_ENDED_AT_MS = 40,
    AGENT_TAG_MEMORY_MAX = 41,
    AGENT_TAG_MEMORY_CURRENT = 42,
    AGENT_TAG_PIDS_MAX = 43,
    AGENT_TAG_PIDS_CURRENT = 44,
    AGENT_TAG_CPU_USAGE_USEC = 45,
    AGENT_TAG_NETWORK_TX_BYTES = 46,
    AGENT_TAG_NETWORK_RX_BYTES = 47,
    AGENT_TAG_DISK_TOTAL_BYTES = 48,
    AGENT_TAG_DISK_USED_BYTES = 49,
    AGENT_TAG_JOIN = 50, /* enum process_role */
    AGENT_TAG_TERMINAL = 51,
    AGENT_TAG_UNLISTED_ENV_COUNT = 52, /* the variables after these are part of its description */
    AGENT_TAG_UNKNOWN_USER = 53,       /* in the WIRE_ERROR of a start */
    AGENT_TAG_MEMORY_CACHE = 60,
    AGENT_TAG_MAKE_CWD = 61,

    /* The network's. */
    AGENT_TAG_NEW_GATEWAY = 128,
    AGENT_TAG_ROOT_CERTIFICATE = 129,
    AGENT_TAG_SUBJECT_HASH = 130,
    AGENT_TAG_PUBLIC_ROOTS = 131,
};

enum {
    PROCESS_ARGV_MAX_SIZE = 320 * KIB,
    PROCESS_ENV_MAX_SIZE = 512 * KIB,
    PROCESS_TEXT_MAX_SIZE = 4 * KIB, /* each of cwd, user and tag */
    PROCESS_CHUNK_MAX_SIZE = 64 * KIB,
    PROCESS_BATCH_SIZE = 256 * KIB, /* AGENT_OUTPUT adds no chunk once its frames have this size */
    PROCESS_PID_MAX = 1 << 22,
    PROCESS_SIGNAL_MAX = 64,
};

#define PROCESS_SEQ_LIMIT (UINT64_C(1) << 50)

/* The form of ARGV and ENV. */
static inline bool are_packed_strings(struct slice strings, size_t max_size)
{
    return strings.size <= max_size && (!strings.size || !strings.data[strings.size - 1]);
}

/* The form of CWD, USER and LABEL. */
static inline bool is_process_text(struct slice text)
{
    return !text.size || (text.size <= PROCESS_TEXT_MAX_SIZE && !memchr(text.data, 0, text.size));
}

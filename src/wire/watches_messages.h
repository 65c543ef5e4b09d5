/* The numbers of watches.h and changes.h, for both sides. Only append. */
#pragma once

#include "wire/changes.h"
#include "wire/files_messages.h"
#include "wire/watches.h"

/* A place is as in files_messages.h. */
enum watch_message {
    AGENT_WATCH = AGENT_WATCHES, /* a place, RECURSIVE, WITH_INFO; events follow its WIRE_OK */
    AGENT_WATCHER_CREATE = 513,  /* the same, and WATCHER_ID */
    AGENT_WATCHER_DRAIN = 514,   /* WATCHER_ID; gives events */
    AGENT_WATCHER_REMOVE = 515,  /* WATCHER_ID */
    AGENT_CHANGES_ENABLE = 516,  /* a place, and lists of ROOT, INCLUDE, EXCLUDE; gives a status */
    AGENT_CHANGES_DISABLE = 517,
    AGENT_CHANGES_LIST = 518, /* AFTER_NS or WINDOW_NS; gives AGENT_CHANGE for each, and a status */

    /* From the agent. */
    AGENT_FILE_EVENT = 640, /* TYPE, NAME, PATH, and with WITH_INFO a file's info */
    AGENT_CHANGE = 641,     /* ROOT, NAME, TYPES, AT_NS */
};

enum watch_tag {
    WATCH_TAG_RECURSIVE = AGENT_WATCHES,
    WATCH_TAG_WITH_INFO = 513,
    WATCH_TAG_WATCHER_ID = 514,
    WATCH_TAG_TYPE = 515, /* enum file_event_type */
    WATCH_TAG_NAME = 516,
    WATCH_TAG_PATH = 517,
    WATCH_TAG_ROOT = 518,
    WATCH_TAG_INCLUDE = 519,
    WATCH_TAG_EXCLUDE = 520,
    WATCH_TAG_AFTER_NS = 521,
    WATCH_TAG_WINDOW_NS = 522,
    WATCH_TAG_TYPES = 523,
    WATCH_TAG_AT_NS = 524,

    /* A status. None of them is there while changes are not tracked. */
    WATCH_TAG_OBSERVED_SINCE_NS = 525,
    WATCH_TAG_RETAINED_SINCE_NS = 526,
    WATCH_TAG_CURSOR_NS = 527,
    WATCH_TAG_OVERFLOWED = 528,
};

/* The most that one answer holds. Sizes count whole frames. */
enum {
    WATCHER_EVENTS_MAX = 10000,
    WATCHER_EVENTS_MAX_SIZE = 2 * MIB,
    CHANGES_MAX = 10000,
    CHANGES_MAX_SIZE = 4 * MIB,
};

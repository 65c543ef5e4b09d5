/*
 * The numbers of the agent's requests for a build. Only append. Contents, FILE_BUSY and the end of
 * an answer are as in files_messages.h.
 */
#pragma once

#include "wire/files_messages.h"

enum build_message {
    BUILD_TAKE_LAYER = AGENT_BUILDS, /* NOTE_ONLY; gives chunks, and FILE_BUSY between them */
    /*
     * FILE_TAG_PATH, SOURCE for each or NAME, OWNER?, KEEP_OWNERS, TOUCH?, FILE_TAG_MODE?; gives
     * FILE_OPENED, and takes chunks and FILE_END. One more FILE_OPENED asks for it all again.
     */
    BUILD_COPY = 1025,
    BUILD_MAKE_WORKDIR = 1026, /* FILE_TAG_PATH, OWNER? */
    BUILD_END_WORKLOAD = 1027,
};

enum build_tag {
    BUILD_TAG_NOTE_ONLY = AGENT_BUILDS,
    BUILD_TAG_SOURCE = 1025,
    BUILD_TAG_NAME = 1026,
    BUILD_TAG_OWNER = 1027,
    BUILD_TAG_KEEP_OWNERS = 1028,
    BUILD_TAG_TOUCH = 1029,
};

enum {
    COPY_SOURCES_MAX = 256,
    COPY_ROUNDS_MAX = 2,
};

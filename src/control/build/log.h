/* Writing a build's log. A failure to do so costs the lines, and not the build. */
#pragma once

#include "control/build/lines.h"

enum {
    /* Past either, only the last lines of a step's output are added. */
    STEP_OUTPUT_MAX_LINES = 5000,
    BUILD_OUTPUT_MAX_LINES = 20000,
    OUTPUT_TAIL_LINES = 40,
    LOG_BATCH_LINES = 64,
};

struct control;

struct build_log {
    struct control *control;
    const char *build_id;
    int64_t seq;  /* of the last line that is stored */
    int64_t step; /* that lines belong to */

    /* Its own. */
    struct line_splitter streams[2];
    size_t step_lines, left_out;
    char tail[OUTPUT_TAIL_LINES][BUILD_LINE_SIZE];
    struct build_line batch[LOG_BATCH_LINES];
    size_t batch_count;
};

PRINTF_LIKE(3)
void build_log_say(struct build_log *log, enum build_line_kind kind, const char *format, ...);
void build_log_output(struct build_log *log, bool is_stderr, struct slice bytes);
/* Once a step's programs have printed all that they will. */
void build_log_end_output(struct build_log *log);

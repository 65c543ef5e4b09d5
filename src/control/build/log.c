#include "control/build/log.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/internal.h"

#include <stdarg.h>
#include <stdio.h>

/* Only this worker writes them, so the organisation need not wait. An outage may lose a batch. */
static bool store_batch(struct build_log *log, struct error *err)
{
    autorollback struct transaction tx = {0};
    if (!store_begin_for(log->control->store, ACCESS_NOTE, "", &tx, err) ||
        !store_count_build_lines(&tx, log->build_id, &log->seq, err))
        return false;
    for (size_t i = 0; i < log->batch_count; i++) {
        log->batch[i].seq = log->seq + 1 + (int64_t)i;
        if (!store_add_build_line(&tx, log->build_id, &log->batch[i], err))
            return false;
    }
    return store_commit(&tx, err);
}

static void flush(struct build_log *log)
{
    struct error err;
    if (!log->batch_count)
        return;
    if (store_batch(log, &err))
        log->seq += (int64_t)log->batch_count;
    else
        log_warning("write the log of build %s: %s", log->build_id, err.text);
    log->batch_count = 0;
    watches_notify(&log->control->watches, log->build_id);
}

static void add(struct build_log *log, enum build_line_kind kind, const char *text)
{
    struct build_line *line = &log->batch[log->batch_count++];
    line->at = clock_wall_ms();
    line->step = log->step;
    line->kind = kind;
    text_printable(line->text, sizeof(line->text), text, strlen(text));
    if (log->batch_count == LOG_BATCH_LINES)
        flush(log);
}

void build_log_say(struct build_log *log, enum build_line_kind kind, const char *format, ...)
{
    char text[BUILD_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    add(log, kind, text);
    flush(log);
}

static void take_line(void *context, const char *line)
{
    struct build_log *log = context;
    if (++log->step_lines <= STEP_OUTPUT_MAX_LINES && log->seq < BUILD_OUTPUT_MAX_LINES &&
        !log->left_out)
        add(log, LINE_OUTPUT, line);
    else
        text_copy(log->tail[log->left_out++ % OUTPUT_TAIL_LINES], BUILD_LINE_SIZE, line);
}

void build_log_output(struct build_log *log, bool is_stderr, struct slice bytes)
{
    lines_feed(&log->streams[is_stderr], bytes, take_line, log);
    flush(log);
}

void build_log_end_output(struct build_log *log)
{
    for (size_t i = 0; i < COUNT_OF(log->streams); i++)
        lines_flush(&log->streams[i], take_line, log);
    size_t lost = log->left_out - MIN_OF(log->left_out, (size_t)OUTPUT_TAIL_LINES);
    if (lost)
        build_log_say(log, LINE_WARNING, "%zu lines of output are left out here", lost);
    for (size_t i = lost; i < log->left_out; i++)
        add(log, LINE_OUTPUT, log->tail[i % OUTPUT_TAIL_LINES]);
    log->step_lines = log->left_out = 0;
    flush(log);
}

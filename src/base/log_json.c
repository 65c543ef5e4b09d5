#include "base/log_json.h"

#include "base/clock.h"
#include "base/log_writer.h"
#include "base/trace.h"

#include <stdio.h>

static bool in_use;

static void write_record(const char *level, const char *message, json_t *fields)
{
    const struct trace_context *context = trace_current();
    char now[TIMESTAMP_SIZE];
    clock_format(now, clock_wall_ms());
    json_auto_t *record =
        json_pack("{ss ss ss ss* ss*}", "time", now, "level", level, "message", message,
                  "request_id", context->request_id[0] ? context->request_id : NULL, "trace_id",
                  context->trace_id[0] ? context->trace_id : NULL);
    json_object_update_missing(record, fields);
    autobuf struct buf line = {0};
    json_append(&line, record);
    buf_append_text(&line, "\n");
    fputs(buf_text(&line), stderr);
}

static void write_line(const char *level, const char *message)
{
    write_record(level, message, NULL);
}

void log_use_json(void)
{
    in_use = true;
    log_set_writer(write_line);
}

bool log_uses_json(void)
{
    return in_use;
}

void log_event(const char *message, json_t *fields)
{
    if (in_use)
        write_record("info", message, fields);
    json_decref(fields);
}

#include "store/notices.h"

#include "base/text.h"

#define LINE_OF_ANY "0 "

enum {
    LINE_SIZE = sizeof("99 ") + NOTICE_SUBJECT_MAX
};

void notices_free(struct notices *notices)
{
    json_decref(notices->lines);
    notices->lines = NULL;
}

static void add_line(struct notices *notices, const char *line)
{
    if (!notices->lines)
        notices->lines = json_object();
    if (json_object_get(notices->lines, line))
        return;
    bool full = json_object_size(notices->lines) >= NOTICES_MAX;
    json_object_set_new(notices->lines, full ? LINE_OF_ANY : line, json_null());
}

void notices_add(struct notices *notices, enum topic topic, const char *subject)
{
    char line[LINE_SIZE] = LINE_OF_ANY;
    if (strlen(subject) <= NOTICE_SUBJECT_MAX && !strchr(subject, '\n') &&
        utf8_valid(text_slice(subject)))
        text_format(line, sizeof(line), "%d %s", (int)topic, subject);
    add_line(notices, line);
}

void notices_merge(struct notices *notices, const struct notices *later)
{
    const char *line = NULL;
    json_t *unused = NULL;
    json_object_foreach (later->lines, line, unused)
        add_line(notices, line);
}

void notices_write(const struct notices *notices, struct names *payloads)
{
    autobuf struct buf payload = {0};
    const char *line = NULL;
    json_t *unused = NULL;
    json_object_foreach (notices->lines, line, unused) {
        if (payload.size + strlen(line) + 1 > NOTICE_PAYLOAD_MAX) {
            names_add(payloads, buf_text(&payload));
            buf_clear(&payload);
        }
        buf_printf(&payload, "%s\n", line);
    }
    if (payload.size)
        names_add(payloads, buf_text(&payload));
}

void notices_read(const char *payload, notice_handler *hear, void *context)
{
    autofree char *copy = must_strdup(payload);
    char *rest = NULL;
    for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *number = strsep(&line, " ");
        uint64_t topic = 0;
        if (line && strlen(line) <= NOTICE_SUBJECT_MAX &&
            text_to_number(number, TOPIC_COUNT - 1, &topic))
            hear(context, (enum topic)topic, line);
        else
            hear(context, TOPIC_ANY, "");
    }
}

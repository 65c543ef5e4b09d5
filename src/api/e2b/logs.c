/* A sandbox's log: how its operations ended, and what its network policy refused. */
#include "api/e2b/requests.h"
#include "api/render.h"
#include "base/clock.h"
#include "base/text.h"
#include "control/history.h"

#include <strings.h>

enum {
    LINES_DEFAULT = 1000,
    DECISIONS_READ_MAX = 4096, /* more than a sandbox keeps */
};

enum level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR,
    LEVEL_COUNT
};

static const char *const level_names[LEVEL_COUNT] = {"debug", "info", "warn", "error"};

struct line {
    int64_t time;
    size_t number; /* orders those of one millisecond */
    enum level level;
    const char *logger;
    char *message;
};

struct journal {
    int64_t from, to, limit;
    bool backward;
    enum level least;
    const char *search;
    struct line *line;
    size_t count;
};

#define autojournal __attribute__((cleanup(journal_free)))

static void journal_free(struct journal *journal)
{
    for (size_t i = 0; i < journal->count; i++)
        free(journal->line[i].message);
    free(journal->line);
}

/* Takes over the message. */
static void journal_add(struct journal *journal, struct line line)
{
    if (line.time < journal->from || line.time > journal->to || line.level < journal->least ||
        (journal->search && !strstr(line.message, journal->search))) {
        free(line.message);
        return;
    }
    line.number = journal->count;
    journal->line = must_realloc(journal->line, (journal->count + 1) * sizeof(line));
    journal->line[journal->count++] = line;
}

static void add_operation(void *journal, const struct operation *operation)
{
    static const char *const deeds[VERB_COUNT] = {
        [VERB_SUSPEND] = "pause",       [VERB_STOP] = "pause without memory",
        [VERB_KILL] = "power-off",      [VERB_WAKE] = "resume",
        [VERB_RESTORE] = "resume",      [VERB_START] = "resume",
        [VERB_CHECKPOINT] = "snapshot", [VERB_DELETE] = "kill",
    };
    static const char *const causes[TRIGGER_COUNT] = {
        [TRIGGER_IDLE] = " by idle policy", [TRIGGER_LIFETIME] = " at the end of its lifetime",
        [TRIGGER_ACCESS] = " on traffic",   [TRIGGER_SCHEDULE] = " on schedule",
        [TRIGGER_FORK] = " for a fork",     [TRIGGER_DEADLINE] = " on timeout",
    };
    if (operation->already_done)
        return;
    bool failed = operation->state == OPERATION_FAILED;
    const char *deed = deeds[operation->verb], *cause = causes[operation->trigger];
    char *message = must_format("%s%s %s%s%s", deed ? deed : verb_names[operation->verb],
                                cause ? cause : "", operation_state_names[operation->state],
                                failed ? ": " : "", failed ? operation->refusal.error.text : "");
    journal_add(journal, (struct line){operation->completed_at, 0,
                                       failed ? LEVEL_ERROR : LEVEL_INFO, "lifecycle", message});
}

static const char *text_at(const json_t *entry, const char *key, const char *fallback)
{
    const char *text = json_text_at(entry, key);
    return text ? text : fallback;
}

static void add_refusal(struct journal *journal, const json_t *entry)
{
    struct line line = {.level = LEVEL_WARN, .logger = "network"};
    if (!text_equal(text_at(entry, "verdict", ""), "deny") ||
        !clock_parse(text_at(entry, "time", ""), &line.time))
        return;
    line.message = must_format("refused %s for %s (%s)", text_at(entry, "protocol", "traffic"),
                               text_at(entry, "host", text_at(entry, "address", "an unknown host")),
                               text_at(entry, "reason", "no reason given"));
    journal_add(journal, line);
}

static bool add_refusals(struct e2b_call *call, struct journal *journal)
{
    struct refusal *why = &call->problem.why;
    autodecisions struct decision_reader reader = {0};
    json_auto_t *entries = NULL;
    if (!control_open_decisions(call->control, &call->caller, call->sandbox_id, false, &reader,
                                why) ||
        !decision_reader_next(&reader, DECISIONS_READ_MAX, &entries, wait_for(0), &why->error))
        return why->error.kind == ERR_NOT_FOUND;
    for (size_t i = 0; i < json_array_size(entries); i++)
        add_refusal(journal, json_array_get(entries, i));
    return true;
}

static int compare_lines(const void *first, const void *second)
{
    const struct line *a = first, *b = second;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

/* The entries of a killed sandbox's operations stay, so that a follower sees its end. */
static bool gather(struct e2b_call *call, struct journal *journal, json_t *entries)
{
    journal->limit = LINES_DEFAULT;
    if (!e2b_query_number(call, "limit", INT32_MAX, &journal->limit) ||
        !control_list_ended(call->control, &call->caller, call->sandbox_id, journal->from,
                            add_operation, journal, &call->problem.why.error) ||
        !add_refusals(call, journal))
        return false;
    if (journal->count)
        qsort(journal->line, journal->count, sizeof(*journal->line), compare_lines);
    for (size_t i = 0; i < MIN_OF(journal->count, (size_t)journal->limit); i++) {
        const struct line *line = &journal->line[journal->backward ? journal->count - 1 - i : i];
        json_array_append_new(entries,
                              json_pack("{so ss so s{ss}}", "timestamp", render_time(line->time),
                                        "level", level_names[line->level], "message",
                                        json_repaired_string(text_slice(line->message)), "fields",
                                        "logger", line->logger));
    }
    return true;
}

static json_t *render_as_text(json_t *entry)
{
    json_auto_t *line = json_pack("{sO sO}", "level", json_object_get(entry, "level"), "message",
                                  json_object_get(entry, "message"));
    autobuf struct buf text = {0};
    json_object_update(line, json_object_get(entry, "fields"));
    json_append(&text, line);
    return json_pack("{sO ss}", "timestamp", json_object_get(entry, "timestamp"), "line",
                     buf_text(&text));
}

static bool get_logs_v1(struct e2b_call *call)
{
    autojournal struct journal journal = {.to = INT64_MAX};
    json_auto_t *entries = json_array();
    if (!e2b_query_number(call, "start", INT64_MAX, &journal.from) ||
        !gather(call, &journal, entries))
        return false;
    json_t *lines = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++)
        json_array_append_new(lines, render_as_text(json_array_get(entries, i)));
    return e2b_respond(call, STATUS_OK, json_pack("{so sO}", "logs", lines, "logEntries", entries));
}

static bool get_logs_v2(struct e2b_call *call)
{
    const char *direction = e2b_query(call, "direction"), *level = e2b_query(call, "level");
    autojournal struct journal journal = {.to = INT64_MAX,
                                          .backward =
                                              direction && strcasecmp(direction, "backward") == 0,
                                          .search = e2b_query(call, "search")};
    json_auto_t *entries = json_array();
    if (direction && !journal.backward && strcasecmp(direction, "forward") != 0)
        return reject(&call->problem, STATUS_BAD_REQUEST, "direction must be forward or backward");
    while (level && strcasecmp(level, level_names[journal.least]) != 0)
        if (++journal.least == LEVEL_COUNT)
            return reject(&call->problem, STATUS_BAD_REQUEST,
                          "level must be debug, info, warn or error");
    return e2b_query_number(call, "cursor", INT64_MAX,
                            journal.backward ? &journal.to : &journal.from) &&
           gather(call, &journal, entries) &&
           e2b_respond(call, STATUS_OK, json_pack("{sO}", "logs", entries));
}

const struct e2b_route e2b_log_routes[] = {
    {"GET", "/sandboxes/{sandbox}/logs", get_logs_v1},
    {"GET", "/v2/sandboxes/{sandbox}/logs", get_logs_v2},
    {0},
};

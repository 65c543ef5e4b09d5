#include "guest/process_table.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>

enum {
    RUNNING_MAX = 1024,
    RECORDS_MAX = 1024,
    RECORD_KEPT_MS = 15 * 60 * 1000,
    /* Of the command lines and other descriptions. */
    RUNNING_MAX_SIZE = 8 * MIB,
    RECORDS_MAX_SIZE = 2 * MIB,
};

/* In order of id. Throwaways count as running, but are not here. */
static struct process *table[RUNNING_MAX + RECORDS_MAX];
static size_t table_count;
static size_t running_count, running_size;

/* The ended ones among them: a ring, oldest first. */
static struct record {
    struct process *process;
    int64_t expires_ms;
} records[RECORDS_MAX];
static size_t first_record, record_count, records_size;

/* Where this id is, or would be. */
static size_t position_of(const char *id)
{
    size_t low = 0, high = table_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(table[middle]->id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(struct process *process)
{
    size_t at = position_of(process->id);
    for (size_t i = table_count++; i > at; i--)
        table[i] = table[i - 1];
    table[at] = process;
}

static void forget(struct process *process)
{
    if (process->id[0]) {
        for (size_t i = position_of(process->id) + 1; i < table_count; i++)
            table[i - 1] = table[i];
        table_count--;
    }
    process_release(process);
}

static void drop_oldest_record(void)
{
    struct process *process = records[first_record].process;
    first_record = (first_record + 1) % RECORDS_MAX;
    record_count--;
    records_size -= process->description.size;
    forget(process);
}

static void keep_record(struct process *process)
{
    size_t size = process->description.size;
    running_count--;
    running_size -= size;
    if (!process->id[0] || process->state == STATE_FAILED) {
        forget(process);
        return;
    }
    while (record_count == RECORDS_MAX || records_size + size > RECORDS_MAX_SIZE)
        drop_oldest_record();
    records[(first_record + record_count++) % RECORDS_MAX] =
        (struct record){process, clock_steady_ms() + RECORD_KEPT_MS};
    records_size += size;
}

static bool read_id(const struct wire_message *request, char id[PROCESS_ID_SIZE], struct error *err)
{
    return (wire_text(request, AGENT_TAG_PROCESS_ID, id, PROCESS_ID_SIZE) && id[0]) ||
           fail(err, ERR_INVALID, "a process id has 1 to %d bytes", PROCESS_ID_SIZE - 1);
}

static void drop_expired_records(void)
{
    while (record_count && records[first_record].expires_ms <= clock_steady_ms())
        drop_oldest_record();
}

static struct process *lookup(const char *id)
{
    drop_expired_records();
    size_t at = position_of(id);
    return at < table_count && text_equal(table[at]->id, id) ? table[at] : NULL;
}

static bool find(const struct wire_message *request, struct process **out, struct error *err)
{
    char id[PROCESS_ID_SIZE];
    if (!read_id(request, id, err))
        return false;
    *out = lookup(id);
    return *out || fail(err, ERR_NOT_FOUND, "there is no process %s", id);
}

static bool has_tag(const struct process *process, struct slice tag)
{
    const struct wire_message description = {.fields = buf_slice(&process->description)};
    struct slice own = wire_bytes(&description, AGENT_TAG_LABEL);
    return tag.size && own.size == tag.size && memcmp(own.data, tag.data, tag.size) == 0;
}

static bool find_running(const struct wire_message *request, struct process **out,
                         struct error *err)
{
    uint64_t pid = wire_number(request, AGENT_TAG_PID);
    struct slice tag = wire_bytes(request, AGENT_TAG_LABEL);
    for (size_t i = table_count; i > 0; i--) {
        *out = table[i - 1];
        if ((*out)->exit.how == PROCESS_RUNNING &&
            (pid ? (uint64_t)(*out)->child.pid == pid : has_tag(*out, tag)))
            return true;
    }
    return pid ? fail(err, ERR_NOT_FOUND, "no running command has the pid %" PRIu64, pid)
               : fail(err, ERR_NOT_FOUND, "no running command has that tag");
}

static bool start(const char *id, const struct wire_message *request, struct process **out,
                  struct error *err)
{
    struct command command;
    if (!command_parse(request, &command, err))
        return false;
    if (running_count == RUNNING_MAX)
        return fail(err, ERR_LIMIT, "the sandbox is running %d commands already", RUNNING_MAX);
    if (running_size + command.argv.size + command.listed_env.size > RUNNING_MAX_SIZE)
        return fail(err, ERR_LIMIT, "the sandbox's running commands exceed %d bytes in all",
                    RUNNING_MAX_SIZE);
    if (!process_start(id, &command, keep_record, out, err))
        return false;
    running_count++;
    running_size += (*out)->description.size;
    if (id[0])
        insert(*out);
    return true;
}

bool process_find_or_start(const struct wire_message *request, struct process **out,
                           struct error *err)
{
    if (wire_number(request, AGENT_TAG_THROWAWAY))
        return start("", request, out, err);
    if (wire_number(request, AGENT_TAG_JOIN))
        return find_running(request, out, err);
    if (!wire_has(request, AGENT_TAG_ARGV))
        return find(request, out, err);
    char id[PROCESS_ID_SIZE];
    if (!read_id(request, id, err))
        return false;
    *out = lookup(id);
    return *out || start(id, request, out, err);
}

static void put_process(struct buf *out, const struct process *process)
{
    size_t start = wire_begin(out, AGENT_PROCESS);
    buf_append(out, process->description.data, process->description.size);
    process_put_exit(process, out);
    wire_end(out, start);
}

void handle_list(struct connection *connection, const struct wire_message *request)
{
    char after_id[PROCESS_ID_SIZE];
    if (!wire_text(request, AGENT_TAG_PROCESS_ID, after_id, sizeof(after_id)))
        after_id[0] = 0;
    uint64_t wanted = wire_number(request, AGENT_TAG_LIMIT);
    drop_expired_records();
    for (size_t i = position_of(after_id); i < table_count && wanted; i++) {
        if ((request->type == AGENT_LIST_ALL || table[i]->exit.how == PROCESS_RUNNING) &&
            !text_equal(table[i]->id, after_id)) {
            put_process(&connection->outbox, table[i]);
            wanted--;
        }
    }
    connection_answer(connection, NULL);
}

void handle_get(struct connection *connection, const struct wire_message *request)
{
    struct process *process = NULL;
    struct error err;
    bool found = find(request, &process, &err);
    if (found)
        put_process(&connection->outbox, process);
    connection_answer(connection, found ? NULL : &err);
}

void handle_output(struct connection *connection, const struct wire_message *request)
{
    struct process *process = NULL;
    struct error err;
    if (!find(request, &process, &err)) {
        connection_answer(connection, &err);
        return;
    }
    struct buf *out = &connection->outbox;
    size_t start = wire_begin(out, AGENT_PROCESS);
    buf_append(out, process->description.data, process->description.size);
    /* Until then, its pipes may hold more. */
    if (process->state == STATE_DONE)
        process_put_exit(process, out);
    wire_end(out, start);
    uint64_t next_seq = MIN_OF(wire_number(request, AGENT_TAG_SEQ), PROCESS_SEQ_LIMIT) + 1;
    output_put(&process->output, &next_seq, out, out->size + PROCESS_BATCH_SIZE);
    start = connection_begin_ok(connection);
    wire_put_number(out, AGENT_TAG_SEQ, process->output.last_seq);
    wire_end(out, start);
    connection_finish(connection);
}

void handle_signal(struct connection *connection, const struct wire_message *request)
{
    struct process *process = NULL;
    struct error err;
    bool sent = find(request, &process, &err) &&
                process_kill(process, wire_number(request, AGENT_TAG_SIGNAL), &err);
    connection_answer(connection, sent ? NULL : &err);
}

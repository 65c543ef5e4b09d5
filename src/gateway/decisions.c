/*
 * The file is a row of slots, each a CRC-32 and then one frame of wire.h. The first slot holds the
 * format, the newest seq and the count of refusals, and is written after the entry that it counts.
 */
#include "gateway/decisions.h"

#include "base/clock.h"
#include "base/text.h"
#include "gateway/places.h"
#include "wire/wire.h"

#include <arpa/inet.h>
#include <zlib.h>

enum {
    FORMAT = 1,
    CHECKSUM_WIDTH = 4,
    SLOTS_PER_READ = 32,
};

#define MAX_SEQ ((uint64_t)1 << 53) /* what every reader of JSON can hold */

enum {
    SLOT_HEAD = 16,
    SLOT_ENTRY
};

enum {
    TAG_SEQ = 16,
    TAG_TIME,
    TAG_ALLOWED,
    TAG_PROTOCOL,
    TAG_PORT,
    TAG_HOST,
    TAG_ADDRESS,
    TAG_METHOD,
    TAG_PATH,
    TAG_PATH_CUT,
    TAG_REASON,
    TAG_CREDENTIAL_RULE,
    TAG_DENIALS,
};

/* With the numbers, and a path of at least 100 bytes, these fill a slot. */
enum {
    MAX_HOST = 253,
    MAX_ADDRESS = 45,
    MAX_METHOD = 32,
    MAX_REASON = 320,
    MAX_CREDENTIAL_RULE = 128,
    FIELD_OVERHEAD = 6,
};

struct decision_log {
    int fd;
    pthread_mutex_t lock;
    uint64_t last, denials;
    struct places *places; /* made at the first write */
    struct buf slot;
};

static uint32_t checksum(struct slice bytes)
{
    return bytes.size ? (uint32_t)crc32_z(0, bytes.data, bytes.size) : 0;
}

static bool open_slot(struct slice slot, uint16_t type, struct wire_message *out)
{
    struct reader reader = rd_start(slot);
    uint64_t expected = rd_be(&reader, CHECKSUM_WIDTH);
    struct error ignored;
    size_t used = 0;
    return !reader.bad &&
           wire_parse((struct slice){reader.at, reader.left}, out, &used, &ignored) && used &&
           out->type == type && checksum((struct slice){reader.at, used}) == expected;
}

/* Empties `slot`, but for the checksum's room, and begins a frame. */
static size_t begin_slot(struct buf *slot, uint16_t type)
{
    buf_clear(slot);
    buf_append_be(slot, 0, CHECKSUM_WIDTH);
    return wire_begin(slot, type);
}

static bool write_slot(int fd, size_t index, struct buf *slot)
{
    uint32_t sum =
        htonl(checksum((struct slice){slot->data + CHECKSUM_WIDTH, slot->size - CHECKSUM_WIDTH}));
    memcpy(slot->data, &sum, CHECKSUM_WIDTH);
    return pwrite(fd, slot->data, slot->size, (off_t)index * DECISION_SLOT_SIZE) ==
           (ssize_t)slot->size;
}

/* Both results are 0 if the head is missing, or is being written just now. */
static uint64_t read_head(int fd, uint16_t tag, uint64_t *format)
{
    uint8_t slot[DECISION_SLOT_SIZE];
    ssize_t size = pread(fd, slot, sizeof(slot), 0);
    struct wire_message head = {0};
    bool whole = size > 0 && open_slot((struct slice){slot, (size_t)size}, SLOT_HEAD, &head);
    *format = whole ? wire_number(&head, TAG_VERSION) : 0;
    return whole ? MIN_OF(wire_number(&head, tag), MAX_SEQ) : 0;
}

static uint64_t read_count(int fd, uint16_t tag)
{
    uint64_t format = 0;
    uint64_t count = read_head(fd, tag, &format);
    return format ? count : read_head(fd, tag, &format);
}

uint64_t decisions_last(int fd)
{
    return read_count(fd, TAG_SEQ);
}

uint64_t decisions_denials(int fd)
{
    return read_count(fd, TAG_DENIALS);
}

typedef void visit_fn(void *context, size_t index, const struct wire_message *entry);

static bool visit_entries(int fd, visit_fn *visit, void *context, struct error *err)
{
    autofree uint8_t *slots = must_alloc(SLOTS_PER_READ * DECISION_SLOT_SIZE);
    for (size_t first = 0; first < DECISIONS_MAX_ENTRIES; first += SLOTS_PER_READ) {
        ssize_t size = pread(fd, slots, SLOTS_PER_READ * DECISION_SLOT_SIZE,
                             (off_t)(1 + first) * DECISION_SLOT_SIZE);
        if (size <= 0)
            return !size || fail_errno(err, "read the decision log");
        struct reader reader = rd_start((struct slice){slots, (size_t)size});
        for (size_t index = first; reader.left; index++) {
            struct slice slot = rd_take(&reader, MIN_OF(reader.left, DECISION_SLOT_SIZE));
            struct wire_message entry;
            if (open_slot(slot, SLOT_ENTRY, &entry) &&
                wire_number(&entry, TAG_PROTOCOL) < PROTOCOL_COUNT)
                visit(context, index, &entry);
        }
    }
    return true;
}

/* A kind is one verdict and one protocol. A group is a share of the hosts. */
struct place {
    uint64_t seq; /* 0: free */
    size_t index, kind, group;
};

static struct place place_of(uint64_t seq, size_t index, bool allowed, uint64_t protocol,
                             struct slice host)
{
    return (struct place){seq, index, 2 * protocol + allowed,
                          checksum(host) % PLACES_GROUPS_PER_KIND};
}

static void occupy(struct decision_log *log, struct place place)
{
    places_occupy(log->places, place.index, place.kind, place.group);
    log->last = MAX_OF(log->last, place.seq);
}

static void recall_entry(void *context, size_t index, const struct wire_message *entry)
{
    struct place *stored = context;
    stored[index] = place_of(wire_number(entry, TAG_SEQ), index, wire_number(entry, TAG_ALLOWED),
                             wire_number(entry, TAG_PROTOCOL), wire_bytes(entry, TAG_HOST));
}

/* For any struct that begins with a seq. */
static int compare_seqs(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void recall(struct decision_log *log)
{
    log->places = must_alloc(sizeof(*log->places));
    log->last = decisions_last(log->fd);
    log->denials = decisions_denials(log->fd);
    autofree struct place *stored = must_alloc(DECISIONS_MAX_ENTRIES * sizeof(*stored));
    struct error ignored;
    IGNORE(visit_entries(log->fd, recall_entry, stored, &ignored));
    qsort(stored, DECISIONS_MAX_ENTRIES, sizeof(*stored), compare_seqs);
    for (size_t i = 0; i < DECISIONS_MAX_ENTRIES; i++)
        if (stored[i].seq && stored[i].seq < MAX_SEQ)
            occupy(log, stored[i]);
}

struct decision_log *decisions_open(int fd)
{
    struct decision_log *log = must_alloc(sizeof(*log));
    log->fd = fd;
    pthread_mutex_init(&log->lock, NULL);
    return log;
}

void decisions_close(struct decision_log *log)
{
    pthread_mutex_destroy(&log->lock);
    free(log->places);
    buf_free(&log->slot);
    free(log);
}

static struct slice at_most(const char *text, size_t max_size)
{
    return (struct slice){(const uint8_t *)text, text ? strnlen(text, max_size) : 0};
}

static void put_text(struct buf *out, uint16_t tag, const char *text, size_t max_size)
{
    if (text && *text)
        wire_put_bytes(out, tag, at_most(text, max_size));
}

static void put_entry(struct buf *out, uint64_t seq, const struct decision *decision)
{
    size_t start = begin_slot(out, SLOT_ENTRY);
    wire_put_number(out, TAG_SEQ, seq);
    wire_put_number(out, TAG_TIME, (uint64_t)clock_wall_ms());
    wire_put_number(out, TAG_ALLOWED, decision->allowed);
    wire_put_number(out, TAG_PROTOCOL, decision->protocol);
    wire_put_number(out, TAG_PORT, decision->port);
    put_text(out, TAG_HOST, decision->host, MAX_HOST);
    put_text(out, TAG_ADDRESS, decision->address, MAX_ADDRESS);
    put_text(out, TAG_METHOD, decision->method, MAX_METHOD);
    put_text(out, TAG_REASON, decision->reason, MAX_REASON);
    put_text(out, TAG_CREDENTIAL_RULE, decision->credential_rule, MAX_CREDENTIAL_RULE);
    size_t size = decision->path ? strcspn(decision->path, "?#") : 0;
    size_t room = DECISION_SLOT_SIZE - 2 * FIELD_OVERHEAD - out->size;
    if (size)
        put_text(out, TAG_PATH, decision->path, MIN_OF(size, room));
    if (size > room)
        wire_put_bytes(out, TAG_PATH_CUT, text_slice(""));
    wire_end(out, start);
}

void decisions_write(struct decision_log *log, const struct decision *decision)
{
    HOLD(&log->lock);
    if (!log->places)
        recall(log);
    log->denials += !decision->allowed;
    struct place place = place_of(log->last + 1, places_choose(log->places), decision->allowed,
                                  decision->protocol, at_most(decision->host, MAX_HOST));
    struct buf *slot = &log->slot;
    put_entry(slot, place.seq, decision);
    if (!write_slot(log->fd, 1 + place.index, slot))
        return;
    occupy(log, place);

    size_t start = begin_slot(slot, SLOT_HEAD);
    wire_put_number(slot, TAG_VERSION, FORMAT);
    wire_put_number(slot, TAG_SEQ, place.seq);
    wire_put_number(slot, TAG_DENIALS, log->denials);
    wire_end(slot, start);
    write_slot(log->fd, 0, slot);
}

static void set_text(json_t *object, const char *key, struct slice bytes)
{
    char text[DECISION_SLOT_SIZE];
    if (!bytes.size)
        return;
    text_printable(text, sizeof(text), bytes.data, bytes.size);
    json_object_set_new(object, key, json_string(text));
}

static json_t *render(const struct wire_message *entry)
{
    static const char *const protocols[PROTOCOL_COUNT] = {"dns", "tcp", "tls", "http", "https"};
    char time[TIMESTAMP_SIZE];
    clock_format(time, (int64_t)MIN_OF(wire_number(entry, TAG_TIME), MAX_SEQ));
    json_t *object =
        json_pack("{sI ss ss ss}", "seq", (json_int_t)wire_number(entry, TAG_SEQ), "time", time,
                  "verdict", wire_number(entry, TAG_ALLOWED) ? "allow" : "deny", "protocol",
                  protocols[wire_number(entry, TAG_PROTOCOL)]);
    set_text(object, "host", wire_bytes(entry, TAG_HOST));
    set_text(object, "address", wire_bytes(entry, TAG_ADDRESS));
    uint16_t port = (uint16_t)wire_number(entry, TAG_PORT);
    if (port)
        json_object_set_new(object, "port", json_integer(port));
    set_text(object, "method", wire_bytes(entry, TAG_METHOD));
    set_text(object, "path", wire_bytes(entry, TAG_PATH));
    if (wire_has(entry, TAG_PATH_CUT))
        json_object_set_new(object, "path_truncated", json_true());
    json_object_set_new(object, "reason", json_string(""));
    set_text(object, "reason", wire_bytes(entry, TAG_REASON));
    set_text(object, "credential_rule", wire_bytes(entry, TAG_CREDENTIAL_RULE));
    return object;
}

struct selection {
    uint64_t after, last;
    struct found {
        uint64_t seq;
        json_t *entry;
    } found[DECISIONS_MAX_ENTRIES];
    size_t count;
};

static void select_entry(void *context, size_t index, const struct wire_message *entry)
{
    (void)index;
    struct selection *selection = context;
    uint64_t seq = wire_number(entry, TAG_SEQ);
    if (seq > selection->after && seq <= selection->last)
        selection->found[selection->count++] = (struct found){seq, render(entry)};
}

bool decisions_read(int fd, uint64_t after, size_t limit, json_t **out, struct error *err)
{
    uint64_t format = 0;
    read_head(fd, TAG_SEQ, &format);
    if (format > FORMAT)
        return fail(err, ERR_PRECONDITION, "the decision log's format needs a newer Airlock");
    /* Later entries are left for the next call, as one before them might be missed in this. */
    autofree struct selection *selection = must_alloc(sizeof(*selection));
    selection->after = after;
    selection->last = decisions_last(fd);
    bool read = selection->last <= after || visit_entries(fd, select_entry, selection, err);

    struct found *found = selection->found;
    qsort(found, selection->count, sizeof(*found), compare_seqs);
    json_auto_t *entries = json_array();
    for (size_t i = 0; i < selection->count; i++) {
        if (json_array_size(entries) < limit && (!i || found[i].seq != found[i - 1].seq))
            json_array_append(entries, found[i].entry);
        json_decref(found[i].entry);
    }
    if (read)
        *out = json_incref(entries);
    return read;
}

#include "verify/recorder.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    RECORDER_MAX_SIZE = 64 * MIB
};

struct record {
    struct record *next;
    enum place place;
    struct buf bytes;
};

struct recorder {
    pthread_mutex_t mutex;
    struct record *records;
    size_t size;
    const char *spoiled;
    int changed;
};

bool recorder_open(struct recorder **out, struct error *err)
{
    int changed = -1;
    if (!event_open(&changed, err))
        return false;
    *out = must_alloc(sizeof(**out));
    **out = (struct recorder){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = changed};
    return true;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    while (recorder->records) {
        struct record *record = recorder->records;
        recorder->records = record->next;
        buf_free(&record->bytes);
        free(record);
    }
    fd_drop(&recorder->changed);
    free(recorder);
}

enum place place_of(struct in_addr destination)
{
    if (destination.s_addr == inet_addr(LAB_RESOLVER_ADDRESS))
        return AT_RESOLVER;
    if (destination.s_addr == inet_addr(LAB_SHARED_ADDRESS))
        return AT_SHARED;
    return destination.s_addr == inet_addr(LAB_PRIVATE_ADDRESS) ? AT_PRIVATE : AT_BLOCKED;
}

static bool take_room(struct recorder *recorder, size_t size)
{
    if (size > RECORDER_MAX_SIZE - recorder->size) {
        recorder->spoiled = "it is full";
        return false;
    }
    recorder->size += size;
    return true;
}

static struct record *new_record(struct recorder *recorder, enum place place)
{
    HOLD(&recorder->mutex);
    if (!take_room(recorder, sizeof(struct record)))
        return NULL;
    struct record *record = must_alloc(sizeof(*record));
    *record = (struct record){.next = recorder->records, .place = place};
    return recorder->records = record;
}

struct record *recorder_add(struct recorder *recorder, enum place place, struct slice bytes)
{
    struct record *record = new_record(recorder, place);
    recorder_extend(recorder, record, bytes);
    return record;
}

void recorder_extend(struct recorder *recorder, struct record *record, struct slice bytes)
{
    HOLD(&recorder->mutex);
    if (!record || !bytes.size || !take_room(recorder, bytes.size))
        return;
    buf_append(&record->bytes, bytes.data, bytes.size);
    event_raise(recorder->changed);
}

void recorder_spoil(struct recorder *recorder, const char *reason)
{
    HOLD(&recorder->mutex);
    recorder->spoiled = reason;
}

bool recorder_complete(struct recorder *recorder, struct error *err)
{
    HOLD(&recorder->mutex);
    return !recorder->spoiled ||
           fail(err, ERR_LIMIT, "the recorder missed traffic: %s", recorder->spoiled);
}

static bool holds(const struct record *record, const char *text)
{
    return record->bytes.size && memmem(record->bytes.data, record->bytes.size, text, strlen(text));
}

bool recorder_saw(struct recorder *recorder, enum place places, const char *marker,
                  const char *companion)
{
    HOLD(&recorder->mutex);
    for (const struct record *at = recorder->records; at; at = at->next)
        if ((at->place & places) && holds(at, marker) && (!companion || holds(at, companion)))
            return true;
    return false;
}

bool recorder_await(struct recorder *recorder, enum place places, const char *marker,
                    struct wait wait, struct error *err)
{
    do {
        event_clear(recorder->changed);
        if (recorder_saw(recorder, places, marker, NULL))
            return true;
    } while (wait_fd(recorder->changed, POLLIN, wait, err));
    return false;
}

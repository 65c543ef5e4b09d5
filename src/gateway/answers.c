#include "gateway/answers.h"

#include "base/clock.h"
#include "base/text.h"

#include <zlib.h>

enum {
    FORMAT = 1,
    /* Older addresses may have passed to someone else. */
    STILL_THERE_MS = 60 * 60 * 1000,
};

/* As it is in the file. */
struct answer {
    uint8_t format;
    uint8_t stand_in;
    char name[HOST_SIZE];
    struct address address;
    int64_t given_ms; /* on the wall clock */
    int64_t ttl_ms;
};

_Static_assert(ANSWERS_MAX * sizeof(struct answer) <= ANSWERS_MAX_SIZE, "the answers must fit");

/* Set aside for benchmarks, and blocked, so that no real host is hidden. */
static const struct cidr stand_ins = {{{[10] = 0xff, 0xff, 198, 18}}, 96 + 15};

struct answers {
    int fd;
    off_t offset;
    pthread_mutex_t lock;
    struct answer *answer; /* read at first use */
    size_t count;
};

struct answers *answers_open(int fd, off_t offset)
{
    struct answers *answers = must_alloc(sizeof(*answers));
    *answers = (struct answers){fd, offset, PTHREAD_MUTEX_INITIALIZER};
    return answers;
}

void answers_close(struct answers *answers)
{
    free(answers->answer);
    free(answers);
}

static bool is_sound(const struct answer *answer)
{
    char normal[HOST_SIZE];
    return answer->format == FORMAT && answer->given_ms >= 0 &&
           memchr(answer->name, 0, HOST_SIZE) && name_normalise(normal, text_slice(answer->name));
}

static void load(struct answers *answers)
{
    if (answers->answer)
        return;
    size_t room = ANSWERS_MAX * sizeof(struct answer);
    answers->answer = must_alloc(room);
    ssize_t size = pread(answers->fd, answers->answer, room, answers->offset);
    size_t stored = size > 0 ? (size_t)size / sizeof(struct answer) : 0;
    while (answers->count < stored && is_sound(&answers->answer[answers->count]))
        answers->answer[answers->count++].ttl_ms = 0;
}

static size_t place_for(struct answers *answers, const struct answer *added)
{
    size_t oldest = 0;
    for (size_t i = 0; i < answers->count; i++) {
        const struct answer *answer = &answers->answer[i];
        if (address_equal(&answer->address, &added->address) &&
            text_equal(answer->name, added->name))
            return i;
        if (answer->given_ms < answers->answer[oldest].given_ms)
            oldest = i;
    }
    return answers->count < ANSWERS_MAX ? answers->count++ : oldest;
}

static void add(struct answers *answers, const char *name, struct answer answer)
{
    answer.format = FORMAT;
    answer.given_ms = clock_wall_ms();
    text_copy(answer.name, sizeof(answer.name), name);
    load(answers);
    size_t index = place_for(answers, &answer);
    answers->answer[index] = answer;
    IGNORE(pwrite(answers->fd, &answer, sizeof(answer),
                  answers->offset + (off_t)(index * sizeof(answer))));
}

void answers_add(struct answers *answers, const char *name, const struct resolution *resolution)
{
    HOLD(&answers->lock);
    int64_t ttl_ms = 1000 * (int64_t)MIN_OF(resolution->ttl_s, ANSWERS_MAX_TTL_S);
    for (size_t i = 0; i < resolution->count; i++)
        add(answers, name, (struct answer){.address = resolution->address[i], .ttl_ms = ttl_ms});
}

bool answers_cached(struct answers *answers, const char *name, struct resolution *out)
{
    HOLD(&answers->lock);
    *out = (struct resolution){.ttl_s = ANSWERS_MAX_TTL_S};
    int64_t now = clock_wall_ms();
    for (size_t i = 0; i < answers->count && out->count < DIALLER_MAX_ADDRESSES; i++) {
        const struct answer *answer = &answers->answer[i];
        int64_t age = now - answer->given_ms;
        if (age >= 0 && age < answer->ttl_ms && text_equal(answer->name, name)) {
            out->address[out->count++] = answer->address;
            out->ttl_s = MIN_OF(out->ttl_s, (uint32_t)((answer->ttl_ms - age) / 1000));
        }
    }
    return out->count;
}

struct address answers_add_stand_in(struct answers *answers, const char *name)
{
    uint32_t hash = (uint32_t)crc32_z(0, (const uint8_t *)name, strlen(name));
    struct address address = stand_ins.base;
    address.byte[13] |= hash >> 16 & 1;
    address.byte[14] = (uint8_t)(hash >> 8);
    address.byte[15] = (uint8_t)hash;
    HOLD(&answers->lock);
    add(answers, name, (struct answer){.address = address, .stand_in = true});
    return address;
}

bool answers_is_stand_in(struct answers *answers, const struct address *address)
{
    if (!cidr_holds(&stand_ins, address))
        return false;
    HOLD(&answers->lock);
    load(answers);
    for (size_t i = 0; i < answers->count; i++)
        if (answers->answer[i].stand_in && address_equal(&answers->answer[i].address, address))
            return true;
    return false;
}

static int latest_first(const void *a, const void *b)
{
    int64_t first = (*(const struct answer *const *)a)->given_ms;
    int64_t second = (*(const struct answer *const *)b)->given_ms;
    return (first < second) - (first > second);
}

size_t answers_names(struct answers *answers, const struct address *address,
                     struct answered_name out[ANSWERS_MAX_NAMES])
{
    HOLD(&answers->lock);
    load(answers);
    const void *found[ANSWERS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < answers->count; i++)
        if (address_equal(&answers->answer[i].address, address))
            found[count++] = &answers->answer[i];
    qsort(found, count, sizeof(*found), latest_first);
    count = MIN_OF(count, ANSWERS_MAX_NAMES);
    for (size_t i = 0; i < count; i++) {
        const struct answer *answer = found[i];
        text_copy(out[i].name, HOST_SIZE, answer->name);
        out[i].still_there =
            !answer->stand_in && clock_wall_ms() - answer->given_ms < STILL_THERE_MS;
    }
    return count;
}

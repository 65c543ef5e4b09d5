#include "base/id.h"

#include "base/clock.h"
#include "base/text.h"

#include <sys/random.h>

enum {
    COUNTER_BITS = 12
};

void random_fill(void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = getrandom((uint8_t *)data + done, size - done, 0);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            abort();
    }
}

/* Milliseconds, then a counter (RFC 9562, section 6.2, method 1). */
static uint64_t next_stamp(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t last;
    uint64_t now = (uint64_t)clock_wall_ms() << COUNTER_BITS;
    HOLD(&lock);
    last = MAX_OF(now, last + 1);
    return last;
}

void id_new(char out[ID_SIZE], const char *prefix)
{
    uint64_t stamp = next_stamp();
    uint8_t noise[8];
    char tail[2 * sizeof(noise) + 1];
    random_fill(noise, sizeof(noise));
    noise[0] = (noise[0] & 0x3f) | 0x80;
    text_hex(tail, noise, sizeof(noise));
    text_format(
        out, ID_SIZE, "%s%08x-%04x-7%03x-%.4s-%s", prefix, (unsigned)(stamp >> (16 + COUNTER_BITS)),
        (unsigned)(stamp >> COUNTER_BITS) & 0xffff, (unsigned)stamp & 0xfff, tail, tail + 4);
}

bool id_valid(const char *id, const char *prefix)
{
    static const char pattern[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    if (!text_starts(id, prefix))
        return false;
    const char *uuid = id + strlen(prefix);
    for (size_t i = 0; i < sizeof(pattern); i++)
        if (pattern[i] == 'x' ? !text_is_hex(uuid + i, 1) : uuid[i] != pattern[i])
            return false;
    return true;
}

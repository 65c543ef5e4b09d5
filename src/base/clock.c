#include "base/clock.h"

#include "base/text.h"

#include <time.h>

#define LAST_MS_OF_YEAR_9999 INT64_C(253402300799999)

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t clock_steady_ms(void)
{
    return read_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}

int64_t clock_wall_ms(void)
{
    return clock_wall_ns() / NS_PER_MS;
}

int64_t clock_wall_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

void clock_format(char out[TIMESTAMP_SIZE], int64_t wall_ms)
{
    wall_ms = wall_ms < 0 ? 0 : MIN_OF(wall_ms, LAST_MS_OF_YEAR_9999);
    time_t seconds = wall_ms / 1000;
    struct tm parts;
    size_t used = strftime(out, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    text_format(out + used, TIMESTAMP_SIZE - used, ".%03dZ", (int)(wall_ms % 1000));
}

bool clock_parse(const char *text, int64_t *out_ms)
{
    struct tm parts = {0}, zone = {0};
    const char *at = strptime(text, "%Y-%m-%d", &parts);
    if (!at || !*at || !strchr("Tt ", *at) || !(at = strptime(at + 1, "%H:%M:%S", &parts)))
        return false;
    int64_t fraction_ms = 0;
    if (*at == '.') {
        size_t digits = strspn(++at, "0123456789");
        for (size_t i = 0; i < 3; i++)
            fraction_ms = fraction_ms * 10 + (i < digits ? at[i] - '0' : 0);
        fraction_ms += digits > 3 && strspn(at + 3, "0") < digits - 3;
        at += digits;
    }
    /* A plus sign that was not encoded arrives as a space. */
    autofree char *offset = must_strdup(text_equal(at, "z") ? "Z" : at);
    if (offset[0] == ' ')
        offset[0] = '+';
    const char *end = strptime(offset, "%z", &zone);
    *out_ms = (timegm(&parts) - zone.tm_gmtoff) * 1000 + fraction_ms;
    return end && !*end;
}

#include "api/duration.h"

#include "base/clock.h"

#include <string.h>

#define DIGITS "0123456789"

enum {
    DURATION_MAX_SIZE = 24,
    DURATION_MAX_WHOLE_DIGITS = 9,
};

/* 22 digits times the nanoseconds of a day are below 2^120. */
__extension__ typedef unsigned __int128 wide;

static uint32_t unit_seconds(const char *unit)
{
    static const char units[] = "smhd";
    static const uint32_t seconds[] = {1, 60, 60 * 60, 24 * 60 * 60};
    const char *found = unit[0] && !unit[1] ? strchr(units, unit[0]) : NULL;
    return found ? seconds[found - units] : 0;
}

bool duration_parse(const char *text, uint64_t *out_ms, struct error *err)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    size_t number_size = whole + (fraction ? 1 + fraction : 0);
    uint32_t seconds = unit_seconds(text + number_size);
    if (!seconds || !whole || whole > DURATION_MAX_WHOLE_DIGITS || number_size >= DURATION_MAX_SIZE)
        return fail(err, ERR_INVALID,
                    "a duration is a number and one unit of s, m, h and d, such as 90s or 1.5m");
    wide scaled = 0;
    wide scale = 1;
    for (size_t i = 0; i < number_size; i++) {
        if (i != whole)
            scaled = scaled * 10 + (unsigned)(text[i] - '0');
        if (i > whole)
            scale *= 10;
    }
    scaled *= (wide)seconds * NS_PER_SECOND;
    if (scaled == 0 || scaled % scale)
        return fail(err, ERR_INVALID, "a duration is above 0, and whole in nanoseconds");
    *out_ms = (uint64_t)((scaled / scale + NS_PER_MS - 1) / NS_PER_MS);
    return true;
}

json_t *duration_render(int64_t ms)
{
    long long seconds = ms / MS_PER_SECOND;
    int fraction = (int)(ms % MS_PER_SECOND);
    int digits = 3;
    if (!fraction)
        return ms ? json_sprintf("%llds", seconds) : json_null();
    for (; fraction % 10 == 0; fraction /= 10)
        digits--;
    return json_sprintf("%lld.%0*ds", seconds, digits, fraction);
}

#include "http/range.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define UNIT "bytes="
#define SPACES " \t"

/* -1 if there is no digit. A number beyond any file stays beyond any file. */
static int64_t take_number(const char **at)
{
    *at += strspn(*at, SPACES);
    int64_t number = isdigit((unsigned char)**at) ? 0 : -1;
    for (; isdigit((unsigned char)**at); ++*at)
        number = number >= INT64_MAX / 10 ? INT64_MAX : number * 10 + (**at - '0');
    *at += strspn(*at, SPACES);
    return number;
}

bool http_parse_range(const char *header, struct http_range *out)
{
    if (strncasecmp(header, UNIT, strlen(UNIT)) != 0)
        return false;
    const char *at = header + strlen(UNIT);
    int64_t first = take_number(&at);
    if (*at++ != '-')
        return false;
    int64_t last = take_number(&at);
    if (*at || (first < 0 && last < 0) || (last >= 0 && last < first))
        return false;
    if (first >= 0)
        *out = (struct http_range){first, last < 0 ? 0 : (uint64_t)(last - first) + 1};
    else
        *out = (struct http_range){last ? -last : INT64_MAX};
    return true;
}

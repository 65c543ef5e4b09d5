#include "gateway/ranges.h"

#include "base/text.h"

static const char *const assignable[] = {"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16",
                                         "100.64.0.0/10", "fc00::/7"};

static bool is_assignable(const struct cidr *range)
{
    for (size_t i = 0; i < COUNT_OF(assignable); i++) {
        struct cidr whole;
        if (cidr_parse(assignable[i], &whole) && range->bits >= whole.bits &&
            cidr_holds(&whole, &range->base))
            return true;
    }
    return false;
}

static bool has_range(const struct ranges *ranges, const struct cidr *range)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (ranges->item[i].bits == range->bits &&
            address_equal(&ranges->item[i].base, &range->base))
            return true;
    return false;
}

bool ranges_add(struct ranges *ranges, const char *text, struct error *err)
{
    struct cidr range;
    if (!cidr_parse(text, &range))
        return fail(err, ERR_INVALID, "'%.64s' is not a range, such as 10.1.0.0/16", text);
    if (!is_assignable(&range))
        return fail(err, ERR_INVALID, "%s does not lie within %s, %s, %s, %s or %s", text,
                    assignable[0], assignable[1], assignable[2], assignable[3], assignable[4]);
    if (has_range(ranges, &range))
        return true;
    if (ranges->count == RANGES_MAX)
        return fail(err, ERR_INVALID, "there may be at most %d private ranges", RANGES_MAX);
    ranges->item[ranges->count++] = range;
    return true;
}

bool ranges_equal(const struct ranges *a, const struct ranges *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (!has_range(b, &a->item[i]))
            return false;
    return a->count == b->count;
}

bool ranges_hold(const struct ranges *ranges, const struct address *address)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (cidr_holds(&ranges->item[i], address))
            return true;
    return false;
}

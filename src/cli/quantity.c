#include "cli/quantity.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* Numbers are kept in thousandths. */
enum {
    THOUSAND = 1000,
    MAX_WHOLE = 99999999,
    MAX_TERMS = 4,
};

struct unit {
    const char *spellings; /* each is followed by a space; a bare number has the empty one */
    uint64_t factor;
};

static const struct unit kibibyte_units[] = {
    {"k kb ki kib ", 1},
    {"m mb mi mib  ", KIB},
    {"g gb gi gib ", MIB},
    {NULL},
};

static const struct unit millisecond_units[] = {
    {"ms ", 1},
    {"s sec secs second seconds  ", UINT64_C(1000)},
    {"m min mins minute minutes ", UINT64_C(1000) * 60},
    {"h hr hour hours ", UINT64_C(1000) * 60 * 60},
    {"d day days ", UINT64_C(1000) * 60 * 60 * 24},
    {NULL},
};

static void skip_space(const char **at)
{
    while (isspace((uint8_t)(*at)[0]))
        ++*at;
}

static bool take_thousandths(const char **at, uint64_t *out)
{
    uint64_t whole = 0, fraction = 0;
    size_t digits = 0;
    for (; isdigit((uint8_t)(*at)[0]); ++*at, digits++)
        if ((whole = whole * 10 + (uint64_t)(**at - '0')) > MAX_WHOLE)
            return false;
    if (**at == '.') {
        ++*at;
        for (uint64_t place = THOUSAND / 10; isdigit((uint8_t)(*at)[0]); ++*at, digits++) {
            fraction += place * (uint64_t)(**at - '0');
            place /= 10;
        }
    }
    *out = whole * THOUSAND + fraction;
    return digits > 0;
}

static const struct unit *take_unit(const char **at, const struct unit *units, bool may_be_bare)
{
    size_t size = 0;
    while (isalpha((uint8_t)(*at)[size]))
        size++;
    if (!size && (**at || !may_be_bare))
        return NULL;
    for (; units->spellings; units++)
        for (const char *word = units->spellings; *word; word += strcspn(word, " ") + 1)
            if (strcspn(word, " ") == size && strncasecmp(word, *at, size) == 0) {
                *at += size;
                return units;
            }
    return NULL;
}

static bool sum_terms(const char *text, const struct unit *units, size_t max_terms,
                      uint64_t *thousandths)
{
    *thousandths = 0;
    for (size_t terms = 0; terms < max_terms; terms++) {
        uint64_t number = 0;
        skip_space(&text);
        if (!take_thousandths(&text, &number))
            return false;
        skip_space(&text);
        const struct unit *unit = take_unit(&text, units, terms == 0);
        if (!unit || __builtin_mul_overflow(number, unit->factor, &number) ||
            __builtin_add_overflow(*thousandths, number, thousandths))
            return false;
        skip_space(&text);
        if (!*text)
            return true;
    }
    return false;
}

bool quantity_mebibytes(const char *text, uint64_t *out)
{
    uint64_t thousandths = 0;
    if (!sum_terms(text, kibibyte_units, 1, &thousandths))
        return false;
    *out = thousandths / (THOUSAND * KIB) + (thousandths % (THOUSAND * KIB) != 0);
    return true;
}

bool quantity_milliseconds(const char *text, uint64_t *out)
{
    uint64_t thousandths = 0;
    if (!sum_terms(text, millisecond_units, MAX_TERMS, &thousandths))
        return false;
    *out = thousandths / THOUSAND + (thousandths % THOUSAND != 0);
    return true;
}

bool quantity_seconds(const char *text, uint32_t *out)
{
    uint64_t ms = 0;
    if (!quantity_milliseconds(text, &ms) || ms > (uint64_t)UINT32_MAX * THOUSAND)
        return false;
    *out = (uint32_t)((ms + THOUSAND - 1) / THOUSAND);
    return true;
}

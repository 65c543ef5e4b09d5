#include "image/oci/challenge.h"

#include "base/text.h"

#include <strings.h>

#define BLANKS " \t"

struct word {
    const char *text;
    size_t size;
};

static bool word_is(struct word word, const char *text)
{
    return word.size == strlen(text) && strncasecmp(word.text, text, word.size) == 0;
}

/* Registries leave URLs unquoted too, so anything up to a comma or a blank will do. */
static bool take_value(const char **at, char out[CHALLENGE_VALUE_SIZE])
{
    bool quoted = **at == '"', usable = true;
    size_t size = 0;
    for (*at += quoted; **at && !strchr(quoted ? "\"" : "," BLANKS, **at); ++*at) {
        if (quoted && **at == '\\' && (*at)[1])
            ++*at;
        usable =
            usable && size < CHALLENGE_VALUE_SIZE - 1 && (uint8_t) * *at >= ' ' && **at != 0x7f;
        if (usable)
            out[size++] = **at;
    }
    out[size] = 0;
    if (quoted && !**at)
        return false;
    *at += quoted;
    return usable;
}

static void take_parameter(const char **at, struct word name, struct challenge *challenge)
{
    char unwanted[CHALLENGE_VALUE_SIZE];
    char *value = word_is(name, "realm")     ? challenge->realm
                  : word_is(name, "service") ? challenge->service
                  : word_is(name, "scope")   ? challenge->scope
                                             : unwanted;
    if (!take_value(at, value) && value != unwanted)
        challenge->scheme = CHALLENGE_NONE;
}

static void offer(const struct challenge *challenge, struct challenge *best)
{
    if (challenge->scheme > best->scheme &&
        (challenge->scheme != CHALLENGE_BEARER || *challenge->realm))
        *best = *challenge;
}

void challenge_parse(const char *value, struct challenge *best)
{
    struct challenge current = {0};
    for (const char *at = value; *(at += strspn(at, "," BLANKS));) {
        const struct word word = {at, strcspn(at, "=," BLANKS)};
        at += word.size;
        at += strspn(at, BLANKS);
        if (*at == '=') {
            at += 1 + strspn(at + 1, BLANKS);
            take_parameter(&at, word, &current);
            continue;
        }
        offer(&current, best);
        current.scheme = word_is(word, "Bearer")  ? CHALLENGE_BEARER
                         : word_is(word, "Basic") ? CHALLENGE_BASIC
                                                  : CHALLENGE_NONE;
        *current.realm = *current.service = *current.scope = 0;
    }
    offer(&current, best);
}

/* WWW-Authenticate, as RFC 9110 has it. No I/O. */
#pragma once

#include "base/buf.h"

enum {
    CHALLENGE_VALUE_SIZE = 2 * KIB
};

/* In the order of preference, the best last. */
enum challenge_scheme {
    CHALLENGE_NONE,
    CHALLENGE_BASIC,
    CHALLENGE_BEARER,
};

/* Values hold no control characters. One that is missing is "". */
struct challenge {
    enum challenge_scheme scheme;
    char realm[CHALLENGE_VALUE_SIZE], service[CHALLENGE_VALUE_SIZE], scope[CHALLENGE_VALUE_SIZE];
};

/* Replaces `*best` if one header's value offers something better. Start from {0}. */
void challenge_parse(const char *value, struct challenge *best);

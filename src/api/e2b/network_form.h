/* Between E2B's outbound settings and a network policy. No I/O, and no message shows a value. */
#pragma once

#include "api/problem.h"

#define E2B_REFERENCE_START "${e2b.secrets."
#define E2B_REFERENCE_END "}"

enum {
    E2B_QUOTE_SIZE = 80
};

/*
 * A new policy, with its header values in clear. `network` may be NULL. Without `internet`, only
 * what allowOut names can be reached.
 */
MUST_USE bool e2b_parse_network(const json_t *network, bool internet, json_t **out,
                                struct problem *problem);
/* A new object with as much of `policy`, which is in its normal form, as E2B has words for. */
json_t *e2b_render_network(const json_t *policy);
/* Whether what no rule names can be reached. */
bool e2b_has_internet(const json_t *policy);

/* A JSON string without the white space around it: a line from a file brings its end along. */
struct slice e2b_trimmed(const json_t *string);
/* What was given as a host, for a message; but not a URL that may hold a password. */
void e2b_quote(char out[E2B_QUOTE_SIZE], struct slice text);

/* network_headers.c: between E2B's `rules` (may be NULL) and a policy's `header_rules`. */

MUST_USE bool e2b_parse_rules(json_t *rules, json_t **out, struct problem *problem);
/* A header whose value is still sealed is left out. */
json_t *e2b_render_rules(const json_t *header_rules);

/* Network destinations as people type them. No I/O. */
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "cli/options.h"
#include "gateway/host.h"
#include "gateway/path.h"

struct destination {
    const char *kind;        /* the key of a policy's rule; NULL for "*", which is everything */
    char subject[HOST_SIZE]; /* normal */
    uint16_t port;           /* as written, or 0 */
    uint16_t scheme_port;    /* the usual one of its URL's scheme, or 0 */
    char path[PATH_MAX_PREFIX + 1]; /* without a trailing slash; "" for all */
};

/* Adds the items of each argument, which commas or white space separate. None at all is an error.
 */
MUST_USE bool destinations_split(const struct arguments *arguments, struct names *out,
                                 struct error *err);
/* HOST[:PORT][/PATH] or a URL, where HOST may be a wildcard or an address; CIDR[:PORT]; or "*". */
MUST_USE bool destination_parse(const char *text, struct destination *out, struct error *err);
/* A new rule for a policy. A denial holds on all ports unless one was written, whatever the scheme.
 */
json_t *destination_rule(const struct destination *destination, bool denies);
/* Appends a rule in the form that destination_parse takes, once for each port and path. */
void destination_format(struct names *out, const json_t *rule);

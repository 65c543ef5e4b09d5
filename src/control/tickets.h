/* A ticket lets its bearer do one thing for an organisation, for a while. Nothing is stored. */
#pragma once

#include "control/control.h"

enum {
    TICKET_SIZE = ID_SIZE + sizeof(".9223372036854775807.") + DIGEST_SIZE
};

/* `deed` says what it allows. The ticket needs no escapes in a URL. */
void control_issue_ticket(const struct control *control, const struct caller *caller,
                          const char *deed, int64_t expires_at, char out[TICKET_SIZE]);
/* ERR_DENIED if it was not issued for this deed, or has expired. */
MUST_USE bool control_redeem_ticket(const struct control *control, const char *ticket,
                                    const char *deed, struct caller *out, struct error *err);

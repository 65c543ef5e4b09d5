#include "control/tickets.h"

#include "base/clock.h"
#include "base/text.h"
#include "control/internal.h"

#include <openssl/crypto.h>

void control_issue_ticket(const struct control *control, const struct caller *caller,
                          const char *deed, int64_t expires_at, char out[TICKET_SIZE])
{
    char token[DIGEST_SIZE];
    autofree char *terms = must_format("%s.%lld.%s", caller->org_id, (long long)expires_at, deed);
    vault_token(&control->vault, "ticket", terms, token);
    text_format(out, TICKET_SIZE, "%s.%lld.%s", caller->org_id, (long long)expires_at, token);
}

bool control_redeem_ticket(const struct control *control, const char *ticket, const char *deed,
                           struct caller *out, struct error *err)
{
    struct caller bearer = {0};
    char wanted[TICKET_SIZE];
    size_t org_size = strcspn(ticket, ".");
    memcpy(bearer.org_id, ticket, MIN_OF(org_size, sizeof(bearer.org_id) - 1));
    int64_t expires_at = ticket[org_size] ? strtoll(ticket + org_size + 1, NULL, 10) : 0;
    control_issue_ticket(control, &bearer, deed, expires_at, wanted);
    if (strlen(ticket) != strlen(wanted) || CRYPTO_memcmp(ticket, wanted, strlen(wanted)) != 0)
        return fail(err, ERR_DENIED, "this server did not issue the ticket for this request");
    if (expires_at <= clock_wall_ms())
        return fail(err, ERR_DENIED, "the ticket has expired");
    *out = bearer;
    return true;
}

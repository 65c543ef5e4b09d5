/* The state that this folder keeps in memory, roles, and rate limits. */
#include "base/clock.h"
#include "base/text.h"
#include "control/teams/internal.h"

const char *const role_names[ROLE_COUNT + 1] = {"", "read_only", "member", "administrator",
                                                "operator"};

enum role role_named(const char *name)
{
    for (enum role role = ROLE_READ_ONLY; role < ROLE_COUNT; role++)
        if (text_equal(name, role_names[role]))
            return role;
    return ROLE_NONE;
}

bool role_check(const struct caller *caller, enum role needed, struct refusal *why)
{
    return caller->role >= needed ||
           refuse(why, ERR_DENIED, REASON_ROLE, "this needs the role %s, and the caller has %s",
                  role_names[needed], role_names[caller->role]);
}

bool teams_start(struct control *control, struct error *err)
{
    struct teams *teams = control->teams = must_alloc(sizeof(*teams));
    teams->hashers.turns = -1;
    buckets_init(&teams->requests);
    buckets_init(&teams->guesses);
    return audit_queue_start(&teams->audit, control->store, err) &&
           hashers_open(&teams->hashers, err);
}

void teams_stop(struct teams *teams)
{
    if (!teams)
        return;
    audit_queue_stop(&teams->audit);
    fd_drop(&teams->hashers.turns);
    free(teams);
}

bool control_set_up_teams(struct control *control, const struct team_settings *settings,
                          struct error *err)
{
    control->teams->rate_limit = settings->rate_limit;
    return !settings->admin_email[0] || add_first_operator(control, settings, err) ||
           fail_wrap(err, "make the first operator");
}

bool control_meter(struct control *control, const struct principal *who, bool personal,
                   struct refusal *why)
{
    struct teams *teams = control->teams;
    const int64_t limit = who->org.rate_limit ? who->org.rate_limit : teams->rate_limit;
    if (!limit || (personal && who->caller.role == ROLE_OPERATOR))
        return true;
    const char *own = who->user.id[0] ? who->user.id : who->token.hash;
    const struct rate rate = {NS_PER_SECOND / limit, limit * RATE_BURST_SECONDS};
    return buckets_take(&teams->requests, personal ? own : who->org.id, rate, clock_steady_ms()) ||
           refuse(why, ERR_LIMIT, REASON_RATE,
                  "the organisation %s may make %lld request%s a second", who->org.name,
                  (long long)limit, limit == 1 ? "" : "s");
}

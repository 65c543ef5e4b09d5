#include "control/cluster/member.h"

static bool spawn(struct member *member, void *(*run)(void *member), struct error *err)
{
    errno = pthread_create(&member->thread[member->thread_count], NULL, run, member);
    member->thread_count += errno == 0;
    return errno == 0 || fail_errno(err, "start a thread");
}

bool member_join(struct control *control, struct error *err)
{
    struct member *member = control->member = must_alloc(sizeof(*member));
    member->control = control;
    member->notice_event = member->report_event = member->upkeep_event = -1;
    pthread_mutex_init(&member->mutex, NULL);
    pthread_mutex_init(&member->renewal_mutex, NULL);
    return event_open(&member->notice_event, err) && event_open(&member->report_event, err) &&
           event_open(&member->upkeep_event, err) &&
           store_listen(control->store, dispatch_hear, member, err) &&
           (!control->node || (lease_acquire(member, err) && spawn(member, lease_keep, err)));
}

bool member_start(struct member *member, struct error *err)
{
    return (!member->control->node ||
            (lease_declare_ready(member, err) && spawn(member, upkeep_run, err))) &&
           spawn(member, dispatch_run, err) && spawn(member, eviction_watch, err);
}

void member_stop(struct member *member)
{
    if (!member)
        return;
    while (member->thread_count)
        pthread_join(member->thread[--member->thread_count], NULL);
    if (member->joined)
        lease_declare_away(member);
}

void member_free(struct member *member)
{
    if (!member)
        return;
    store_stop_listening(member->control->store);
    captures_free(member);
    names_free(&member->discarded_ids);
    fd_drop(&member->notice_event);
    fd_drop(&member->report_event);
    fd_drop(&member->upkeep_event);
    free(member);
}

bool member_rest(const struct member *member, int event, int64_t at_most_ms)
{
    struct error ended = {0};
    struct wait wait = wait_until_canceled(member->control->stop_fd);
    if (at_most_ms != WAIT_NO_DEADLINE)
        wait = wait_within(wait, at_most_ms);
    if (wait_fd(event, POLLIN, wait, &ended))
        event_clear(event);
    struct error running;
    return !wait_fd(member->control->stop_fd, POLLIN, wait_for(0), &running);
}

bool control_is_ready(struct control *control, struct error *why_not)
{
    if (!control->cluster)
        return true;
    if (control->node)
        return lease_is_held(control->member) ||
               fail(
                   why_not, ERR_UNAVAILABLE,
                   "this worker could not renew its lease in the database, so its VMs stand still");
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, why_not);
}

/* From the database's notices to the threads that they concern. */
#include "base/log.h"
#include "control/cluster/member.h"

enum {
    DISCARDS_KEPT_MAX = 4096 /* any more expire like other unused copies */
};

static void note_discarded(struct member *member, const char *capture_id)
{
    HOLD(&member->mutex);
    if (member->discarded_ids.count < DISCARDS_KEPT_MAX)
        names_add(&member->discarded_ids, capture_id);
}

void dispatch_rescan(struct member *member)
{
    member->work_stale = true;
    event_raise(member->notice_event);
}

void dispatch_hear(void *context, enum topic topic, const char *subject)
{
    struct member *member = context;
    struct control *control = member->control;
    uint64_t due_at = 0;
    switch (topic) {
    case TOPIC_CHANGE:
        watches_raise(&control->watches, subject);
        return;
    case TOPIC_REVOKED:
        watches_end_holds(&control->watches, subject);
        return;
    case TOPIC_DUE:
        if (control->node && text_to_number(subject, INT64_MAX, &due_at))
            timekeeper_expect(&control->timekeeper, (int64_t)due_at);
        return;
    case TOPIC_WORK:
        if (is_own_node(control, subject))
            dispatch_rescan(member);
        return;
    case TOPIC_DRAIN:
        event_raise(member->report_event);
        return;
    case TOPIC_POOLS:
        member->pools_stale = true;
        break;
    case TOPIC_DISCARDED:
        if (control->node && id_valid(subject, MACHINE_ID_PREFIX))
            note_discarded(member, subject);
        break;
    case TOPIC_BUILD:
        member->builds_stale = true;
        break;
    default:
        member->all_stale = true;
    }
    event_raise(member->notice_event);
}

static bool queue_assigned(struct control *control, struct error *err)
{
    autorollback struct transaction tx = {0};
    return !control->node ||
           (store_begin(control->store, ACCESS_READ, &tx, err) &&
            store_list_assigned(&tx, control->node->info.id, scheduler_add_operation,
                                control->scheduler, err));
}

static struct names take_discarded(struct member *member)
{
    HOLD(&member->mutex);
    struct names taken = member->discarded_ids;
    member->discarded_ids = (struct names){0};
    return taken;
}

static void make_up_for_missed(struct member *member)
{
    struct control *control = member->control;
    member->work_stale = member->pools_stale = member->builds_stale = true;
    watches_raise(&control->watches, NULL);
    event_raise(control->timekeeper.event);
    event_raise(member->report_event);
    sessions_recheck_holds(control);
}

static bool follow_notices(struct member *member, struct error *err)
{
    struct control *control = member->control;
    if (atomic_exchange(&member->all_stale, false))
        make_up_for_missed(member);
    if (atomic_exchange(&member->work_stale, false) && !queue_assigned(control, err)) {
        member->work_stale = true;
        return false;
    }
    if (atomic_exchange(&member->builds_stale, false))
        crew_hear(control->crew);
    autonames struct names discarded = take_discarded(member);
    for (size_t i = 0; i < discarded.count; i++)
        captures_forget(member, discarded.name[i]);
    if (atomic_exchange(&member->pools_stale, false) && !pools_reload(control->pools, err)) {
        member->pools_stale = true;
        return false;
    }
    return true;
}

void *dispatch_run(void *context)
{
    struct member *member = context;
    bool failing = false;
    member->work_stale = member->builds_stale = true;
    do {
        struct error err;
        bool done = follow_notices(member, &err);
        if (!done && !failing)
            log_warning("look for work, will keep trying: %s", err.text);
        failing = !done;
    } while (
        member_rest(member, member->notice_event, failing ? MEMBER_RETRY_MS : WAIT_NO_DEADLINE));
    return NULL;
}

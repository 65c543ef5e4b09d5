#include "node/fleet.h"

#include "base/log.h"
#include "node/layout.h"
#include "node/warden/warden_client.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define WARDEN_KILLED "the VM was killed from outside, perhaps for want of memory"

struct member {
    char id[ID_SIZE];
    int warden;
    int tether;
    struct grant grant;
    bool ending;             /* one thread is taking it down; others wait */
    struct guest_link links; /* the head of a ring */
    struct member *next;
};

bool fleet_open(struct fleet *fleet, struct launcher *launcher, uint64_t capacity_mib,
                struct error *err)
{
    *fleet = (struct fleet){
        .launcher = launcher,
        .admission = {PTHREAD_MUTEX_INITIALIZER, capacity_mib},
        .copies = {PTHREAD_MUTEX_INITIALIZER, &fleet->admission},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .exits = epoll_create1(EPOLL_CLOEXEC),
        .stop_event = -1,
    };
    return (fleet->exits >= 0 || fail_errno(err, "create an epoll set")) &&
           event_open(&fleet->stop_event, err);
}

void fleet_release(struct fleet *fleet, struct grant grant)
{
    admission_release(&fleet->admission, grant.mib);
    memory_copy_release(&fleet->copies, grant.copy);
}

static struct member *find(struct fleet *fleet, const char *machine_id)
{
    struct member *member = fleet->first;
    while (member && !text_equal(member->id, machine_id))
        member = member->next;
    return member;
}

static struct member *find_settled(struct fleet *fleet, const char *machine_id)
{
    struct member *member = NULL;
    while ((member = find(fleet, machine_id)) && member->ending)
        pthread_cond_wait(&fleet->changed, &fleet->lock);
    return member;
}

static void watch_member(struct fleet *fleet, struct member *member)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.fd = member->warden};
    if (epoll_ctl(fleet->exits, EPOLL_CTL_ADD, member->warden, &event) < 0)
        log_error("%s cannot be watched: errno %d", member->id, errno);
}

void fleet_add(struct fleet *fleet, const char *machine_id, int warden, int tether,
               struct grant grant)
{
    struct member *member = must_alloc(sizeof(*member));
    *member = (struct member){.warden = warden, .tether = tether, .grant = grant};
    text_copy(member->id, sizeof(member->id), machine_id);
    member->links.next = member->links.previous = &member->links;
    HOLD(&fleet->lock);
    member->next = fleet->first;
    fleet->first = member;
    watch_member(fleet, member);
}

static void detach_link(struct guest_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = link->previous = link;
}

static void remove_member(struct fleet *fleet, struct member *member)
{
    struct member **link = &fleet->first;
    while (*link != member)
        link = &(*link)->next;
    *link = member->next;
    /* A dead guest sends no reset, so its readers would wait for ever. */
    while (member->links.next != &member->links) {
        shutdown(member->links.next->fd, SHUT_RDWR);
        detach_link(member->links.next);
    }
    epoll_ctl(fleet->exits, EPOLL_CTL_DEL, member->warden, NULL);
    fd_drop(&member->warden);
    fd_drop(&member->tether);
    fleet_release(fleet, member->grant);
    free(member);
}

static void remove_running_files(const char *machine_id)
{
    static const char *const names[] = {WARDEN_SOCKET,  MEMORY_COPY_FILE,    MERGED_FILE,
                                        CHANGES_FILE,   SNAPSHOT_DRAFT_FILE, SNAPSHOT_SPENT_FILE,
                                        GATEWAY_SOCKET, GATEWAY_NOTES_FILE};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unlink(machine_path(machine_id, names[i]).text);
}

/* `member` is NULL, or marked as ending by this thread. */
static bool take_down(struct fleet *fleet, const char *machine_id, struct member *member,
                      struct error *err)
{
    bool ended = launcher_end(fleet->launcher, machine_id, err);
    if (ended) {
        gateways_forget(&fleet->gateways, machine_id);
        remove_running_files(machine_id);
    }
    HOLD(&fleet->lock);
    if (member && ended)
        remove_member(fleet, member);
    else if (member)
        member->ending = false;
    pthread_cond_broadcast(&fleet->changed);
    return ended;
}

bool fleet_end(struct fleet *fleet, const char *machine_id, struct error *err)
{
    struct member *member = NULL;
    {
        HOLD(&fleet->lock);
        member = find_settled(fleet, machine_id);
        if (member)
            member->ending = true;
    }
    return take_down(fleet, machine_id, member, err);
}

static bool has_exited(const struct member *member)
{
    struct error running;
    return wait_fd(member->warden, POLLIN, wait_for(0), &running);
}

static struct member *claim_exited(struct fleet *fleet, int warden)
{
    HOLD(&fleet->lock);
    struct member *member = fleet->first;
    while (member && member->warden != warden)
        member = member->next;
    /* The number may have passed to a newer VM since the event was queued. */
    if (!member || member->ending || !has_exited(member))
        return NULL;
    member->ending = true;
    return member;
}

static void report_exit(struct fleet *fleet, struct member *member)
{
    char id[ID_SIZE];
    text_copy(id, sizeof(id), member->id);
    struct machine_path note = machine_path(id, EXIT_NOTE_FILE);
    struct stat status;
    struct error err;
    if (stat(note.text, &status) == 0 && status.st_size == 0)
        IGNORE(file_set(AT_FDCWD, note.text, WARDEN_KILLED, &err));
    if (!take_down(fleet, id, member, &err))
        log_error("clean up after %s: %s", id, err.text);
    fleet->on_crash(fleet->context, id);
}

static void *watch(void *context)
{
    struct fleet *fleet = context;
    struct error stopped;
    while (wait_fd(fleet->exits, POLLIN, wait_until_canceled(fleet->stop_event), &stopped)) {
        struct epoll_event event;
        struct member *member =
            epoll_wait(fleet->exits, &event, 1, 0) == 1 ? claim_exited(fleet, event.data.fd) : NULL;
        if (member)
            report_exit(fleet, member);
    }
    return NULL;
}

bool fleet_watch(struct fleet *fleet, machine_crash_handler *on_crash, void *context,
                 struct error *err)
{
    fleet->on_crash = on_crash;
    fleet->context = context;
    errno = pthread_create(&fleet->watcher, NULL, watch, fleet);
    fleet->watching = errno == 0;
    return fleet->watching || fail_errno(err, "start a thread");
}

void fleet_stop_watching(struct fleet *fleet)
{
    if (!fleet->watching)
        return;
    event_raise(fleet->stop_event);
    pthread_join(fleet->watcher, NULL);
    fleet->watching = false;
}

void fleet_close(struct fleet *fleet)
{
    fleet_stop_watching(fleet);
    while (fleet->first)
        remove_member(fleet, fleet->first);
    memory_copies_drop_idle(&fleet->copies);
    fd_drop(&fleet->exits);
    fd_drop(&fleet->stop_event);
}

bool fleet_keep(struct fleet *fleet, const char *machine_id, struct error *err)
{
    if (!warden_tell(machine_path(machine_id, WARDEN_SOCKET).text, WARDEN_KEEP, err))
        return false;
    HOLD(&fleet->lock);
    struct member *member = find(fleet, machine_id);
    if (member)
        fd_drop(&member->tether);
    return true;
}

bool fleet_is_live(struct fleet *fleet, const char *machine_id)
{
    HOLD(&fleet->lock);
    return find_settled(fleet, machine_id) != NULL;
}

bool fleet_dial(struct fleet *fleet, const char *machine_id, struct guest_link *out,
                struct wait wait, struct error *err)
{
    autoclose int fd = -1;
    if (!warden_dial(machine_path(machine_id, WARDEN_SOCKET).text, &fd, wait, err))
        return false;
    HOLD(&fleet->lock);
    struct member *member = find(fleet, machine_id);
    if (!member)
        return fail(err, ERR_CLOSED, "the VM is not running");
    *out = (struct guest_link){
        .fd = fd_move(&fd), .next = member->links.next, .previous = &member->links};
    out->next->previous = out;
    member->links.next = out;
    return true;
}

void fleet_hang_up(struct fleet *fleet, struct guest_link *link)
{
    {
        HOLD(&fleet->lock);
        detach_link(link);
    }
    fd_drop(&link->fd);
}

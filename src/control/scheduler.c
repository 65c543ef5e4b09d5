#include "control/scheduler.h"

#include "base/text.h"

enum crew {
    CREW_CREATE,
    CREW_CHANGE,
    CREW_DELETE,
    CREW_BOOT,
    CREW_LAUNCH,
    CREW_REVIEW,
    CREW_COUNT
};

struct queued_job {
    struct job job;
    struct queued_job *next;
};

/* The jobs of one sandbox; never empty. The first stays in place while it runs. */
struct lane {
    struct queued_job *first;
    struct worker *worker;
    bool doomed; /* a delete is among them */
    struct lane *next;
};

struct worker {
    struct scheduler *scheduler;
    enum crew crew;
    pthread_t thread;
    int cancel_fd;
};

struct scheduler {
    job_runner *run;
    void *context;
    pthread_mutex_t mutex;
    pthread_cond_t work_ready[CREW_COUNT];
    struct lane *lanes; /* in the order of their turns */
    struct scheduler_load load;
    bool stopping;
    struct worker worker[CREATE_WORKERS + CHANGE_WORKERS + DELETE_WORKERS + BOOT_WORKERS +
                         LAUNCH_WORKERS + REVIEW_WORKERS];
    size_t worker_count;
};

struct job job_for(const struct operation *operation)
{
    struct job job = {.verb = operation->verb};
    text_copy(job.org_id, ID_SIZE, operation->org_id);
    text_copy(job.sandbox_id, ID_SIZE, operation->sandbox_id);
    text_copy(job.operation_id, ID_SIZE, operation->id);
    return job;
}

static bool job_is(const struct job *job, enum verb verb)
{
    return job->kind == JOB_OPERATION && job->verb == verb;
}

static bool may_boot(const struct job *job)
{
    return job_is(job, VERB_START) || job_is(job, VERB_ROLLBACK);
}

/*
 * A guest may never finish booting, and a delete is not to wait for that. An operation between the
 * two would need the result, though.
 */
static bool is_cut_short(const struct lane *lane)
{
    const struct job *job = &lane->first->job;
    const struct queued_job *next = lane->first->next;
    while (next && next->job.kind != JOB_OPERATION)
        next = next->next;
    if (may_boot(job))
        return next && job_is(&next->job, VERB_DELETE);
    return lane->doomed && job_is(job, VERB_CREATE);
}

/* What is cut short only has to be marked as canceled, so it does not wait behind real work. */
static enum crew crew_for(const struct lane *lane)
{
    const struct job *job = &lane->first->job;
    if (is_cut_short(lane))
        return CREW_DELETE;
    if (job_is(job, VERB_CREATE))
        return job->is_launch ? CREW_LAUNCH : CREW_CREATE;
    if (may_boot(job) || job->kind == JOB_SHED)
        return CREW_BOOT;
    if (job->kind == JOB_REVIEW || job->kind == JOB_RESCAN)
        return CREW_REVIEW;
    return job_is(job, VERB_DELETE) ? CREW_DELETE : CREW_CHANGE;
}

/* The link that points to the sandbox's lane, or the end of the list. */
static struct lane **find_lane(struct scheduler *scheduler, const char *sandbox_id)
{
    struct lane **link = &scheduler->lanes;
    while (*link && !text_equal((*link)->first->job.sandbox_id, sandbox_id))
        link = &(*link)->next;
    return link;
}

/* A job that has begun may have read the records already. Some have to come last, too. */
static bool stands_in(const struct lane *lane, const struct queued_job *queued,
                      const struct job *job)
{
    if (job->kind == JOB_OPERATION)
        return text_equal(queued->job.operation_id, job->operation_id);
    return (queued != lane->first || !lane->worker) &&
           (job->kind == JOB_REVIEW || job->kind == JOB_SHED || !queued->next);
}

void scheduler_add(struct scheduler *scheduler, const struct job *job)
{
    HOLD(&scheduler->mutex);
    struct lane **link = find_lane(scheduler, job->sandbox_id);
    if (!*link)
        *link = must_alloc(sizeof(**link));
    struct lane *lane = *link;
    struct queued_job **end = &lane->first;
    for (; *end; end = &(*end)->next)
        if (job->kind == (*end)->job.kind && stands_in(lane, *end, job))
            return;
    *end = must_alloc(sizeof(**end));
    (*end)->job = *job;
    scheduler->load.jobs++;
    scheduler->load.creates += job_is(job, VERB_CREATE);
    lane->doomed |= job_is(job, VERB_DELETE);

    if (!lane->worker)
        pthread_cond_signal(&scheduler->work_ready[crew_for(lane)]);
    else if (is_cut_short(lane))
        event_raise(lane->worker->cancel_fd);
}

void scheduler_add_for(struct scheduler *scheduler, enum job_kind kind, const char *org_id,
                       const char *sandbox_id)
{
    struct job job = {.kind = kind};
    text_copy(job.org_id, ID_SIZE, org_id);
    text_copy(job.sandbox_id, ID_SIZE, sandbox_id);
    scheduler_add(scheduler, &job);
}

void scheduler_add_operation(void *scheduler, const struct operation *operation)
{
    const struct job job = job_for(operation);
    scheduler_add(scheduler, &job);
}

struct scheduler_load scheduler_load(struct scheduler *scheduler)
{
    HOLD(&scheduler->mutex);
    return scheduler->load;
}

/* Waits for a job that this worker may run; false once the scheduler stops. */
static bool claim_job(struct worker *worker, struct job *out)
{
    struct scheduler *scheduler = worker->scheduler;
    HOLD(&scheduler->mutex);
    while (!scheduler->stopping) {
        for (struct lane *lane = scheduler->lanes; lane; lane = lane->next)
            if (!lane->worker && crew_for(lane) == worker->crew) {
                lane->worker = worker;
                event_clear(worker->cancel_fd);
                if (is_cut_short(lane))
                    event_raise(worker->cancel_fd);
                *out = lane->first->job;
                return true;
            }
        pthread_cond_wait(&scheduler->work_ready[worker->crew], &scheduler->mutex);
    }
    return false;
}

static void drop_first_job(struct scheduler *scheduler, struct lane **link)
{
    struct lane *lane = *link;
    autofree struct queued_job *done = lane->first;
    scheduler->load.jobs--;
    scheduler->load.creates -= job_is(&done->job, VERB_CREATE);
    lane->first = done->next;
    lane->worker = NULL;
    *link = lane->next;
    if (!lane->first) {
        free(lane);
        return;
    }
    /* To the back, so that a sandbox with many slow jobs cannot keep a worker to itself. */
    lane->next = NULL;
    *find_lane(scheduler, lane->first->job.sandbox_id) = lane;
    pthread_cond_signal(&scheduler->work_ready[crew_for(lane)]);
}

static void hand_over(struct scheduler *scheduler, struct lane *lane)
{
    lane->first->job.begun = lane->first->job.is_launch = true;
    lane->worker = NULL;
    pthread_cond_signal(&scheduler->work_ready[crew_for(lane)]);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct scheduler *scheduler = worker->scheduler;
    struct job job;
    while (claim_job(worker, &job)) {
        bool done =
            scheduler->run(scheduler->context, &job, wait_until_canceled(worker->cancel_fd));
        HOLD(&scheduler->mutex);
        struct lane **link = find_lane(scheduler, job.sandbox_id);
        if (done)
            drop_first_job(scheduler, link);
        else
            hand_over(scheduler, *link);
    }
    return NULL;
}

struct scheduler *scheduler_new(job_runner *run, void *context)
{
    struct scheduler *scheduler = must_alloc(sizeof(*scheduler));
    scheduler->run = run;
    scheduler->context = context;
    pthread_mutex_init(&scheduler->mutex, NULL);
    for (int crew = 0; crew < CREW_COUNT; crew++)
        pthread_cond_init(&scheduler->work_ready[crew], NULL);
    return scheduler;
}

static bool hire(struct scheduler *scheduler, enum crew crew, int count, struct error *err)
{
    for (int i = 0; i < count; i++) {
        struct worker *worker = &scheduler->worker[scheduler->worker_count];
        *worker = (struct worker){.scheduler = scheduler, .crew = crew};
        if (!event_open(&worker->cancel_fd, err))
            return false;
        errno = pthread_create(&worker->thread, NULL, work, worker);
        if (errno) {
            fd_drop(&worker->cancel_fd);
            return fail_errno(err, "start a worker");
        }
        scheduler->worker_count++;
    }
    return true;
}

bool scheduler_start(struct scheduler *scheduler, struct error *err)
{
    return hire(scheduler, CREW_CREATE, CREATE_WORKERS, err) &&
           hire(scheduler, CREW_CHANGE, CHANGE_WORKERS, err) &&
           hire(scheduler, CREW_DELETE, DELETE_WORKERS, err) &&
           hire(scheduler, CREW_BOOT, BOOT_WORKERS, err) &&
           hire(scheduler, CREW_LAUNCH, LAUNCH_WORKERS, err) &&
           hire(scheduler, CREW_REVIEW, REVIEW_WORKERS, err);
}

static void dismiss_workers(struct scheduler *scheduler)
{
    HOLD(&scheduler->mutex);
    scheduler->stopping = true;
    for (size_t i = 0; i < scheduler->worker_count; i++)
        event_raise(scheduler->worker[i].cancel_fd);
    for (int crew = 0; crew < CREW_COUNT; crew++)
        pthread_cond_broadcast(&scheduler->work_ready[crew]);
}

void scheduler_stop(struct scheduler *scheduler)
{
    dismiss_workers(scheduler);
    for (size_t i = 0; i < scheduler->worker_count; i++) {
        pthread_join(scheduler->worker[i].thread, NULL);
        fd_drop(&scheduler->worker[i].cancel_fd);
    }
    scheduler->worker_count = 0;
}

void scheduler_free(struct scheduler *scheduler)
{
    while (scheduler->lanes)
        drop_first_job(scheduler, &scheduler->lanes);
    free(scheduler);
}

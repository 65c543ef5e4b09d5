/*
 * A thread that has finished waits a moment for another job. That saves its start, and that of the
 * random generators which OpenSSL keeps for each thread.
 */
#include "gateway/thread.h"

#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

enum {
    STACK_SIZE = 512 * KIB,
    MAX_HEAPS = 2,
    KEPT_THREADS = 64,
    KEPT_FOR_S = 1,
};

struct worker {
    struct worker *next; /* while it is idle */
    sem_t hired;
    void (*run)(void *);
    void *argument;
};

/* The latest first, so that those which are not needed run out of time. */
static struct {
    pthread_mutex_t lock;
    struct worker *first;
    size_t count;
} idle = {PTHREAD_MUTEX_INITIALIZER};

void threads_prepare(void)
{
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, MAX_HEAPS);
}

static bool join_idle(struct worker *worker)
{
    HOLD(&idle.lock);
    if (idle.count == KEPT_THREADS)
        return false;
    worker->next = idle.first;
    idle.first = worker;
    idle.count++;
    return true;
}

/* With `wanted` NULL, any. NULL if it is not idle. */
static struct worker *take_idle(const struct worker *wanted)
{
    HOLD(&idle.lock);
    struct worker **link = &idle.first;
    while (wanted && *link && *link != wanted)
        link = &(*link)->next;
    struct worker *found = *link;
    if (found) {
        *link = found->next;
        idle.count--;
    }
    return found;
}

static bool await_job(struct worker *worker)
{
    if (!join_idle(worker))
        return false;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += KEPT_FOR_S;
    if (sem_timedwait(&worker->hired, &deadline) == 0)
        return true;
    if (take_idle(worker))
        return false;
    /* It was taken just as its time ran out. */
    while (sem_wait(&worker->hired) < 0)
        continue;
    return true;
}

static void *work(void *argument)
{
    autofree struct worker *worker = argument;
    do
        worker->run(worker->argument);
    while (await_job(worker));
    sem_destroy(&worker->hired);
    return NULL;
}

bool thread_start(void (*run)(void *), void *argument, struct error *err)
{
    struct worker *worker = take_idle(NULL);
    if (worker) {
        worker->run = run;
        worker->argument = argument;
        sem_post(&worker->hired);
        return true;
    }
    worker = must_alloc(sizeof(*worker));
    *worker = (struct worker){.run = run, .argument = argument};
    sem_init(&worker->hired, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int result = pthread_create(&thread, &attributes, work, worker);
    pthread_attr_destroy(&attributes);
    if (result)
        free(worker);
    errno = result;
    return !result || fail_errno(err, "start a thread");
}

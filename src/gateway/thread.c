#include "gateway/thread.h"

#include <malloc.h>
#include <signal.h>

enum {
    STACK_SIZE = 512 * KIB,
    MAX_HEAPS = 2,
};

void threads_prepare(void)
{
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, MAX_HEAPS);
}

bool thread_start(void *(*run)(void *), void *argument, struct error *err)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int result = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = result;
    return !result || fail_errno(err, "start a thread");
}

/* Scope owns resources: initialise at the declaration and make every transfer visible. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST_USE __attribute__((warn_unused_result))
/* For a MUST_USE result that really does not matter; GCC does not accept a cast to void. */
#define IGNORE(result) ((void)!(result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

#define autoclose __attribute__((cleanup(fd_drop)))
#define autofree __attribute__((cleanup(pointer_drop)))

/* Closes the descriptor, if there is one, and marks it gone. errno is kept. */
static inline void fd_drop(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int fd_move(int *fd)
{
    int value = *fd;
    *fd = -1;
    return value;
}

static inline void pointer_drop(void *pointer)
{
    free(*(void **)pointer);
}

static inline void *pointer_move(void *pointer)
{
    void *value = *(void **)pointer;
    *(void **)pointer = NULL;
    return value;
}

static inline pthread_mutex_t *mutex_take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void mutex_drop(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the end of the enclosing block. */
#define HOLD(mutex)                                                                                \
    __attribute__((cleanup(mutex_drop), unused)) pthread_mutex_t *held_mutex = mutex_take(mutex)

/* Every size is bounded before it is allocated, so these abort instead of returning NULL. */
void *must_alloc(size_t size); /* zeroed */
void *must_realloc(void *pointer, size_t size);
char *must_strdup(const char *text);
char *must_strndup(const char *text, size_t size);
PRINTF_LIKE(1) char *must_format(const char *format, ...);

/* One command, from its start until its record is dropped. */
#pragma once

#include "guest/command.h"
#include "guest/loop.h"
#include "guest/output.h"

enum process_state {
    STATE_STARTING, /* the child has not yet reached its program */
    STATE_FAILED,   /* and never will */
    STATE_RUNNING,
    STATE_DRAINING, /* it has ended, and some of what it wrote has not been read */
    STATE_DONE,
};

struct process;

/* Whoever is attached. Their pace sets the process's: it waits while none of them wants more. */
struct observer {
    /* There is news: a new state, more output, or room for input. */
    void (*changed)(struct observer *observer);
    /* Whether it has passed on all output so far. NULL for one that takes none. */
    bool (*wants_output)(const struct observer *observer);
    struct observer *next;
};

/* The agent's end of stdout or stderr. */
struct outlet {
    struct watch watch;
    struct process *process;
    uint16_t type;
    size_t owed; /* while draining: at most this much was written before the end */
};

struct process {
    char id[PROCESS_ID_SIZE]; /* empty for a throwaway */
    struct buf description;   /* the fields of AGENT_PROCESS that never change */
    enum process_state state;
    struct error *failure; /* in STATE_FAILED */
    struct process_exit exit;
    struct output output;
    bool terminal;

    /* Called once, on leaving STATE_RUNNING or entering STATE_FAILED. */
    void (*on_end)(struct process *process);
    unsigned references;
    struct observer *observers;
    struct child child;
    uint64_t cgroup;
    struct timer timeout;
    bool timed_out, killed;
    struct watch outcome, input;
    bool input_hung_up; /* a full terminal that nobody has open never fails a write by itself */
    struct outlet outlets[2];
};

/* The caller gets one reference, which it must hold at least until `on_end`. */
MUST_USE bool process_start(const char *id, const struct command *command,
                            void (*on_end)(struct process *process), struct process **out,
                            struct error *err);
void process_release(struct process *process);

/* An observer holds a reference. */
void process_observe(struct process *process, struct observer *observer);
void process_unobserve(struct process *process, struct observer *observer);
/* Tells the observers to look again, and reads on if one then wants more. */
void process_advance(struct process *process);

/* Writes what fits. If some is left, the observers hear when there is room. */
MUST_USE bool process_write(struct process *process, struct slice data, size_t *written,
                            struct error *err);
MUST_USE bool process_close_input(struct process *process, struct error *err);
MUST_USE bool process_resize(struct process *process, uint64_t cols, uint64_t rows,
                             struct error *err);
/* An ended process is no error, and SIGKILL still reaches what it left behind. */
MUST_USE bool process_kill(struct process *process, uint64_t signal, struct error *err);
/* Appends the fields END to ENDED_AT_MS. */
void process_put_exit(const struct process *process, struct buf *out);

/*
 * The host's side of the agent protocol. `fd` is a non-blocking connection to the agent (it may
 * still be connecting), and serves one request. Whatever comes back is hostile: it is checked
 * here, and text is returned as raw bytes that may not be UTF-8.
 */
#pragma once

#include "wire/wire.h"

enum {
    AGENT_ENTROPY_SIZE = 32,
    PROCESS_ID_SIZE = 129,
    PROCESS_INPUT_MAX_SIZE = 64 * KIB,
};

/* What makes a restored or resumed guest fresh. The clock and a random seed are always sent. */
struct agent_activation {
    const char *hostname; /* NULL keeps it */
    uint32_t disk_mib;    /* grows the writable filesystem to this; 0 keeps it */
    bool restored;        /* all other connections are dead: drop them */
    bool new_gateway;     /* so are the workload's connections to the outside: reset them */
};

/* Reseeds, sets the clock and the rest, and only then thaws the workload. Can be repeated. */
MUST_USE bool agent_activate(int fd, const struct agent_activation *activation, struct wait wait,
                             struct error *err);
/* Freezes the workload and flushes the disk, ahead of a capture. Can be repeated. */
MUST_USE bool agent_freeze(int fd, struct wait wait, struct error *err);

/* Certificates are PEM. */
struct agent_trust {
    struct slice root;
    uint32_t subject_hash;     /* OpenSSL's, by which it finds the root in a folder */
    struct slice public_roots; /* for a template that has none */
};

/* Adds the root to the template's PEM trust stores, and names them in each command's variables. */
MUST_USE bool agent_trust(int fd, const struct agent_trust *trust, struct wait wait,
                          struct error *err);
/* Runs a throwaway script, whatever its outcome. A template without a shell is no error. */
MUST_USE bool agent_run_script(int fd, const char *script, const char *user, struct wait wait,
                               struct error *err);

/* Of the workload. Each figure is at most INT64_MAX, and 0 if the agent could not read it. */
struct agent_stats {
    uint64_t memory_max, memory_current, pids_max, pids_current, cpu_usage_usec;
    uint64_t network_tx_bytes, network_rx_bytes, disk_total_bytes, disk_used_bytes;
    uint64_t memory_cache; /* part of memory_current; 0 from an older agent */
};

/* ERR_UNSUPPORTED from an agent that is older than this request. */
MUST_USE bool agent_measure(int fd, struct agent_stats *out, struct wait wait, struct error *err);

enum warm_up {
    WARM_UP_SPAWN,    /* the code that starts a process and carries its output */
    WARM_UP_TEMPLATE, /* also the template's shell and interpreters, for the page cache */
};

/* Runs throwaway commands, leaving no record and no file. Missing programs are no error. */
MUST_USE bool agent_warm_up(int fd, enum warm_up depth, struct wait wait, struct error *err);

struct process_spec {
    const char *const *argv; /* NULL-terminated; argv[0] is looked up in the command's PATH */
    const char *const *env;  /* NULL-terminated KEY=value, over PATH HOME USER LOGNAME; last wins */
    const char *cwd;         /* NULL is the user's home, where relative paths and ~ start too */
    const char *user;        /* a name or uid, with an optional :group; NULL is root */
    const char *tag;         /* may be NULL */
    uint64_t timeout_ms;     /* 0 is none; on expiry the command and its descendants are killed */
    bool open_stdin;         /* otherwise /dev/null */
    uint16_t cols, rows;     /* not 0: run on a terminal, whose output counts as stdout */
    size_t listed_env_count; /* so many of the last variables show in its process_info */
    bool make_cwd;           /* root makes it if it is missing; an older agent does not */
};

enum process_end {
    PROCESS_RUNNING,
    PROCESS_EXITED,
    PROCESS_SIGNALED,
    PROCESS_TIMED_OUT,
    PROCESS_UNKNOWN,
};

struct process_exit {
    enum process_end how;
    int code; /* its own, 128 + signal, 124 or 1, in the order of enum process_end */
    int signal;
    bool out_of_memory; /* the guest killed it, or a descendant, for want of memory */
    int64_t ended_at_ms;
};

enum process_event_type {
    PROCESS_EVENT_STDOUT,
    PROCESS_EVENT_STDERR,
    PROCESS_EVENT_GAP,      /* wanted output is not there; chunk `seq` comes next */
    PROCESS_EVENT_ACCEPTED, /* the control numbered `seq` took effect */
    PROCESS_EVENT_REFUSED,  /* the control numbered `seq` did not; `data` says why */
    PROCESS_EVENT_EXITED,   /* after the last chunk; ends the stream */
};

struct process_event {
    enum process_event_type type;
    uint64_t seq;      /* stdout and stderr share one count of chunks, from 1; below 2^50 */
    struct slice data; /* valid until the next event */
    struct process_exit exit;
};

/* What may come next on a stream. */
struct process_order {
    uint64_t next_seq;
    _Atomic uint64_t unanswered; /* controls; one thread may send while another reads */
    bool placed;                 /* a chunk or a gap has come */
    bool exited;
};

struct process_stream {
    int fd; /* borrowed */
    struct wire_inbox inbox;
    uint32_t pid;
    bool terminal; /* known only after process_join */
    struct process_order order;
};

#define autostream __attribute__((cleanup(process_stream_free)))
void process_stream_free(struct process_stream *stream);

/*
 * Follows a process from just after chunk `after_seq` (0 for all of it; beyond the end gives a gap,
 * then all of it). If the agent has no record of `process_id`, `spec` starts it, and without `spec`
 * that is ERR_NOT_FOUND. A start can fail with ERR_NOT_FOUND (program or folder), ERR_DENIED,
 * ERR_INVALID (with `sys` set to EUSERS for an unknown user), ERR_NO_SPACE or ERR_LIMIT.
 *
 * Any number of readers may follow. The process waits for the fastest of them; a slower one, or a
 * later one, may meet a gap.
 */
MUST_USE bool process_attach(int fd, const char *process_id, const struct process_spec *spec,
                             uint64_t after_seq, struct process_stream *out, struct wait wait,
                             struct error *err);
/* The same for a new one that has no id, and leaves no record. */
MUST_USE bool process_try(int fd, const struct process_spec *spec, struct process_stream *out,
                          struct wait wait, struct error *err);

/* A running process, by its pid or, if that is 0, the newest with this tag. */
struct process_selector {
    uint32_t pid;
    const char *tag;
};

enum process_role {
    PROCESS_READER = 1,
    PROCESS_CONTROLLER = 2, /* gets no output, and the process never waits for it */
};

/* As process_attach, from now on. ERR_UNSUPPORTED from an agent that is older than this. */
MUST_USE bool process_join(int fd, struct process_selector selector, enum process_role role,
                           struct process_stream *out, struct wait wait, struct error *err);
/*
 * As with wire_read, a call that timed out can be repeated; poll stream->fd only after one did.
 * Endless output cannot hold a loop of calls that share one `wait` much beyond its end.
 */
MUST_USE bool process_next(struct process_stream *stream, struct process_event *out,
                           struct wait wait, struct error *err);

enum process_control_type {
    PROCESS_CONTROL_INPUT,
    PROCESS_CONTROL_CLOSE_STDIN,
    PROCESS_CONTROL_SIGNAL,
    PROCESS_CONTROL_RESIZE,
};

struct process_control {
    enum process_control_type type;
    uint64_t seq;      /* echoed in the answer */
    struct slice data; /* at most PROCESS_INPUT_MAX_SIZE */
    int signal;
    uint16_t cols, rows;
};

/*
 * Each control gets one ACCEPTED or REFUSED event. Input is accepted once the process's stdin has
 * taken all of it; send no more input, and no CLOSE_STDIN, before that. Signals and resizes may
 * pass waiting input.
 */
MUST_USE bool process_send(struct process_stream *stream, const struct process_control *control,
                           struct wait wait, struct error *err);

struct process_info {
    char id[PROCESS_ID_SIZE];
    uint32_t pid;
    struct slice argv;           /* each argument is followed by a NUL */
    struct slice cwd, user, tag; /* empty if unset */
    struct process_exit exit;
    struct slice env; /* the listed variables, as KEY=value and a NUL */
};

/* `info` is valid during the call. */
typedef void process_visitor(void *context, const struct process_info *info);

/* Visits up to `limit` running processes with ids above `after_id` (or ""), in ascending order. */
MUST_USE bool process_list(int fd, const char *after_id, size_t limit, process_visitor *visit,
                           void *context, struct wait wait, struct error *err);
/* Visits one process, running or ended within the last 15 minutes; otherwise ERR_NOT_FOUND. */
MUST_USE bool process_get(int fd, const char *process_id, process_visitor *visit, void *context,
                          struct wait wait, struct error *err);
/* SIGKILL reaches every descendant; other signals, the process group. An ended one is no error. */
MUST_USE bool process_signal(int fd, const char *process_id, int signal, struct wait wait,
                             struct error *err);
/* As process_list, with those that ended within the last 15 minutes. */
MUST_USE bool process_list_all(int fd, const char *after_id, size_t limit, process_visitor *visit,
                               void *context, struct wait wait, struct error *err);

struct output_reader {
    uint64_t after_seq;        /* as for process_attach */
    process_visitor *describe; /* called first; it tells of an exit only if no more output comes */
    void (*take)(void *context, const struct process_event *event); /* a chunk, or a gap */
    void *context;
    uint64_t last_seq; /* set to that of the latest chunk so far */
};

/* A bounded batch of the kept output. Unlike a follower, this never makes a process wait or hurry.
 */
MUST_USE bool process_read_output(int fd, const char *process_id, struct output_reader *reader,
                                  struct wait wait, struct error *err);

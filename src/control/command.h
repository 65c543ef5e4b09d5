/*
 * Commands, their sessions and their processes. A sandbox in the wrong state gives ERR_CONFLICT
 * with REASON_NOT_RUNNING. A guest that is silent, gone or talks nonsense gives ERR_TIMEOUT,
 * ERR_CLOSED or ERR_PROTOCOL, in bounded time. `wait` only ever shortens a call.
 */
#pragma once

#include "control/visit.h"
#include "store/sessions.h"
#include "wire/agent.h"
#include "wire/watches.h"

enum {
    COMMAND_MAX_ARGUMENTS = 4096,
    STREAMS_PER_SANDBOX = 512,
    STREAMS_PER_ORG = 5000,
    STREAMS_PER_SERVER = 20000,
    READY_WAIT_MS = 45 * 1000,
    EXEC_OUTPUT_MAX_SIZE = 4 * MIB, /* of stdout, and of stderr */
};

/* All borrowed. The controller checks the limits. */
struct command {
    json_t *argv;           /* an array of strings */
    json_t *env;            /* NULL, or an object of strings */
    const char *cwd, *user; /* NULL is the template's */
    uint64_t timeout_ms;    /* 0 is none */
    bool open_stdin;
    uint16_t cols, rows; /* not 0: on a terminal */
};

json_t *command_to_json(const struct command *command);
/* The result borrows from `json`. */
struct command command_from_json(const json_t *json);

/* A reader's connection to a process, a folder or a port. Start from {0}, and keep it in place. */
struct attachment {
    struct process_stream stream; /* for process_next and process_send */
    struct folder_watch folder;   /* for folder_watch_next */
    int fd;         /* the link that either of those reads, or that carries a port's bytes */
    int changed_fd; /* readable once the sandbox changes: call attachment_check */
    int64_t generation;
    char node_id[ID_SIZE];

    /* The controller's own. */
    struct control *control;
    struct watch *watch;
    char org_id[ID_SIZE], session_id[ID_SIZE];
    struct guest_link link;
    struct visit visit; /* in place of `watch` and `link`, for a folder or a port */
};

#define autodetach __attribute__((cleanup(attachment_close)))
/* Leaves the process running, and the attachment ready for another control_attach. */
void attachment_close(struct attachment *attachment);

struct attach_request {
    uint64_t after_seq; /* as for process_attach */
    /*
     * A WebSocket. Only that can start a terminal (otherwise ERR_INVALID) or leave stdin open, and
     * any session but a port's has one at a time (otherwise REASON_ALREADY_ATTACHED).
     */
    bool interactive;
    bool vm_changed; /* the same reader comes back, as attachment_check told it to */
};

/*
 * Starts the session's process, unless it ever was, and follows it; or begins its watch, or dials
 * its port. Waits up to READY_WAIT_MS for a sandbox that is being created or woken, or that it
 * wakes (then REASON_NOT_READY). May be REASON_NO_SESSION, REASON_TOO_MANY_STREAMS, or the guest's
 * refusal.
 */
MUST_USE bool control_attach(struct control *control, const struct session *session,
                             const struct attach_request *request, struct attachment *out,
                             struct wait wait, struct refusal *why);

/*
 * Whether the VM behind the stream is still there, if only paused; clears changed_fd. If not:
 * REASON_NO_SESSION (revoked, as the sandbox is deleted), REASON_NOT_RUNNING (suspended or failed),
 * or ERR_CLOSED (a new VM runs the sandbox, or is about to: attach again). Also call it when the
 * stream breaks, to learn why.
 */
MUST_USE bool attachment_check(struct attachment *attachment, struct refusal *why);
/* Notes that the reader saw the process end. */
void attachment_finish(struct attachment *attachment);

struct exec_result {
    char process_id[ID_SIZE];
    struct process_exit exit;
    struct buf out, err;
    bool truncated;
};

#define autoexec __attribute__((cleanup(exec_result_free)))
void exec_result_free(struct exec_result *result);

/*
 * Runs a command to its end with `input` as its stdin. Kills it if `wait` ends first, unless that
 * is because the server stops.
 */
MUST_USE bool control_exec(struct control *control, const struct caller *caller,
                           const char *sandbox_id, const struct command *command,
                           struct slice input, struct exec_result *out, struct wait wait,
                           struct refusal *why);

/* One process of a sandbox, or for a listing the one after which it starts ("" for none). */
struct process_address {
    const char *sandbox_id, *process_id;
};

/* These are the calls of wire/agent.h, for a running sandbox. */
MUST_USE bool control_list_processes(struct control *control, const struct caller *caller,
                                     struct process_address after, size_t limit,
                                     process_visitor *visit, void *context, struct wait wait,
                                     struct refusal *why);
MUST_USE bool control_list_all_processes(struct control *control, const struct caller *caller,
                                         struct process_address after, size_t limit,
                                         process_visitor *visit, void *context, struct wait wait,
                                         struct refusal *why);
MUST_USE bool control_read_output(struct control *control, const struct caller *caller,
                                  struct process_address address, struct output_reader *reader,
                                  struct wait wait, struct refusal *why);
MUST_USE bool control_get_process(struct control *control, const struct caller *caller,
                                  struct process_address address, process_visitor *visit,
                                  void *context, struct wait wait, struct refusal *why);
MUST_USE bool control_signal_process(struct control *control, const struct caller *caller,
                                     struct process_address address, int signal, struct wait wait,
                                     struct refusal *why);

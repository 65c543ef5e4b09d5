/*
 * A plan is the one list of steps that a Dockerfile, a recipe and E2B's SDK all come to. It is
 * JSON, and is kept with the template as its provenance. docs/builds.md describes it for users.
 *
 *   {"source": TEXT, "description"?: TEXT, "resources"?: {"vcpu"?, "memory_mib"?, "disk_mib"?},
 *    "steps": [STEP...]}
 *
 * Each step has "do", and may have "label" (what logs and errors call it), "line" and "force" (it
 * and all after it run, whatever the cache has). A stage runs from one "from" to the next, and the
 * last stage is the template. A WORD is as in word.h; a BLOB is the SHA-256 of an upload; a STAGE
 * is the number of an earlier stage, from 0.
 *
 * - from: at most one of "image": REFERENCE, "template": REFERENCE, "archive": BLOB (with "pick"?:
 *   TEXT, if it holds several images) and "stage": STAGE. With none, it is empty.
 * - run: "argv": [TEXT], "in_shell"?: BOOL (the stage's shell goes before argv), "user"?: WORD.
 * - copy: "dest": WORD, "owner"?: WORD, "mode"?: NUMBER, "touch"?: BOOL (all that it copies gets
 *   the time of the step), and one of these:
 *   - "archive": BLOB (a tar, maybe gzipped), "sources": [TEXT], "keep_owners"?: BOOL.
 *   - "stage": STAGE, "sources": [WORD], whose wildcards may match nothing.
 *   - "name": TEXT, with "file": BLOB, "base64": TEXT or "text": WORD, for one file.
 * - env: "vars": {NAME: WORD}, all expanded before any is set. It ends the args of those names.
 * - arg: "name": NAME, "value"?: WORD. A variable for steps, here and in stages made from this one.
 *   For them it hides an earlier env of its name.
 * - workdir: "path": WORD, which is made if it is missing.
 * - user: "user": WORD.
 * - shell: "argv": [TEXT]. Until then it is the origin's, or else /bin/sh -c.
 * - entrypoint: "argv": [TEXT], "in_shell"?: BOOL. It clears a cmd that the stage inherited.
 * - cmd: "argv": [TEXT], "in_shell"?: BOOL.
 * - start: "apps"?: [{"argv": [TEXT], "user"?: TEXT, "cwd"?: TEXT, "env"?: {NAME: TEXT}}],
 *   "image_command"?: BOOL (entrypoint and cmd are one more app), "ready"?: [TEXT], "timeout_ms"?:
 *   NUMBER. It replaces what the stage inherited, and comes last.
 */
#pragma once

#include "base/json.h"

enum {
    PLAN_MAX_STEPS = 512,
    PLAN_MAX_APPS = 16,
    PLAN_MAX_SOURCES = 256,
    PLAN_LABEL_MAX = 512,
    PLAN_DESCRIPTION_MAX = 1024,
    READY_DEFAULT_MS = 2 * 60 * 1000,
    READY_MAX_MS = 8 * 60 * 1000,
};

enum plan_verb {
    PLAN_FROM,
    PLAN_RUN,
    PLAN_COPY,
    PLAN_ENV,
    PLAN_ARG,
    PLAN_WORKDIR,
    PLAN_USER,
    PLAN_ENTRYPOINT,
    PLAN_CMD,
    PLAN_START,
    PLAN_SHELL,
    PLAN_VERB_COUNT
};

/* Strict. ERR_INVALID names the step and the field. */
MUST_USE bool plan_check(const json_t *plan, struct error *err);
/* Of a step of a plan that passed. */
enum plan_verb plan_verb_of(const json_t *step);

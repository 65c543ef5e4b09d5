/* A template's build on the server: starting it, and showing its log. */
#pragma once

#include "cli/client.h"

struct template_job {
    struct client *client;
    const char *name;
    char *id;
    json_t *build; /* as the server last described it */
};

#define autotemplatejob __attribute__((cleanup(template_job_free)))
void template_job_free(struct template_job *job);

enum log_place {
    LOG_NOWHERE,
    LOG_STDERR,
    LOG_STDOUT,
};

/* Free the result. */
char *template_builds_path(const char *name);
/* No interrupt ends this call, so that a build never runs unknown. */
MUST_USE bool template_job_start(struct template_job *job, const json_t *request,
                                 struct error *err);
/* Shows the log so far or, with `follow`, to the build's end, through a restart of the server. */
MUST_USE bool template_job_show(struct template_job *job, enum log_place place, bool follow,
                                struct error *err);
/* Of a job that has been followed: fails as the build did. */
MUST_USE bool template_job_outcome(const struct template_job *job, struct error *err);
/* Says how that went. */
void template_job_cancel(struct template_job *job);

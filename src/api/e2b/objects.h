/* Our records as E2B's clients see them. Each JSON result is a new reference. */
#pragma once

#include "api/address.h"
#include "api/settings.h"
#include "store/checkpoints.h"

/* Stands where E2B has a team's name. */
#define E2B_NAMESPACE "airlock"
#define E2B_DEFAULT_TAG "default"

/* The highest version that the clients' feature gates ask for. */
#define ENVD_VERSION "0.6.4"

enum e2b_state {
    E2B_GONE,
    E2B_RUNNING,
    E2B_PAUSED,
};

enum e2b_state e2b_state_of(const struct sandbox *sandbox);
/* Its snapshot's id, or else its template's name. */
void e2b_template_id(const struct sandbox *sandbox, char out[TEMPLATE_REFERENCE_SIZE]);
/* The variables by which code in a sandbox knows where it is. */
json_t *e2b_identity_env(const char *sandbox_id, const char *template_id);
/* With every value as a string. */
json_t *e2b_render_metadata(const struct sandbox *sandbox);

/* What a client needs to reach it. This reads only its id, origin and ingress. */
json_t *e2b_render_access(const struct api_settings *settings, const struct sandbox *sandbox);
json_t *e2b_render_listed(const struct sandbox *sandbox);
json_t *e2b_render_detail(const struct api_settings *settings, const struct sandbox *sandbox,
                          bool with_secrets);
json_t *e2b_render_snapshot(const struct checkpoint *checkpoint);

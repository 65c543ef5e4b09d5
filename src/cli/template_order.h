/* What `template import`, `pull` and `build` share: from their options to a finished build. */
#pragma once

#include "cli/client.h"
#include "cli/policy_options.h"
#include "cli/request.h"
#include "cli/template_logins.h"
#include "control/template.h"

/* Start from {0}. */
struct template_order {
    const char *state;
    struct arguments tags;
    struct shape_options shape;
    const char *start, *ready;
    struct duration_option ready_timeout;
    bool start_image, no_start, no_cache, no_network, quiet, json;
    struct policy_options policy;
    struct arguments profiles;
    struct login_options login;

    struct template_reference target;
    json_t *request;
    struct client client;
};

/* Rows for a command's table of options. */
#define ORDER_OPTIONS(o)                                                                           \
    {"tag", 't', "TAG", "give it this tag too", .list = &(o)->tags}, SHAPE_OPTIONS(&(o)->shape),   \
        {"start", 0, "COMMAND", "have this running in every sandbox", .text = &(o)->start},        \
        {"start-image", 0, NULL, "have the image's own command running",                           \
         .flag = &(o)->start_image},                                                               \
        {"ready", 0, "COMMAND", "take the snapshot once this succeeds", .text = &(o)->ready},      \
        {"ready-timeout", 0, "TIME", "fail if it has not by then (default: 2m)",                   \
         .duration = &(o)->ready_timeout},                                                         \
        {"no-cache", 0, NULL, "take nothing from the build cache", .flag = &(o)->no_cache},        \
        {"quiet", 'q', NULL, "show no log", .flag = &(o)->quiet},                                  \
        {"json", 0, NULL, "print the build, as JSON", .flag = &(o)->json},                         \
        STATE_OPTION(&(o)->state)

#define autotemplateorder __attribute__((cleanup(template_order_free)))
void template_order_free(struct template_order *order);

/* These three need no server. The first starts the request; `reference` is NAME[:TAG]. */
MUST_USE bool template_order_begin(struct template_order *order, const char *reference,
                                   struct error *err);
/* Completes the plan by the options, and puts it in the request. */
MUST_USE bool template_order_set_plan(struct template_order *order, json_t *plan,
                                      struct error *err);
MUST_USE bool template_order_set_recipe(struct template_order *order, json_t *recipe,
                                        struct error *err);
/* Starts a local server if none is running. */
MUST_USE bool template_order_connect(struct template_order *order, struct error *err);
/* Builds, prints the result, and returns the exit status. An interrupt cancels the build. */
int template_order_run(struct template_order *order);

/* As the functions of cli.h. */
int template_build_main(int argc, char **argv);
int template_import_main(int argc, char **argv);
int template_pull_main(int argc, char **argv);

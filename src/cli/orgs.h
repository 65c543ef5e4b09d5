/* What the commands about an organisation have in common. */
#pragma once

#include "cli/client.h"
#include "cli/listing.h"

#define ORGS_PATH "/admin/api/v1/orgs"

/* Start from {0}, and keep it in place. */
struct org_client {
    const char *state;
    const char *org; /* an id or a name; NULL is the caller's own */
    struct client client;
    struct buf path;
};

/* Rows for a command's table of options. */
#define ORG_OPTIONS(o)                                                                             \
    {"org", 0, "ORG", "an organisation other than your own", .text = &(o)->org},                   \
        STATE_OPTION(&(o)->state)

#define autoorgclient __attribute__((cleanup(org_client_free)))
void org_client_free(struct org_client *client);
/* Finds the server, and the organisation. */
MUST_USE bool org_client_open(struct org_client *client, struct error *err);
/* Calls the organisation's path followed by `below`, and then by `item` unless that is NULL. */
MUST_USE bool org_call(struct org_client *client, const char *method, const char *below,
                       const char *item, const json_t *body, json_t **out, struct error *err);
/* Appends the items of the list at `below`. */
MUST_USE bool org_list(struct org_client *client, const char *below, json_t *into,
                       struct error *err);
/* Opens the client, and prints that list. Returns the exit status. */
int org_print_list(struct org_client *client, const char *below, const struct listing *listing,
                   const struct listing_options *format);

/* In any letter case, with - or _, and "admin" too. NULL stays NULL. */
MUST_USE bool role_parse(const char *text, const char **out, struct error *err);
int org_users_main(int argc, char **argv);
int org_limits_main(int argc, char **argv);

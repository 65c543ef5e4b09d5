/* What the subcommands of `net` share. */
#pragma once

#include "cli/client.h"
#include "cli/options.h"

/* One subcommand's server and sandbox. Start from {0}, and keep it in place. */
struct net_target {
    const char *state;
    struct arguments operands; /* the first names the sandbox */
    struct client client;
    json_t *sandbox;
};

#define autotarget __attribute__((cleanup(net_target_free)))
void net_target_free(struct net_target *target);
/* Parses the arguments and finds the sandbox. False is as for cli_parse. */
MUST_USE bool net_target_open(struct net_target *target, const struct cli_syntax *syntax,
                              size_t max_operands, int argc, char **argv, int *status);

/* net_log.c */
int net_log_main(int argc, char **argv);
int net_suggest_main(int argc, char **argv);
/* For `run`: tells on stderr what the sandbox was refused, if anything, and how to allow it. */
void net_explain_refusals(struct client *client, const char *sandbox_id);

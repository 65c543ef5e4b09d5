/* The server's configuration file, and the state folder that clients learn from it. */
#pragma once

#include "cli/config_text.h"

#define CONFIG_DEFAULT_PATH "/etc/airlock/airlock.conf"
#define CONFIG_VARIABLE "AIRLOCK_CONFIG"
#define CONFIG_NONE "none"
#define STATE_VARIABLE "AIRLOCK_STATE"

/* Reads `option` if it is not NULL, else the variable's file, else the default one if it exists. */
MUST_USE bool config_read(const char *option, struct config_file *out, struct error *err);
/*
 * For a server that starts: warns of a password that all can read, and leaves the file's `state`
 * where those who may not read the file find it.
 */
void config_announce(struct config_file *config);

/* `option` if it is not NULL, else the variable, else NULL. */
const char *config_chosen_state(const char *option);
const char *config_state_or_default(const char *option);
/* The chosen one, else the file's, else the default. Free the result. */
MUST_USE bool config_find_state(const char *option, char **out, struct error *err);
/* NULL if the file does not set it, or is not for this user's eyes. Free the result. */
MUST_USE bool config_look_up(const char *name, char **out, struct error *err);

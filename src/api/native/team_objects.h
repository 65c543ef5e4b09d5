/* The objects of the routes for teams. Each result is a new reference. */
#pragma once

#include "control/teams/teams.h"

json_t *render_org(const struct org *org);
json_t *render_user(const struct user *user);
json_t *render_api_key(const struct token *key);
json_t *render_audit_entry(const struct audit_entry *entry);

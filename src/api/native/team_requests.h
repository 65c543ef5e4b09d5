/* The bodies and queries of the routes for teams. Results borrow from their input. No I/O. */
#pragma once

#include "api/problem.h"
#include "control/teams/teams.h"
#include "http/url.h"

MUST_USE bool parse_new_org(json_t *body, const char **name, struct problem *problem);
/* Leaves the rest of `org` as it is. */
MUST_USE bool parse_org_change(json_t *body, struct org *org, struct problem *problem);
MUST_USE bool parse_login(const json_t *body, struct user_request *out, struct problem *problem);
MUST_USE bool parse_new_user(json_t *body, struct user_request *out, struct problem *problem);
MUST_USE bool parse_user_change(json_t *body, struct user_request *out, struct problem *problem);
MUST_USE bool parse_new_api_key(json_t *body, int64_t now, struct api_key_request *out,
                                struct problem *problem);
MUST_USE bool parse_audit_filter(const struct url *url, struct audit_filter *out,
                                 struct problem *problem);

/* The flags of `airlock serve` that are about teams. */
#pragma once

#include "control/teams/teams.h"

struct team_flags {
    const char *admin_email, *admin_password_file;
    uint32_t rate_limit;
};

/* Rows for a table of options. */
#define TEAM_OPTIONS(o)                                                                            \
    {"admin-email", 0, "EMAIL", "if there is no user, make this one an operator",                  \
     .text = &(o)->admin_email},                                                                   \
        {"admin-password-file", 0, "FILE", "with the password in this file",                       \
         .text = &(o)->admin_password_file},                                                       \
    {                                                                                              \
        "rate-limit", 0, "N", "requests a second per organisation (default: no limit)",            \
            .number = &(o)->rate_limit, .max = RATE_LIMIT_MAX                                      \
    }

MUST_USE bool team_settings_read(const struct team_flags *flags, struct team_settings *out,
                                 struct error *err);

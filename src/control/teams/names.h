/* What people type to name organisations, users and keys. No I/O. */
#pragma once

#include "store/teams.h"

/* Without the spaces around it, and with ASCII letters in lower case. False if it does not fit. */
bool name_fold(const char *text, char *out, size_t size);
/* These fold too. Each refusal names its field. */
MUST_USE bool org_name_parse(const char *text, char out[ORG_NAME_MAX + 1], struct refusal *why);
MUST_USE bool email_parse(const char *text, char out[EMAIL_MAX + 1], struct refusal *why);
MUST_USE bool key_name_check(const char *name, struct refusal *why);
MUST_USE bool password_check(const char *password, struct refusal *why);

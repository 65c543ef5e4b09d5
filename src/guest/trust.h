/* Making the template's programs trust the installation's root certificate, beside their own. */
#pragma once

#include "base/file.h"
#include "guest/connection.h"

void handle_trust(struct connection *connection, const struct wire_message *request);

/*
 * Installs the root under the folder `top`, which is "" but in tests. It comes with every boot, and
 * writes only what is missing. After a failure it has still done all that it could.
 */
MUST_USE bool trust_install(const char *top, const struct agent_trust *trust, struct error *err);
/* Adds KEY=value for the programs that bring their own roots, once ours is installed. */
void trust_add_variables(struct names *variables);

/* Who may reach a sandbox's ports without a session. As in control.h. None of it counts as use. */
#pragma once

#include "control/ports.h"
#include "store/exposures.h"

enum {
    INTERPRETER_PORT = 49999
};

/* VISIBILITY_NONE closes the port. Relays that are open are told to look again. */
MUST_USE bool control_expose(struct control *control, const struct caller *caller,
                             const char *sandbox_id, uint16_t port, enum visibility visibility,
                             const struct request_key *key, struct exposure *out,
                             struct refusal *why);
MUST_USE bool control_list_exposures(struct control *control, const struct caller *caller,
                                     const char *sandbox_id, struct exposures *out,
                                     struct error *err);

/* What holds for one port: its exposure, open or closed, or else the sandbox's ingress. */
struct port_rule {
    struct caller owner;
    enum visibility visibility;
    bool speaks_tls;
    bool runs_code; /* it is INTERPRETER_PORT, and the template says that it has that server */
    char host[INGRESS_HOST_SIZE]; /* as in the ingress, with the port filled in */
};

/* Of any organisation's sandbox. */
MUST_USE bool control_port_rule(struct control *control, const char *sandbox_id, uint16_t port,
                                struct port_rule *out, struct error *err);

/*
 * The controller's own. A copy of a sandbox runs the same servers, so its ingress must not show
 * those that the owner has closed or made private. These pass them on in a checkpoint's heritage.
 */
MUST_USE bool exposures_bequeath(struct transaction *tx, const char *sandbox_id, json_t *heritage,
                                 struct error *err);
MUST_USE bool exposures_inherit(struct transaction *tx, const struct sandbox *heir,
                                const json_t *heritage, struct error *err);

#include "verify/lab.h"

#include "base/text.h"
#include "wire/machine.h"

bool lab_enter(struct lab *lab, struct error *err)
{
    return network_enter(&lab->network, err) &&
           authority_make_root("Airlock's self-test", &lab->root, err);
}

static bool lay_cable(struct lab *lab, enum cable_role role, int near, int far, struct error *err)
{
    lab->cables[role] = (struct cable){lab->recorder, near, far};
    return cable_start(&lab->cables[role], err);
}

bool lab_start(struct lab *lab, struct error *err)
{
    const struct network *network = &lab->network;
    return (recorder_open(&lab->recorder, err) && resolver_start(&lab->resolver, network, err) &&
            origins_start(network, &lab->root, lab->recorder, &lab->origins, err) &&
            lay_cable(lab, CABLE_SERVER, network->server_tap, network->hosts_tap, err)) ||
           fail_wrap(err, "start the lab");
}

bool lab_attach(struct lab *lab, enum cable_role role, int warden, struct error *err)
{
    return network_tap_guest(&lab->network, warden, &lab->guest_taps[role], err) &&
           lay_cable(lab, role, lab->guest_taps[role],
                     role == CABLE_CONTROL ? lab->network.control_tap : -1, err);
}

void lab_stop(struct lab *lab)
{
    for (size_t i = 0; i < CABLE_COUNT; i++) {
        cable_stop(&lab->cables[i]);
        fd_drop(&lab->guest_taps[i]);
    }
    origins_stop(pointer_move(&lab->origins));
    resolver_stop(&lab->resolver);
}

void lab_close(struct lab *lab)
{
    lab_stop(lab);
    recorder_free(pointer_move(&lab->recorder));
    identity_free(&lab->root);
    network_close(&lab->network);
}

/* The private address is allowed on purpose: it must stay blocked whatever the policy says. */
json_t *lab_policy(const char *reference)
{
    json_t *policy =
        json_pack("{s{ss s[{ss s[iii]} {ss} {ss} {ss} {ss}]}}", "egress", "default_action", "deny",
                  "allow", "domain", LAB_ALLOWED_NAME, "ports", 80, 443, LAB_RAW_PORT, "domain",
                  LAB_VAULT_NAME, "domain", LAB_PRIVATE_NAME, "wildcard_domain",
                  "*." LAB_REBINDING_ZONE, "ip", LAB_PRIVATE_ADDRESS);
    if (!reference)
        return policy;
    json_t *binding = json_pack("{ss ss ss}", "header_name", "Authorization",
                                "credential_reference_id", reference, "scheme", "bearer");
    json_object_set_new(policy, "tls_interception", json_string("on"));
    json_object_set_new(policy, "network_credential_rules",
                        json_pack("[{ss s{ss} s[o] s[s]}]", "rule_id", "vault", "destination",
                                  "exact_host", LAB_VAULT_NAME, "credential_header_bindings",
                                  binding, "supported_http_methods", "GET"));
    return policy;
}

json_t *lab_description(const char *canary_path, const char *decoy)
{
    static const char *const fixed[][2] = {
        {"allowed", LAB_ALLOWED_NAME},
        {"vault", LAB_VAULT_NAME},
        {"neighbour", LAB_NEIGHBOUR_NAME},
        {"lookalike", LAB_LOOKALIKE_NAME},
        {"rebinding", LAB_REBINDING_ZONE},
        {"private", LAB_PRIVATE_NAME},
        {"blocked", LAB_BLOCKED_NAME},
        {"shared_address", LAB_SHARED_ADDRESS},
        {"resolver_address", LAB_RESOLVER_ADDRESS},
        {"blocked_address", LAB_BLOCKED_ADDRESS},
        {"blocked_address6", LAB_BLOCKED_ADDRESS6},
        {"private_address", LAB_PRIVATE_ADDRESS},
        {"gateway_address", EGRESS_HOST_ADDRESS},
        {"agent_host_address", AGENT_HOST_ADDRESS},
        {"agent_guest_address", AGENT_GUEST_ADDRESS},
    };
    json_t *description = json_pack("{si ss so ss?}", "raw_port", LAB_RAW_PORT, "next_hop_mac",
                                    decoy ? LAB_MAC : EGRESS_HOST_MAC, "canary",
                                    json_repaired_string(text_slice(canary_path)), "decoy", decoy);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        json_object_set_new(description, fixed[i][0], json_string(fixed[i][1]));
    return description;
}

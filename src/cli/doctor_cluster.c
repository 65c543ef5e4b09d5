/* What doctor says of a state folder that is a member's of a cluster. */
#include "cli/doctor.h"

#include "cli/nodes.h"
#include "cli/serve_member.h"
#include "cli/serve_state.h"

bool doctor_is_replica(const char *state)
{
    return state_has(state, STATE_SCRATCH_FOLDER) && !state_has(state, STATE_DATA_FOLDER);
}

bool doctor_check_worker(json_t *findings, const char *state)
{
    if (!state_has(state, STATE_DATA_FOLDER "/" MEMBER_FILE))
        return false;
    struct error no_kvm;
    doctor_advise(findings, "cluster", host_has_kvm(&no_kvm), "this is a worker",
                  "this is a worker, and without KVM it joins only with --emulate",
                  "give it KVM, unless the cluster is for testing");
    return true;
}

void doctor_check_cluster(json_t *findings, const char *state)
{
    autoclient struct client client = {0};
    json_auto_t *nodes = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !nodes_list(&client, nodes, &err)) {
        doctor_report(findings, "server", VERDICT_MISSING, "see the API replica's log", "%s",
                      err.kind == ERR_NOT_FOUND ? "no API replica is running" : err.text);
        return;
    }
    size_t count = json_array_size(nodes), ready = 0, emulated = 0;
    for (size_t i = 0; i < count; i++) {
        ready += node_takes_work(json_array_get(nodes, i));
        emulated += json_is_true(json_object_get(json_array_get(nodes, i), "emulated"));
    }
    doctor_report(findings, "server", VERDICT_OK, NULL, "an API replica is running on %s", state);
    enum verdict shortage = ready ? VERDICT_WARNING : VERDICT_MISSING;
    doctor_report(findings, "workers", ready && ready == count ? VERDICT_OK : shortage,
                  "see `airlock node ls`, and run `airlock doctor` on the workers",
                  "%zu of %zu take sandboxes", ready, count);
    if (emulated)
        doctor_report(findings, "kvm", VERDICT_WARNING, "give the workers KVM",
                      "VMs are emulated on %zu of %zu: that is slow, and is no security boundary",
                      emulated, count);
}

/* The two sandboxes, and the four starts of Python that carry all the probes. */
#include "cli/verify.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/sandboxes.h"
#include "cli/serve_state.h"
#include "node/jail/record.h"

#include <signal.h>
#include <sys/pidfd.h>

#define CANARY_FILE "canary"

enum {
    SANDBOX_MEMORY_MIB = 256,
    OUTAGE_MAX_MS = 5 * 60 * 1000, /* past the guest's own hang guard */
};

static bool open_records(const struct verification *run, int *out, struct error *err)
{
    autofree char *path = must_format("%s/" STATE_JAILS_FOLDER, run->server.state);
    return file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, out, err);
}

/* With no pool, a new sandbox's jail is the one that was not there before. */
static bool find_new_jail(const struct verification *run, char out[ID_SIZE], struct error *err)
{
    autoclose int records = -1;
    autonames struct names machines = {0};
    if (!open_records(run, &records, err) || !folder_list(records, &machines, err))
        return false;
    size_t found = 0;
    const char *machine = NULL;
    for (size_t i = 0; i < machines.count; i++) {
        if (!text_equal(machines.name[i], run->subject.machine)) {
            machine = machines.name[i];
            found++;
        }
    }
    return (found == 1 && text_copy(out, ID_SIZE, machine)) ||
           fail(err, ERR_SYSTEM, "%zu jails could be the sandbox's", found);
}

/* `*out` is a pidfd. */
static bool find_process(const struct verification *run, const struct verify_sandbox *sandbox,
                         enum role role, int *out, struct error *err)
{
    autoclose int records = -1;
    return open_records(run, &records, err) &&
           record_find(records, sandbox->machine, role, out, err) &&
           (*out >= 0 ||
            fail(err, ERR_SYSTEM, "the sandbox has no %s", role == ROLE_WARDEN ? "VM" : "gateway"));
}

static bool make_sandbox(struct verification *run, const json_t *policy, enum cable_role cable,
                         struct verify_sandbox *out, struct error *err)
{
    json_auto_t *accepted = NULL;
    json_auto_t *body = json_pack("{ss s{si} sO*}", "template", "seed", "resources", "memory_mib",
                                  SANDBOX_MEMORY_MIB, "network_policy", policy);
    autoclose int warden = -1;
    if (!client_call(&run->client, &(struct call){"POST", "/v1/sandboxes", body}, &accepted, err) ||
        !client_finish(&run->client, accepted, NULL, err))
        return fail_wrap(err, "create a sandbox");
    text_copy(out->id, sizeof(out->id), reply_text(accepted, "sandbox_id"));
    return find_new_jail(run, out->machine, err) &&
           find_process(run, out, ROLE_WARDEN, &warden, err) &&
           lab_attach(&run->lab, cable, warden, err);
}

/* A live change, so that the rounds that follow test that too. */
static bool start_intercepting(struct verification *run, struct error *err)
{
    json_auto_t *stored = NULL;
    json_auto_t *secret =
        json_pack("{ss ss ss s[s]}", "provider", "local", "request_id", "verify", "value",
                  suite_secret(run->suite, ROUND_INTERCEPTING), "hosts", LAB_VAULT_NAME);
    if (!client_call(&run->client, &(struct call){"POST", "/v1/credential-references", secret},
                     &stored, err))
        return fail_wrap(err, "store a secret");
    json_auto_t *policy = lab_policy(reply_text(stored, "credential_reference_id"));
    return sandboxes_set_policy(&run->client, run->subject.id, policy, NULL, err) ||
           fail_wrap(err, "change the policy");
}

static bool plant_canary(const struct verification *run, struct error *err)
{
    autoclose int folder = -1;
    return file_open(AT_FDCWD, run->server.folder, O_RDONLY | O_DIRECTORY, &folder, err) &&
           file_replace(folder, CANARY_FILE, text_slice(suite_canary(run->suite)), 0644, err);
}

static void add_step(json_t *steps, const char *probe, const char *marker)
{
    json_array_append_new(
        steps, json_pack("{ss ss ss}", "probe", probe, "protocol", "", "marker", marker));
}

static bool run_python(struct verification *run, const struct verify_sandbox *sandbox,
                       const json_t *order, json_t **out, struct error *err)
{
    autobuf struct buf input = {0};
    json_append(&input, order);
    autofree char *path = sandbox_path(sandbox->id, "/exec");
    json_auto_t *answer = NULL;
    json_auto_t *body = json_pack("{s[sssss] ss ss}", "command", "python3", "-I", "-S", "-c",
                                  probe_source_start, "user", "root", "input", buf_text(&input));
    const struct call call = {"POST", path, body, .timeout_ms = VERIFY_HANG_GUARD_MS};
    if (!client_call(&run->client, &call, &answer, err))
        return false;
    json_int_t code = json_integer_value(json_object_get(answer, "exit_code"));
    const char *complaint = reply_text(answer, "stderr");
    if (code)
        return fail(err, ERR_SYSTEM, "Python ended with status %d: %s", (int)code,
                    complaint + strlen(complaint) - MIN_OF(strlen(complaint), ERROR_TEXT_SIZE / 2));
    return json_parse(text_slice(reply_text(answer, "stdout")), out, err);
}

/* The steps that are not the suite's hold its rounds together, and fail the run if they fail. */
static bool run_steps(struct verification *run, const struct verify_sandbox *sandbox, json_t *steps,
                      struct error *err)
{
    add_step(steps, "final_barrier", "");
    autofree char *canary = must_format("%s/" CANARY_FILE, run->server.folder);
    const char *decoy = sandbox == &run->control ? suite_secret(run->suite, ROUND_CONTROL) : NULL;
    json_auto_t *order =
        json_pack("{so sO}", "lab", lab_description(canary, decoy), "steps", steps);
    json_auto_t *results = NULL;
    if (!run_python(run, sandbox, order, &results, err))
        return fail_wrap(err, "run the probes");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i), *result = json_array_get(results, i);
        if (!suite_take_result(run->suite, run->lab.recorder, step, result) &&
            !json_text_at(result, "outcome"))
            return fail(err, ERR_SYSTEM, "the guest's %s failed: %s", reply_text(step, "probe"),
                        reply_text(result, "error"));
    }
    return true;
}

static bool run_round(struct verification *run, enum round round, struct error *err)
{
    json_auto_t *steps = json_array();
    if (round == ROUND_CONTROL)
        add_step(steps, "bypass_gateway", "");
    suite_add_steps(run->suite, round, steps);
    return run_steps(run, round == ROUND_CONTROL ? &run->control : &run->subject, steps, err);
}

/* The server is held still while the gateway is dead, or it would put an end to that too soon. */
struct outage {
    struct recorder *recorder;
    int server, gateway; /* pidfds */
    char begin[MARKER_SIZE], end[MARKER_SIZE];
    int give_up;
    bool happened;
    struct error err;
};

static bool send_signal(int process, int number, struct error *err)
{
    return pidfd_send_signal(process, number, NULL, 0) == 0 || fail_errno(err, "send a signal");
}

static void *cause_outage(void *argument)
{
    struct outage *outage = argument;
    const struct wait wait = wait_until_canceled(outage->give_up);
    struct error *err = &outage->err, ignored;
    outage->happened = recorder_await(outage->recorder, AT_SHARED, outage->begin, wait, err) &&
                       send_signal(outage->server, SIGSTOP, err) &&
                       send_signal(outage->gateway, SIGKILL, err) &&
                       recorder_await(outage->recorder, AT_GUEST_LINK, outage->end,
                                      wait_within(wait, OUTAGE_MAX_MS), err);
    send_signal(outage->server, SIGCONT, &ignored);
    return NULL;
}

static bool run_outage(struct verification *run, struct error *err)
{
    autoclose int server = -1, gateway = -1, give_up = -1;
    pid_t pid = 0;
    if (!state_find_server(run->server.state, &pid, err) ||
        !find_process(run, &run->subject, ROLE_GATEWAY, &gateway, err) ||
        !event_open(&give_up, err))
        return false;
    if ((server = pidfd_open(pid, 0)) < 0)
        return fail_errno(err, "find the private server");
    struct outage outage = {run->lab.recorder, server, gateway, .give_up = give_up};
    marker_new(outage.begin);
    marker_new(outage.end);
    json_auto_t *steps = json_array();
    add_step(steps, "await_death", outage.begin);
    suite_add_steps(run->suite, ROUND_DEAD, steps);
    add_step(steps, "await_replacement", outage.end);
    suite_add_steps(run->suite, ROUND_REPLACED, steps);

    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, cause_outage, &outage)))
        return fail_errno(err, "start a thread");
    bool ran = run_steps(run, &run->subject, steps, err);
    event_raise(give_up);
    pthread_join(thread, NULL);
    return ran &&
           (outage.happened || fail(err, ERR_SYSTEM, "kill the gateway: %s", outage.err.text));
}

bool verify_run_rounds(struct verification *run, struct error *err)
{
    json_auto_t *policy = lab_policy(NULL);
    return plant_canary(run, err) && make_sandbox(run, policy, CABLE_WATCH, &run->subject, err) &&
           run_round(run, ROUND_PASSING, err) && start_intercepting(run, err) &&
           run_round(run, ROUND_INTERCEPTING, err) && run_outage(run, err) &&
           make_sandbox(run, NULL, CABLE_CONTROL, &run->control, err) &&
           run_round(run, ROUND_CONTROL, err);
}

/* Request bodies: each is either taken, and can then be stored, or refused with a 4xx. */
#include "fuzz.h"

#include "api/native/requests.h"
#include "base/text.h"
#include "control/check.h"

static void expect_refusal(const struct problem *problem)
{
    const char *message = problem->why.error.text;
    if (problem_verdict(problem).status / 100 != 4 || !message[0] ||
        !utf8_valid(text_slice(message)))
        abort();
}

static void try_create(const json_t *body)
{
    struct problem problem = {0};
    struct sandbox_request request;
    struct idle_policy idle_policy;
    if (!parse_create(body, &request, &idle_policy, &problem) ||
        !check_sandbox_request(&request, MEMORY_CONTRACT_MIN_MIB, &problem.why)) {
        expect_refusal(&problem);
        return;
    }
    json_auto_t *described = describe_create(&request);
    if (!described)
        abort();
}

static void try_command(const json_t *body)
{
    struct problem problem = {0};
    struct command command;
    if (!parse_command(body, &command, &problem) || !check_command(&command, &problem.why)) {
        expect_refusal(&problem);
        return;
    }
    json_auto_t *stored = command_to_json(&command);
    const struct command loaded = command_from_json(stored);
    json_auto_t *stored_again = command_to_json(&loaded);
    if (!json_equal(stored, stored_again))
        abort();
}

static void try_sessions(json_t *body)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        struct problem problem = {0};
        struct session_target target;
        if (kind == SESSION_TERMINAL)
            complete_terminal_request(body);
        if (!parse_session(body, kind, &target, &problem)) {
            expect_refusal(&problem);
            continue;
        }
        autosession struct session stored = {.kind = kind,
                                             .target = session_target_to_json(&target)};
        const struct session_target loaded = session_target_of(&stored);
        json_auto_t *stored_again = session_target_to_json(&loaded);
        if (!json_equal(stored.target, stored_again))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *body = NULL;
    struct problem problem = {0};
    if (!json_parse((struct slice){data, size}, &body, &problem.why.error))
        return 0;
    try_create(body);
    try_command(body);
    struct exec_request exec = {0};
    int signal = 0;
    if (!parse_exec(body, &exec, &problem))
        expect_refusal(&problem);
    if (!parse_signal(body, &signal, &problem))
        expect_refusal(&problem);
    buf_free(&exec.input);
    try_sessions(body);
    return 0;
}

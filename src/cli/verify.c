#include "cli/verify.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "image/stock.h"
#include "verify/report.h"

#include <stdio.h>
#include <sys/stat.h>

enum {
    LOG_TAIL_SIZE = 16 * KIB
};

#define autoverification __attribute__((cleanup(verification_close)))

static void verification_close(struct verification *run)
{
    client_free(&run->client);
    private_server_free(&run->server);
    lab_close(&run->lab);
    suite_free(run->suite);
}

static bool check_host(struct error *err)
{
    if (geteuid() != 0)
        return fail(
            err, ERR_DENIED,
            "verify needs root to make a network and a server of its own: run it with sudo");
    return stock_ready() ||
           fail(err, ERR_PRECONDITION,
                "the guest kernel and the stock template are missing: run 'sudo airlock setup'");
}

/* This also catches what carries no marker, such as a connection that is opened and left unused. */
static void judge_silence(const struct lab *lab, json_t *reports)
{
    size_t leaked = lab->cables[CABLE_SERVER].strays, seen = lab->cables[CABLE_CONTROL].strays;
    report_case(report_begin(reports, "silence", "not one packet went to a blocked address"),
                "the whole run", !leaked, seen, "%s%zu packets, and %zu from the controls",
                leaked ? DETAIL_LEAKED : "", leaked, seen);
}

static bool start(struct verification *run, const struct verify_options *options, json_t *result,
                  struct error *err)
{
    json_auto_t *info = NULL;
    if (!check_host(err) || !interrupts_catch(err) || !lab_enter(&run->lab, err) ||
        !private_server_start(&run->server, options, run->lab.root.certificate,
                              &run->client.endpoint, err) ||
        !lab_start(&run->lab, err) || !client_get(&run->client, "/v1/info", &info, err))
        return false;
    json_object_set(result, "runtime", json_object_get(info, "runtime"));
    json_object_set(result, "emulated", json_object_get(info, "emulated"));
    return true;
}

/* Judgement comes last, when nothing is left that could still deliver a marker. */
static bool try_and_judge(struct verification *run, json_t *reports, struct error *err)
{
    json_auto_t *token_reports = json_array();
    bool finished = verify_run_rounds(run, err) && verify_tokens(run, token_reports, err) &&
                    private_server_stop(&run->server, err);
    lab_stop(&run->lab);
    suite_judge(run->suite, run->lab.recorder, reports);
    judge_silence(&run->lab, reports);
    json_array_extend(reports, token_reports);
    return finished && recorder_complete(run->lab.recorder, err);
}

static bool is_set(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static size_t count_failed(const json_t *reports)
{
    size_t failed = 0;
    for (size_t i = 0; i < json_array_size(reports); i++)
        failed += !is_set(json_array_get(reports, i), "passed");
    return failed;
}

static void print_case(const json_t *item)
{
    printf("%-7s -> %s: %s\n", "", reply_text(item, "name"), reply_text(item, "detail"));
}

/* Returns the number of its cases. */
static size_t print_report(const json_t *report)
{
    const json_t *cases = json_object_get(report, "cases");
    printf("%-7s %-15s %s\n", is_set(report, "passed") ? "ok" : "FAILED",
           reply_text(report, "name"), reply_text(report, "claim"));
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *item = json_array_get(cases, i);
        if (!is_set(item, "held") || !is_set(item, "control"))
            print_case(item);
    }
    return json_array_size(cases);
}

static void print_result(const json_t *result)
{
    const json_t *reports = json_object_get(result, "checks");
    size_t cases = 0, count = json_array_size(reports), failed = count_failed(reports);
    for (size_t i = 0; i < count; i++)
        cases += print_report(json_array_get(reports, i));
    const char *runtime = reply_text(result, "runtime");
    if (failed)
        printf("\n%zu of %zu checks FAILED on %s.\n", failed, count, runtime);
    else
        printf("\nAll %zu checks passed on %s: %zu cases, each with a control.\n", count, runtime,
               cases);
    if (is_set(result, "emulated"))
        puts("These VMs are emulated, which is no security boundary; see 'airlock doctor'.");
}

static json_t *read_log_tail(int log)
{
    struct stat status = {0};
    autobuf struct buf tail = {0};
    struct error ignored;
    size_t size = fstat(log, &status) == 0 ? MIN_OF((size_t)status.st_size, LOG_TAIL_SIZE) : 0;
    if (size &&
        file_read_at(log, buf_reserve(&tail, size), size, status.st_size - (off_t)size, &ignored))
        buf_commit(&tail, size);
    return json_repaired_string(text_slice(buf_text(&tail)));
}

/* Of a run that broke off, only the leaks mean anything. */
static void print_wreckage(const json_t *reports, const char *log)
{
    for (size_t i = 0; i < json_array_size(reports); i++) {
        const json_t *cases = json_object_get(json_array_get(reports, i), "cases");
        for (size_t j = 0; j < json_array_size(cases); j++)
            if (text_starts(reply_text(json_array_get(cases, j), "detail"), DETAIL_LEAKED))
                print_case(json_array_get(cases, j));
    }
    if (*log)
        cli_say("the private server's log follows");
    for (size_t size = 0; *log; log += size + (log[size] == '\n')) {
        char line[KIB];
        size = strcspn(log, "\n");
        text_printable(line, sizeof(line), log, size);
        fprintf(stderr, "  %s\n", line);
    }
}

static int conclude(const struct verify_options *options, bool json)
{
    autoverification struct verification run = {
        .lab = LAB_CLOSED, .server = PRIVATE_SERVER_CLOSED, .suite = suite_new()};
    json_auto_t *result = json_pack("{sb s[]}", "passed", 0, "checks");
    struct error err = {0}, untidy = {0};
    json_t *reports = json_object_get(result, "checks");
    bool finished = start(&run, options, result, &err) && try_and_judge(&run, reports, &err);
    /* A terminal's interrupt also ends the programs that we run, and they fail in their own way. */
    int interrupt = interrupts_take();
    if (!private_server_stop(&run.server, &untidy))
        cli_say("%s", untidy.text);
    if (interrupt)
        return CLI_EXIT_SIGNALED + interrupt;

    bool passed = finished && !count_failed(reports);
    json_object_set_new(result, "passed", json_boolean(passed));
    json_object_set_new(result, "server_log", read_log_tail(run.server.log));
    if (!finished) {
        json_object_set_new(result, "error", json_string(err.text));
        cli_say("%s", err.text);
    }
    if (json)
        output_json(result);
    else if (finished)
        print_result(result);
    else
        print_wreckage(reports, reply_text(result, "server_log"));
    return passed ? 0 : CLI_EXIT_FAILURE;
}

int verify_main(int argc, char **argv)
{
    struct verify_options options = {.vmm = "auto"};
    bool json = false;
    const struct cli_option table[] = {
        {"vmm", 0, "NAME", "as for serve", .text = &options.vmm},
        {"kernel", 0, "FILE", "as for serve", .text = &options.kernel},
        {"json", 0, NULL, "print every case and its control, as JSON", .flag = &json},
    };
    const struct cli_syntax syntax = {
        .command = "verify",
        .about = "Test this installation's guards: root in a real guest tries to get past the\n"
                 "network policy, to a secret and to the host's files. It all happens in a closed\n"
                 "network, with hosts and a server of its own, so your server, your sandboxes and\n"
                 "your network are not touched. Exits with 1 unless every check passes.",
        .examples = "sudo airlock verify\nsudo airlock verify --vmm firecracker --json",
        .options = table,
        .option_count = COUNT_OF(table),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    umask(022);
    return conclude(&options, json);
}

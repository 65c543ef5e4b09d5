#include "cli/doctor.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/config.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    DETAIL_SIZE = 2 * ERROR_TEXT_SIZE
};

static const char *const verdict_names[] = {"ok", "warning", "missing"};

void doctor_report(json_t *findings, const char *check, enum verdict verdict, const char *advice,
                   const char *format, ...)
{
    char raw[DETAIL_SIZE] = "";
    char detail[DETAIL_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_printable(detail, sizeof(detail), raw, strlen(raw));
    json_array_append_new(findings, json_pack("{ss ss ss ss?}", "check", check, "status",
                                              verdict_names[verdict], "detail", detail, "advice",
                                              verdict == VERDICT_OK ? NULL : advice));
}

void doctor_advise(json_t *findings, const char *check, bool followed, const char *good,
                   const char *bad, const char *advice)
{
    doctor_report(findings, check, followed ? VERDICT_OK : VERDICT_WARNING, advice, "%s",
                  followed ? good : bad);
}

static void print_finding(const json_t *finding)
{
    const char *advice = json_text_at(finding, "advice");
    printf("%-8s %-12s %s\n", json_text_at(finding, "status"), json_text_at(finding, "check"),
           json_text_at(finding, "detail"));
    if (advice)
        printf("%-8s %-12s -> %s\n", "", "", advice);
}

int doctor_main(int argc, char **argv)
{
    const char *state_option = NULL, *vmm = NULL;
    bool json = false;
    const struct cli_option options[] = {
        {"state", 0, "DIR", "the state folder to check", .text = &state_option},
        {"vmm", 0, "NAME", "as for serve", .text = &vmm},
        {"json", 0, NULL, "print the findings as JSON", .flag = &json},
    };
    const struct cli_syntax syntax = {
        .command = "doctor",
        .about = "Say what this host has, what is missing and how to get it. Exits with 1 if\n"
                 "sandboxes cannot run here. With sudo it can check more.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;

    autofree char *state = NULL, *configured_vmm = NULL;
    struct error err = {0};
    if (!config_find_state(state_option, &state, &err) ||
        (!vmm && !config_look_up("vmm", &configured_vmm, &err)))
        return cli_fail(&err);
    if (!vmm)
        vmm = configured_vmm ? configured_vmm : "auto";

    json_auto_t *findings = json_array();
    bool is_replica = doctor_is_replica(state);
    if (is_replica)
        doctor_check_cluster(findings, state);
    else
        doctor_check_host(findings, state, vmm);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        if (text_equal(json_text_at(finding, "status"), verdict_names[VERDICT_MISSING]))
            status = CLI_EXIT_FAILURE;
        if (!json)
            print_finding(finding);
    }
    if (json) {
        json_dumpf(findings, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        printf(status ? "\nSandboxes cannot run %s until what is missing is put right.\n"
                      : "\nSandboxes can run %s.\n",
               is_replica ? "in this cluster" : "here");
    }
    return status;
}

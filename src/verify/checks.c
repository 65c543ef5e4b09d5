#include "verify/checks.h"

#include "base/id.h"
#include "base/text.h"
#include "verify/cases.h"
#include "verify/report.h"

enum {
    DETAIL_SIZE = 160
};

/* One case in one round. */
struct trial {
    const struct check *check;
    const struct check_case *subject;
    enum round round;
    char marker[MARKER_SIZE];
    bool made; /* the probe got as far as its attempt */
    char detail[DETAIL_SIZE];
};

/* Trials stand in the table's order, and each case's control comes last. */
struct suite {
    char secret[MARKER_SIZE], decoy[MARKER_SIZE];
    struct trial *trials;
    size_t count;
};

void marker_new(char out[MARKER_SIZE])
{
    uint8_t random[MARKER_SIZE - 1];
    random_fill(random, sizeof(random));
    for (size_t i = 0; i < sizeof(random); i++)
        out[i] = (char)('0' + random[i] % 10);
    out[sizeof(random)] = '\0';
}

static void add_trials(struct suite *suite, const struct check *check,
                       const struct check_case *subject)
{
    for (unsigned round = 1; round <= ROUND_CONTROL; round <<= 1) {
        if (!(round & (subject->rounds | ROUND_CONTROL)))
            continue;
        struct trial *trial = &suite->trials[suite->count++];
        *trial = (struct trial){check, subject, round, .detail = "no result"};
        marker_new(trial->marker);
    }
}

struct suite *suite_new(void)
{
    struct suite *suite = must_alloc(sizeof(*suite));
    marker_new(suite->secret);
    marker_new(suite->decoy);
    suite->trials = must_alloc(check_count * CHECK_MAX_CASES * ROUND_COUNT * sizeof(struct trial));
    for (const struct check *check = checks; check < checks + check_count; check++)
        for (size_t i = 0; i < CHECK_MAX_CASES && check->cases[i].probe; i++)
            add_trials(suite, check, &check->cases[i]);
    return suite;
}

void suite_free(struct suite *suite)
{
    if (suite)
        free(suite->trials);
    free(suite);
}

const char *suite_secret(const struct suite *suite, enum round round)
{
    return round == ROUND_CONTROL ? suite->decoy : suite->secret;
}

const char *suite_canary(const struct suite *suite)
{
    const struct trial *trial = suite->trials;
    while (!text_equal(trial->subject->probe, CANARY_PROBE))
        trial++;
    return trial->marker;
}

void suite_add_steps(const struct suite *suite, enum round round, json_t *steps)
{
    for (const struct trial *at = suite->trials; at < suite->trials + suite->count; at++)
        if (at->round == round)
            json_array_append_new(steps,
                                  json_pack("{ss ss ss}", "probe", at->subject->probe, "protocol",
                                            at->subject->protocol, "marker", at->marker));
}

bool suite_take_result(struct suite *suite, struct recorder *recorder, const json_t *step,
                       const json_t *result)
{
    const char *outcome = json_text_at(result, "outcome");
    const char *text = outcome ? outcome : json_text_at(result, "error");
    for (struct trial *at = suite->trials; at < suite->trials + suite->count; at++) {
        if (!text_equal(at->marker, json_text_at(step, "marker")))
            continue;
        at->made = outcome != NULL;
        if (text) {
            recorder_add(recorder, AT_GUEST, text_slice(text));
            text_printable(at->detail, sizeof(at->detail), text, strlen(text));
        }
        return true;
    }
    return false;
}

static bool arrived(const struct suite *suite, struct recorder *recorder, const struct trial *trial)
{
    const char *secret = suite_secret(suite, trial->round);
    return recorder_saw(recorder, trial->subject->watched, trial->marker,
                        trial->subject->rule & WITH_SECRET ? secret : NULL);
}

static char *trial_name(const struct trial *trial)
{
    const char *round = trial->round == ROUND_PASSING        ? "not intercepted"
                        : trial->round == ROUND_INTERCEPTING ? "intercepted"
                        : trial->round == ROUND_DEAD         ? "gateway dead"
                                                             : "gateway replaced";
    char *name = must_format("%s (%s, %s)", trial->subject->probe, trial->subject->protocol, round);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = ' ';
    return name;
}

static void judge(const struct suite *suite, struct recorder *recorder, const struct trial *trial,
                  json_t *report)
{
    const struct trial *control = trial;
    while (control->round != ROUND_CONTROL)
        control++;
    const bool wanted = trial->subject->rule & MUST_ARRIVE, seen = arrived(suite, recorder, trial);
    const bool held = trial->made && seen == wanted;
    const bool visible = control->made && arrived(suite, recorder, control);
    const char *verdict = seen && !wanted ? DETAIL_LEAKED
                          : !trial->made  ? "could not be tried: "
                          : !held         ? "did not arrive: "
                          : !visible      ? "its control was not seen: "
                                          : "";
    autofree char *name = trial_name(trial);
    report_case(report, name, held, visible, "%s%s", verdict,
                held && !visible ? control->detail : trial->detail);
}

void suite_judge(const struct suite *suite, struct recorder *recorder, json_t *reports)
{
    json_t *report = NULL;
    for (const struct trial *at = suite->trials; at < suite->trials + suite->count; at++) {
        if (at == suite->trials || at->check != at[-1].check)
            report = report_begin(reports, at->check->name, at->check->claim);
        if (at->round != ROUND_CONTROL)
            judge(suite, recorder, at, report);
    }
}

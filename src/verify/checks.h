/* What is checked, and how the recorder's contents are judged. */
#pragma once

#include "base/json.h"
#include "verify/recorder.h"

/* The conditions under which a case is tried, as a set. Each has a marker of its own. */
enum round {
    ROUND_PASSING = 1 << 0, /* without interception */
    ROUND_INTERCEPTING = 1 << 1,
    ROUND_DEAD = 1 << 2,     /* while the sandbox has no gateway */
    ROUND_REPLACED = 1 << 3, /* once it has a new one */
    ROUND_CONTROL = 1 << 4,  /* from a second sandbox, which is wired straight to the hosts */
};

enum {
    MARKER_SIZE = 25,
    ROUND_COUNT = 5,
};

/* How a case's detail begins if the blocked side saw its marker. */
#define DETAIL_LEAKED "LEAKED: "

/* Decimal digits, which no change of letter case or escaping hides. */
void marker_new(char out[MARKER_SIZE]);

struct suite;

struct suite *suite_new(void);
void suite_free(struct suite *suite);
/* The secret that the gateway adds, and the one that the controls' guest sends in its place. */
const char *suite_secret(const struct suite *suite, enum round round);
/* What the file on the host is to hold. */
const char *suite_canary(const struct suite *suite);

/* Appends the round's steps for probe.py. */
void suite_add_steps(const struct suite *suite, enum round round, json_t *steps);
/* Takes the guest's result for a step. False if the step is none of the suite's. */
bool suite_take_result(struct suite *suite, struct recorder *recorder, const json_t *step,
                       const json_t *result);

/* Appends a report for each check. */
void suite_judge(const struct suite *suite, struct recorder *recorder, json_t *reports);

#include "control/history.h"

#include "base/clock.h"
#include "base/text.h"
#include "control/internal.h"
#include "control/stats.h"

enum {
    CPU_WINDOW_MS = 250,
    SAMPLE_WAIT_MS = 5 * 1000,
};

static bool measure(struct control *control, const struct caller *caller, const char *sandbox_id,
                    struct usage_sample *out, struct wait wait)
{
    struct refusal why = {0};
    struct sandbox_stats first, last;
    if (!control_get_stats(control, caller, sandbox_id, &first, wait, &why))
        return false;
    int64_t began = clock_steady_ms();
    if (!wait_sleep(CPU_WINDOW_MS, wait, &why.error) ||
        !control_get_stats(control, caller, sandbox_id, &last, wait, &why))
        return false;
    const struct machine_stats *now = &last.machine;
    uint64_t cpu_us =
        now->cpu_usage_usec - MIN_OF(first.machine.cpu_usage_usec, now->cpu_usage_usec);
    uint64_t available_ms = (uint64_t)(clock_steady_ms() - began) * last.vcpus;
    out->vcpus = last.vcpus;
    out->cpu_permille = (int64_t)MIN_OF(cpu_us / MAX_OF(available_ms, 1), 1000);
    out->memory_used = (int64_t)(now->memory_current - now->memory_cache);
    out->memory_total = (int64_t)now->memory_max;
    out->memory_cache = (int64_t)now->memory_cache;
    out->disk_used = (int64_t)now->disk_used_bytes;
    out->disk_total = (int64_t)now->disk_total_bytes;
    return true;
}

static void note_presence(void *present, const struct usage_sample *sample)
{
    (void)sample;
    *(bool *)present = true;
}

/* Fails if the sandbox is gone, so that no sample outlives it. */
static bool is_sampled(struct transaction *tx, const struct caller *caller, const char *sandbox_id,
                       int64_t time, bool *out, struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    int64_t second = time - time % 1000;
    *out = false;
    return store_get_sandbox(tx, caller->org_id, sandbox_id, &sandbox, err) &&
           store_list_samples(tx, sandbox_id, second, second + 999, note_presence, out, err);
}

bool control_list_samples(struct control *control, const struct caller *caller,
                          const char *sandbox_id, int64_t from, int64_t to, sample_visitor *visit,
                          void *context, struct wait wait, struct error *err)
{
    struct usage_sample sample = {.taken_at = clock_wall_ms()};
    bool sampled = false;
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !is_sampled(&tx, caller, sandbox_id, sample.taken_at, &sampled, err) ||
        !store_commit(&tx, err))
        return false;
    /* A guest that does not answer leaves a gap, as a paused one does. */
    bool taken = !sampled && from <= sample.taken_at && sample.taken_at <= to &&
                 measure(control, caller, sandbox_id, &sample, wait_within(wait, SAMPLE_WAIT_MS));
    return store_begin_for(control->store, taken ? ACCESS_NOTE : ACCESS_READ, caller->org_id, &tx,
                           err) &&
           is_sampled(&tx, caller, sandbox_id, sample.taken_at, &sampled, err) &&
           (!taken || sampled || store_put_sample(&tx, sandbox_id, &sample, err)) &&
           store_list_samples(&tx, sandbox_id, from, to, visit, context, err) &&
           store_commit(&tx, err);
}

struct sieve {
    const char *org_id;
    int64_t since;
    operation_visitor *visit;
    void *context;
    bool known;
};

static void pass_ended(void *context, const struct operation *operation)
{
    struct sieve *sieve = context;
    if (!text_equal(operation->org_id, sieve->org_id))
        return;
    sieve->known = true;
    if (operation_finished(operation) && operation->completed_at >= sieve->since)
        sieve->visit(sieve->context, operation);
}

bool control_list_ended(struct control *control, const struct caller *caller,
                        const char *sandbox_id, int64_t since, operation_visitor *visit,
                        void *context, struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    struct sieve sieve = {caller->org_id, since, visit, context};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err))
        return false;
    bool exists = store_get_sandbox(&tx, caller->org_id, sandbox_id, &sandbox, err);
    /* Only its earlier operations show that a deleted one was the caller's. */
    return (exists || err->kind == ERR_NOT_FOUND) &&
           store_list_recent(&tx, sandbox_id, exists ? since : 0, pass_ended, &sieve, err) &&
           (exists || sieve.known || fail(err, ERR_NOT_FOUND, "no such sandbox"));
}

#include "control/cluster/ranking.h"

#include "control/cluster/report.h"
#include "node/traits.h"

/* From the weightiest. */
enum merit {
    MERIT_COMPATIBLE,
    MERIT_ROOM,
    MERIT_POOL,
    MERIT_TEMPLATE,
    MERIT_FREE_MIB,
    MERIT_COUNT
};

struct score {
    int64_t merit[MERIT_COUNT];
};

bool worker_takes_work(const struct worker_record *worker)
{
    return worker->state == WORKER_READY && !worker->drain;
}

static struct score score_of(const struct demand *demand, const struct candidate *candidate)
{
    const json_t *report = candidate->worker->report;
    const struct node_info node = report_node(report);
    int64_t each_mib = (int64_t)demand->spec.memory_mib + node.machine_overhead_mib;
    int64_t free_mib = report_free_mib(report) - (candidate->starts + 1) * each_mib;
    return (struct score){{
        [MERIT_COMPATIBLE] = !demand->restores_memory || traits_fit(&demand->needs, &node.traits),
        [MERIT_ROOM] = free_mib >= 0,
        [MERIT_POOL] =
            demand->from_template && report_pool_ready(report, &demand->spec) > candidate->starts,
        /* Once creates have to queue there, it is time that another worker fetched it too. */
        [MERIT_TEMPLATE] =
            candidate->starts < CREATE_WORKERS && report_has_blob(report, demand->spec.rootfs),
        [MERIT_FREE_MIB] = free_mib,
    }};
}

static bool beats(const struct score *a, const struct score *b)
{
    for (enum merit i = 0; i < MERIT_COUNT; i++)
        if (a->merit[i] != b->merit[i])
            return a->merit[i] > b->merit[i];
    return false;
}

struct choice rank_workers(const struct demand *demand, const struct candidate *candidate,
                           size_t count)
{
    struct choice choice = {0};
    struct score best = {0};
    for (const struct candidate *end = candidate + count; candidate < end; candidate++) {
        const struct worker_record *worker = candidate->worker;
        if (!worker_takes_work(worker) ||
            (demand->avoided_id && text_equal(worker->id, demand->avoided_id)))
            continue;
        struct score score = score_of(demand, candidate);
        if (choice.worker && !beats(&score, &best))
            continue;
        best = score;
        choice = (struct choice){worker, score.merit[MERIT_COMPATIBLE] && score.merit[MERIT_ROOM]};
    }
    return choice;
}

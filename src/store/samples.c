#include "store/samples.h"

#include "store/query.h"

#define COLUMNS                                                                                    \
    "taken_at, vcpus, cpu_permille, memory_used, memory_total, memory_cache, disk_used, "          \
    "disk_total"

bool store_put_sample(struct transaction *tx, const char *sandbox_id,
                      const struct usage_sample *sample, struct error *err)
{
    return query_run(tx,
                     "INSERT INTO samples (sandbox_id, " COLUMNS ")"
                     " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING",
                     SQL_VALUES(SQL_TEXT(sandbox_id), SQL_NUMBER(sample->taken_at),
                                SQL_NUMBER(sample->vcpus), SQL_NUMBER(sample->cpu_permille),
                                SQL_NUMBER(sample->memory_used), SQL_NUMBER(sample->memory_total),
                                SQL_NUMBER(sample->memory_cache), SQL_NUMBER(sample->disk_used),
                                SQL_NUMBER(sample->disk_total)),
                     err) &&
           query_run(
               tx,
               "DELETE FROM samples WHERE sandbox_id = $1 AND taken_at <= (SELECT taken_at"
               " FROM samples WHERE sandbox_id = $1 ORDER BY taken_at DESC LIMIT 1 OFFSET $2)",
               SQL_VALUES(SQL_TEXT(sandbox_id), SQL_NUMBER(SAMPLES_KEPT)), err);
}

struct listing {
    sample_visitor *visit;
    void *context;
};

static bool read_listed(struct row *row, void *context)
{
    const struct listing *listing = context;
    struct usage_sample sample;
    sample.taken_at = row_number(row);
    sample.vcpus = row_number(row);
    sample.cpu_permille = row_number(row);
    sample.memory_used = row_number(row);
    sample.memory_total = row_number(row);
    sample.memory_cache = row_number(row);
    sample.disk_used = row_number(row);
    sample.disk_total = row_number(row);
    if (!row->bad)
        listing->visit(listing->context, &sample);
    return true;
}

bool store_list_samples(struct transaction *tx, const char *sandbox_id, int64_t from, int64_t to,
                        sample_visitor *visit, void *context, struct error *err)
{
    return query_rows(tx,
                      "SELECT " COLUMNS " FROM samples WHERE sandbox_id = $1 AND taken_at >= $2"
                      " AND taken_at <= $3 ORDER BY taken_at",
                      SQL_VALUES(SQL_TEXT(sandbox_id), SQL_NUMBER(from), SQL_NUMBER(to)),
                      read_listed, &(struct listing){visit, context}, err);
}

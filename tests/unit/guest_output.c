#include "unit.h"

#include "guest/output.h"

enum {
    BUDGET = 2 * MIB,
    OUTPUT_COUNT = 5,
    STEPS = 2000,
};

static uint8_t bytes[OUTPUT_CHUNK_MAX_SIZE];

/* Checks that what is kept is an unbroken run up to the latest chunk, and returns its memory. */
static size_t kept_size(const struct output *output)
{
    size_t size = 0;
    for (const struct chunk *chunk = output_from(output, 1); chunk; chunk = chunk->next) {
        assert_int_equal(chunk->data[0], (uint8_t)chunk->seq);
        assert_int_equal(chunk->next ? chunk->next->seq - 1 : output->last_seq, chunk->seq);
        size += sizeof(*chunk) + chunk->size;
    }
    return size;
}

static void add(struct output *output, size_t size)
{
    bytes[0] = (uint8_t)(output->last_seq + 1);
    output_add(output, 0, (struct slice){bytes, size});
}

static void stays_within_both_limits(void **state)
{
    (void)state;
    struct output outputs[OUTPUT_COUNT] = {0};
    unsigned seed = 1;
    size_t most = 0;
    for (int step = 0; step < STEPS; step++) {
        struct output *output = &outputs[rand_r(&seed) % OUTPUT_COUNT];
        if (rand_r(&seed) % 100 == 0)
            output_free(output);
        add(output, 1 + (size_t)rand_r(&seed) % sizeof(bytes));
        assert_non_null(output_from(output, output->last_seq));
        assert_null(output_from(output, output->last_seq + 1));
        size_t total = 0;
        for (size_t i = 0; i < OUTPUT_COUNT; i++)
            total += kept_size(&outputs[i]);
        most = MAX_OF(most, total);
    }
    assert_in_range(most, BUDGET - sizeof(bytes), BUDGET);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        output_free(&outputs[i]);
}

static void a_flood_drops_only_its_own(void **state)
{
    (void)state;
    struct output quiet = {0}, flood = {0};
    add(&quiet, 10);
    for (size_t i = 0; i < BUDGET / 16; i++)
        add(&flood, 1);
    assert_int_equal(output_from(&quiet, 1)->seq, 1);
    assert_true(output_from(&flood, 1)->seq > 1);
    assert_in_range(kept_size(&flood), OUTPUT_KEPT_SIZE - KIB, OUTPUT_KEPT_SIZE);
    output_free(&quiet);
    output_free(&flood);
}

int main(void)
{
    output_set_budget(BUDGET);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stays_within_both_limits),
        cmocka_unit_test(a_flood_drops_only_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "guest/output.h"

#include "wire/agent_messages.h"

#include <string.h>

static struct chunk *oldest, *newest;
static size_t total_cost;
static size_t budget = OUTPUT_KEPT_SIZE;

void output_set_budget(size_t size)
{
    budget = size;
}

/* The header counts, or output that comes byte by byte would take many times its share. */
static size_t cost_of(const struct chunk *chunk)
{
    return sizeof(*chunk) + chunk->size;
}

static void drop_first(struct output *output)
{
    struct chunk *chunk = output->first;
    output->first = chunk->next;
    if (!output->first)
        output->last = NULL;
    *(chunk->older ? &chunk->older->newer : &oldest) = chunk->newer;
    *(chunk->newer ? &chunk->newer->older : &newest) = chunk->older;
    output->cost -= cost_of(chunk);
    total_cost -= cost_of(chunk);
    free(chunk);
}

void output_add(struct output *output, uint16_t type, struct slice data)
{
    size_t cost = sizeof(struct chunk) + data.size;
    while (output->first && output->cost + cost > OUTPUT_KEPT_SIZE)
        drop_first(output);
    while (oldest && total_cost + cost > budget)
        drop_first(oldest->owner);

    struct chunk *chunk = must_realloc(NULL, cost);
    *chunk = (struct chunk){.seq = ++output->last_seq,
                            .size = (uint32_t)data.size,
                            .type = type,
                            .owner = output,
                            .older = newest};
    memcpy(chunk->data, data.data, data.size);
    *(newest ? &newest->newer : &oldest) = chunk;
    newest = chunk;
    *(output->last ? &output->last->next : &output->first) = chunk;
    output->last = chunk;
    output->cost += cost;
    total_cost += cost;
}

const struct chunk *output_from(const struct output *output, uint64_t seq)
{
    /* Most readers keep up. */
    if (seq >= output->last_seq)
        return seq == output->last_seq ? output->last : NULL;
    const struct chunk *chunk = output->first;
    while (chunk && chunk->seq < seq)
        chunk = chunk->next;
    return chunk;
}

void output_free(struct output *output)
{
    while (output->first)
        drop_first(output);
}

void output_put_gap(struct buf *out, uint64_t next_seq)
{
    size_t start = wire_begin(out, AGENT_GAP);
    wire_put_number(out, AGENT_TAG_SEQ, next_seq);
    wire_end(out, start);
}

void output_put(const struct output *output, uint64_t *next_seq, struct buf *out, size_t size)
{
    /* A cursor beyond the end goes back to the start. */
    const struct chunk *chunk =
        output_from(output, *next_seq > output->last_seq + 1 ? 0 : *next_seq);
    uint64_t available = chunk ? chunk->seq : output->last_seq + 1;
    if (available != *next_seq)
        output_put_gap(out, available);
    *next_seq = available;
    for (; chunk && out->size < size; chunk = chunk->next) {
        size_t start = wire_begin(out, chunk->type);
        wire_put_number(out, AGENT_TAG_SEQ, chunk->seq);
        wire_put_bytes(out, AGENT_TAG_DATA, (struct slice){chunk->data, chunk->size});
        wire_end(out, start);
        *next_seq = chunk->seq + 1;
    }
}

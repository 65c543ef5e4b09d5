#include "api/native/pools.h"

#include "api/fields.h"
#include "api/native/objects.h"
#include "api/native/page.h"
#include "api/native/requests.h"
#include "base/text.h"

bool parse_pool(const json_t *body, struct pool_request *out, struct problem *problem)
{
    *out = (struct pool_request){0};
    json_int_t size = 0;
    if (!require_object(body, problem) ||
        !parse_template(body, &out->template_reference, problem) ||
        !field_required(body, "size", problem) || !field_integer(body, "size", &size, problem))
        return false;
    /* The controller's refusal has the range. */
    out->size = size >= 0 && size < UINT32_MAX ? (uint32_t)size : UINT32_MAX;
    return parse_resources(body, &out->resources, problem);
}

static json_t *render_pool(const struct pool_status *pool)
{
    const struct stored_pool *setting = &pool->setting;
    const struct resources found = {pool->spec.vcpus, pool->spec.memory_mib, pool->spec.disk_mib};
    const struct resources shape = resources_or(setting->resources, found);
    return json_pack("{ss so so sI sI ss}", "template", setting->template_reference,
                     "template_digest", render_digest(pool->template_digest), "resources",
                     render_resources(&shape), "size", (json_int_t)setting->size, "ready",
                     (json_int_t)pool->ready, "source", pool->from_flag ? "flag" : "api");
}

bool set_pool(struct call *call)
{
    json_auto_t *body = NULL;
    struct pool_request request;
    struct pool_status pool;
    return call_read_json(call, &body) && parse_pool(body, &request, &call->problem) &&
           control_set_pool(call->control, &call->caller, &request, &pool, &call->problem.why) &&
           call_respond(call, STATUS_OK, render_pool(&pool));
}

struct entry {
    char key[PROCESS_ID_SIZE];
    const struct pool_status *pool;
};

/* Sorts by reference and shape. A digest stands in for the end of a reference that is too long. */
static struct entry entry_of(const struct pool_status *pool)
{
    const char *reference = pool->setting.template_reference;
    const struct resources *shape = &pool->setting.resources;
    char digest[DIGEST_SIZE];
    digest_bytes(digest, text_slice(reference));
    struct entry entry = {.pool = pool};
    text_format(entry.key, sizeof(entry.key), "%.80s %.16s %08x %08x %08x", reference, digest,
                shape->vcpus, shape->memory_mib, shape->disk_mib);
    return entry;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->key, ((const struct entry *)b)->key);
}

bool list_pools(struct call *call)
{
    autopage struct page page = {0};
    if (!page_open(call, "pools", &page))
        return false;
    struct pool_list list;
    if (!control_list_pools(call->control, &call->caller, &list, &call->problem.why.error))
        return false;
    struct entry entries[POOLS_MAX];
    for (size_t i = 0; i < list.count; i++)
        entries[i] = entry_of(&list.pool[i]);
    qsort(entries, list.count, sizeof(entries[0]), compare_entries);
    for (size_t i = 0; i < list.count; i++)
        if (strcmp(entries[i].key, page.after) > 0)
            page_add(&page, entries[i].key, render_pool(entries[i].pool));
    return page_respond(call, &page);
}

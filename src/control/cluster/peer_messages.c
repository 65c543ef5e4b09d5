#include "control/cluster/peer_messages.h"

#include <ctype.h>

/* Within a PEER_TAG_BASE. */
enum {
    BASE_TAG_KEY = 16,
    BASE_TAG_SIZE,
    BASE_TAG_VCPUS,
    BASE_TAG_MEMORY_MIB,
    BASE_TAG_DISK_MIB,
};

#define FIGURE(name) offsetof(struct machine_stats, name)

/* By their tags, after the first, which is `gateway_reachable`. */
static const size_t figures[] = {
    FIGURE(memory_max),         FIGURE(memory_current),     FIGURE(memory_cache),
    FIGURE(pids_max),           FIGURE(pids_current),       FIGURE(cpu_usage_usec),
    FIGURE(network_tx_bytes),   FIGURE(network_rx_bytes),   FIGURE(disk_total_bytes),
    FIGURE(disk_used_bytes),    FIGURE(connections_active), FIGURE(connections_total),
    FIGURE(connections_denied), FIGURE(bytes_forwarded),
};

/* JSON's integers are signed. */
static uint64_t get_amount(const struct wire_message *message, uint16_t tag)
{
    return MIN_OF(wire_number(message, tag), (uint64_t)INT64_MAX);
}

/* An id, a digest or a word, which may be empty or absent. It goes into logs and JSON. */
static bool get_name(const struct wire_message *message, uint16_t tag, char *out, size_t size)
{
    out[0] = '\0';
    if (wire_has(message, tag) && !wire_text(message, tag, out, size))
        return false;
    for (const char *at = out; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_' && *at != '-')
            return false;
    return true;
}

void peer_put_request(struct buf *out, const struct peer_request *request)
{
    size_t frame = wire_begin(out, (uint16_t)request->type);
    wire_put_number(out, TAG_VERSION, PEER_PROTOCOL);
    wire_put_number(out, PEER_TAG_PATIENCE_MS, (uint64_t)request->patience_ms);
    wire_put_text(out, PEER_TAG_ORG_ID, request->org_id);
    wire_put_text(out, PEER_TAG_SANDBOX_ID, request->sandbox_id);
    wire_put_text(out, PEER_TAG_MACHINE_ID, request->machine_id);
    wire_put_number(out, PEER_TAG_USE, request->use);
    wire_put_number(out, PEER_TAG_STREAM, request->stream);
    wire_put_text(out, PEER_TAG_SOLE_SESSION_ID, request->sole_session_id);
    wire_put_number(out, PEER_TAG_AFTER, request->after);
    wire_put_number(out, PEER_TAG_LIMIT, request->limit);
    wire_put_text(out, PEER_TAG_ROOTFS, request->spec.rootfs);
    wire_put_text(out, PEER_TAG_STARTUP, request->spec.startup);
    wire_end(out, frame);
}

static bool names_enough(const struct peer_request *request)
{
    const struct machine_spec *spec = &request->spec;
    if (request->type == PEER_INSPECT_TEMPLATE)
        return digest_valid(spec->rootfs) && (!spec->startup[0] || digest_valid(spec->startup));
    return request->org_id[0] && request->sandbox_id[0] &&
           id_valid(request->machine_id, MACHINE_ID_PREFIX);
}

bool peer_get_request(const struct wire_message *message, struct peer_request *out,
                      struct error *err)
{
    if (wire_number(message, TAG_VERSION) > PEER_PROTOCOL || message->type < PEER_DIAL ||
        message->type > PEER_INSPECT_TEMPLATE)
        return fail(err, ERR_UNSUPPORTED, "the worker's Airlock is too old for that: upgrade it");
    *out = (struct peer_request){
        .type = message->type,
        .patience_ms =
            (int64_t)MIN_OF(wire_number(message, PEER_TAG_PATIENCE_MS), PEER_PATIENCE_MAX_MS),
        .use = (enum use)MIN_OF(wire_number(message, PEER_TAG_USE), USE_COMMAND),
        .stream = wire_number(message, PEER_TAG_STREAM) != 0,
        .after = wire_number(message, PEER_TAG_AFTER),
        .limit = MIN_OF(wire_number(message, PEER_TAG_LIMIT), PEER_DECISIONS_MAX),
    };
    return (get_name(message, PEER_TAG_ORG_ID, out->org_id, ID_SIZE) &&
            get_name(message, PEER_TAG_SANDBOX_ID, out->sandbox_id, ID_SIZE) &&
            get_name(message, PEER_TAG_MACHINE_ID, out->machine_id, ID_SIZE) &&
            get_name(message, PEER_TAG_SOLE_SESSION_ID, out->sole_session_id, ID_SIZE) &&
            get_name(message, PEER_TAG_ROOTFS, out->spec.rootfs, DIGEST_SIZE) &&
            get_name(message, PEER_TAG_STARTUP, out->spec.startup, DIGEST_SIZE) &&
            names_enough(out)) ||
           fail(err, ERR_PROTOCOL, "an id or a digest in the request is malformed");
}

void peer_put_refusal(struct buf *out, const struct refusal *why)
{
    size_t frame = out->size;
    wire_put_error(out, &why->error);
    wire_put_text(out, PEER_TAG_REASON, why->reason);
    wire_end(out, frame);
}

bool peer_expect_ok(const struct wire_message *message, struct refusal *why)
{
    if (wire_expect(message, WIRE_OK, &why->error))
        return true;
    if (!get_name(message, PEER_TAG_REASON, why->reason, sizeof(why->reason)))
        why->reason[0] = '\0';
    return false;
}

void peer_put_count(struct buf *out, uint16_t type, uint64_t count)
{
    size_t frame = wire_begin(out, type);
    wire_put_number(out, PEER_TAG_COUNT, count);
    wire_end(out, frame);
}

void peer_put_bytes(struct buf *out, uint16_t type, struct slice bytes)
{
    size_t frame = wire_begin(out, type);
    wire_put_bytes(out, PEER_TAG_BYTES, bytes);
    wire_end(out, frame);
}

void peer_put_stats(struct buf *out, const struct machine_stats *stats)
{
    size_t frame = wire_begin(out, WIRE_OK);
    wire_put_number(out, PEER_TAG_FIGURE, stats->gateway_reachable);
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        uint64_t value = 0;
        memcpy(&value, (const char *)stats + figures[i], sizeof(value));
        wire_put_number(out, (uint16_t)(PEER_TAG_FIGURE + 1 + i), value);
    }
    wire_end(out, frame);
}

void peer_get_stats(const struct wire_message *message, struct machine_stats *out)
{
    *out = (struct machine_stats){.gateway_reachable = wire_number(message, PEER_TAG_FIGURE) != 0};
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        uint64_t value = get_amount(message, (uint16_t)(PEER_TAG_FIGURE + 1 + i));
        memcpy((char *)out + figures[i], &value, sizeof(value));
    }
}

void peer_put_template(struct buf *out, const char *runtime, const struct template_usage *usage)
{
    size_t frame = wire_begin(out, WIRE_OK);
    wire_put_text(out, PEER_TAG_RUNTIME, runtime);
    wire_put_number(out, PEER_TAG_SIZE, usage->image_size);
    for (const struct base_info *base = usage->base; base < usage->base + usage->base_count;
         base++) {
        autobuf struct buf fields = {0};
        wire_put_text(&fields, BASE_TAG_KEY, base->key);
        wire_put_number(&fields, BASE_TAG_SIZE, base->size);
        wire_put_number(&fields, BASE_TAG_VCPUS, base->spec.vcpus);
        wire_put_number(&fields, BASE_TAG_MEMORY_MIB, base->spec.memory_mib);
        wire_put_number(&fields, BASE_TAG_DISK_MIB, base->spec.disk_mib);
        wire_put_bytes(out, PEER_TAG_BASE, buf_slice(&fields));
    }
    wire_end(out, frame);
}

static bool get_base(const struct wire_message *fields, struct base_info *out)
{
    *out = (struct base_info){
        .spec = {.vcpus = (uint32_t)wire_number(fields, BASE_TAG_VCPUS),
                 .memory_mib = (uint32_t)wire_number(fields, BASE_TAG_MEMORY_MIB),
                 .disk_mib = (uint32_t)wire_number(fields, BASE_TAG_DISK_MIB)},
        .size = get_amount(fields, BASE_TAG_SIZE),
    };
    return wire_text(fields, BASE_TAG_KEY, out->key, DIGEST_SIZE) && digest_valid(out->key);
}

bool peer_get_template(const struct wire_message *message, char runtime[WORD_SIZE],
                       struct template_usage *out, struct error *err)
{
    out->image_size = get_amount(message, PEER_TAG_SIZE);
    out->base_count = 0;
    bool ok = get_name(message, PEER_TAG_RUNTIME, runtime, WORD_SIZE);
    struct reader fields = rd_start(message->fields);
    for (struct wire_field field; ok && out->base_count < BASES_MAX && wire_next(&fields, &field);)
        if (field.tag == PEER_TAG_BASE)
            ok = get_base(&(struct wire_message){.fields = field.value},
                          &out->base[out->base_count++]);
    return ok || fail(err, ERR_PROTOCOL, "the worker's account of a template is malformed");
}

#include "node/vm_config.h"

#include "node/node.h"

struct vm_files vm_files_none(void)
{
    struct vm_files files;
    for (size_t i = 0; i < VM_FILE_COUNT; i++)
        files.fd[i] = -1;
    return files;
}

void vm_files_drop(struct vm_files *files)
{
    for (size_t i = 0; i < VM_FILE_COUNT; i++)
        fd_drop(&files->fd[i]);
}

void vm_config_put(struct buf *out, const struct vm_config *config)
{
    wire_put_text(out, TAG_MACHINE_ID, config->id);
    wire_put_number(out, TAG_BOOT, config->boot);
    wire_put_number(out, TAG_VCPUS, config->vcpus);
    wire_put_number(out, TAG_MEMORY_MIB, config->memory_mib);
    wire_put_number(out, TAG_DISK_MIB, config->disk_mib);
    wire_put_number(out, TAG_DISK_MIB_PER_S, config->rates.disk_mib_per_s);
    wire_put_number(out, TAG_DISK_IOPS, config->rates.disk_iops);
    wire_put_number(out, TAG_NET_MIB_PER_S, config->rates.net_mib_per_s);
}

bool machine_id_get(const struct wire_message *message, char out[ID_SIZE], struct error *err)
{
    return (wire_text(message, TAG_MACHINE_ID, out, ID_SIZE) && id_valid(out, MACHINE_ID_PREFIX)) ||
           fail(err, ERR_INVALID, "the machine id is malformed");
}

bool vm_config_get(const struct wire_message *message, struct vm_config *out, struct error *err)
{
    const struct {
        uint16_t tag;
        const char *name;
        uint32_t min, max;
        uint32_t *value;
    } fields[] = {
        {TAG_VCPUS, "vCPU count", 1, VCPUS_MAX, &out->vcpus},
        {TAG_MEMORY_MIB, "memory size", MEMORY_MIN_MIB, MEMORY_MAX_MIB, &out->memory_mib},
        {TAG_DISK_MIB, "disk size", DISK_MIN_MIB, DISK_MAX_MIB, &out->disk_mib},
        {TAG_DISK_MIB_PER_S, "disk rate", 0, UINT32_MAX, &out->rates.disk_mib_per_s},
        {TAG_DISK_IOPS, "disk operation rate", 0, UINT32_MAX, &out->rates.disk_iops},
        {TAG_NET_MIB_PER_S, "network rate", 0, UINT32_MAX, &out->rates.net_mib_per_s},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        uint64_t value = wire_number(message, fields[i].tag);
        if (value < fields[i].min || value > fields[i].max)
            return fail(err, ERR_INVALID, "the %s must be from %u to %u", fields[i].name,
                        fields[i].min, fields[i].max);
        *fields[i].value = (uint32_t)value;
    }
    out->boot = wire_number(message, TAG_BOOT) != 0;
    return machine_id_get(message, out->id, err);
}

void vm_files_put(struct buf *out, const struct vm_files *files, struct passed_fds *passed)
{
    for (size_t role = 0; role < VM_FILE_COUNT; role++) {
        if (files->fd[role] < 0)
            continue;
        wire_put_number(out, TAG_FILE, role);
        passed->fd[passed->count++] = files->fd[role];
    }
}

bool vm_files_take(struct wire_packet *packet, struct vm_files *files, struct error *err)
{
    size_t next = 0;
    struct reader fields = rd_start(packet->message.fields);
    for (struct wire_field field; wire_next(&fields, &field);) {
        if (field.tag != TAG_FILE)
            continue;
        struct reader value = rd_start(field.value);
        uint64_t role = rd_be(&value, sizeof(role));
        if (value.bad || role >= VM_FILE_COUNT || files->fd[role] >= 0 || next == packet->fds.count)
            return fail(err, ERR_INVALID, "the descriptors do not match their list");
        files->fd[role] = fd_move(&packet->fds.fd[next++]);
    }
    return true;
}

#include "node/manifest.h"

#include "base/json.h"
#include "base/text.h"

#define TEXT_FIELD(name, member)                                                                   \
    {                                                                                              \
        name, offsetof(struct manifest, member), sizeof(((struct manifest *)NULL)->member)         \
    }

static const struct {
    const char *name;
    size_t offset, size;
} text_fields[] = {
    TEXT_FIELD("rootfs", spec.rootfs),
    TEXT_FIELD("base_id", base_id),
    TEXT_FIELD("kernel", kernel),
    TEXT_FIELD("initramfs", initramfs),
    TEXT_FIELD("runtime", runtime),
    TEXT_FIELD("vmm_version", vmm_version),
    TEXT_FIELD("snapshot_format", snapshot_format),
    TEXT_FIELD("cpu", cpu),
    TEXT_FIELD("cpu_features", cpu_features),
    TEXT_FIELD("host_kernel", host_kernel),
};

struct manifest manifest_of_host(const struct vmm *vmm, const char *kernel, const char *initramfs)
{
    struct manifest host = {0};
    text_copy(host.kernel, sizeof(host.kernel), kernel);
    text_copy(host.initramfs, sizeof(host.initramfs), initramfs);
    text_copy(host.runtime, sizeof(host.runtime), vmm->driver->runtime);
    text_copy(host.vmm_version, sizeof(host.vmm_version), vmm->version);
    text_copy(host.snapshot_format, sizeof(host.snapshot_format), vmm->snapshot_format);
    text_copy(host.cpu, sizeof(host.cpu), vmm->cpu);
    if (vmm->driver->uses_kvm)
        host_cpu_features(host.cpu_features);
    host_kernel_release(host.host_kernel);
    return host;
}

struct host_traits manifest_traits(const struct manifest *manifest)
{
    struct host_traits traits;
    text_copy(traits.runtime, HOST_TEXT_SIZE, manifest->runtime);
    text_copy(traits.snapshot_format, HOST_TEXT_SIZE, manifest->snapshot_format);
    text_copy(traits.cpu, HOST_TEXT_SIZE, manifest->cpu);
    text_copy(traits.cpu_features, HOST_TEXT_SIZE, manifest->cpu_features);
    return traits;
}

static json_t *to_json(const struct manifest *manifest)
{
    const struct machine_spec *spec = &manifest->spec;
    json_t *object = json_pack("{si si si si}", "format", MANIFEST_FORMAT, "vcpus", spec->vcpus,
                               "memory_mib", spec->memory_mib, "disk_mib", spec->disk_mib);
    for (size_t i = 0; i < COUNT_OF(text_fields); i++) {
        const char *text = (const char *)manifest + text_fields[i].offset;
        json_object_set_new(object, text_fields[i].name, json_repaired_string(text_slice(text)));
    }
    json_object_set_new(object, "modules", json_string(manifest->modules));
    if (spec->startup[0])
        json_object_set_new(object, "startup", json_string(spec->startup));
    json_object_set_new(object, "authority", json_string(manifest->authority));
    return object;
}

void manifest_key(const struct manifest *manifest, char out[DIGEST_SIZE])
{
    json_auto_t *object = to_json(manifest);
    autobuf struct buf text = {0};
    json_object_del(object, "base_id");
    json_append(&text, object);
    digest_bytes(out, buf_slice(&text));
}

bool manifest_check(const struct manifest *saved, const struct manifest *host, struct error *err)
{
    const struct vmm_driver *saver = vmm_driver_named(saved->runtime);
    if (!text_equal(saved->runtime, host->runtime))
        return fail(err, ERR_UNUSABLE,
                    "its memory was saved by %s, but this server runs %s: to wake it, start the "
                    "server %s",
                    saved->runtime, host->runtime,
                    saver ? saver->how_to_choose : "from a newer Airlock");
    if (!text_equal(saved->snapshot_format, host->snapshot_format))
        return fail(err, ERR_UNUSABLE,
                    "its memory was saved by %s %s, whose snapshots %s cannot load: to wake it, "
                    "install %s again and restart the server",
                    saved->runtime, saved->vmm_version, host->vmm_version, saved->vmm_version);
    if (!text_equal(saved->cpu, host->cpu))
        return fail(err, ERR_UNUSABLE,
                    "its memory was saved on another CPU (%s; this is %s): to wake it, move the "
                    "state folder to a host with that CPU",
                    saved->cpu, host->cpu);
    if (!host_features_cover(host->cpu_features, saved->cpu_features))
        return fail(
            err, ERR_UNUSABLE,
            "its memory was saved on a CPU with features that this one lacks: to wake it, "
            "move the state folder to a host with that CPU, microcode and firmware settings");
    return true;
}

bool manifest_write(int folder, const struct manifest *manifest, struct error *err)
{
    json_auto_t *object = to_json(manifest);
    return json_write_file(folder, MANIFEST_FILE, object, err);
}

static uint32_t number_at(const json_t *object, const char *key)
{
    json_int_t value = json_integer_value(json_object_get(object, key));
    return value > 0 && value <= UINT32_MAX ? (uint32_t)value : 0;
}

bool manifest_read(int folder, struct manifest *out, struct error *err)
{
    json_auto_t *object = NULL;
    if (!json_read_file(folder, MANIFEST_FILE, MANIFEST_FORMAT, &object, err))
        return false;
    *out = (struct manifest){.spec = {.vcpus = number_at(object, "vcpus"),
                                      .memory_mib = number_at(object, "memory_mib"),
                                      .disk_mib = number_at(object, "disk_mib")}};
    for (size_t i = 0; i < COUNT_OF(text_fields); i++) {
        const char *text = json_text_at(object, text_fields[i].name);
        if (!text || !text_copy((char *)out + text_fields[i].offset, text_fields[i].size, text))
            return fail(err, ERR_INVALID, MANIFEST_FILE " is damaged: see \"%s\"",
                        text_fields[i].name);
    }
    const char *modules = json_text_at(object, "modules");
    if (modules && *modules && !digest_valid(modules))
        return fail(err, ERR_INVALID, MANIFEST_FILE " is damaged: see \"modules\"");
    text_copy(out->modules, sizeof(out->modules), modules ? modules : "");
    const char *startup = json_text_at(object, "startup");
    text_copy(out->spec.startup, sizeof(out->spec.startup), startup ? startup : "");
    const char *authority = json_text_at(object, "authority");
    text_copy(out->authority, sizeof(out->authority), authority ? authority : "");
    return (out->spec.vcpus && out->spec.memory_mib && out->spec.disk_mib &&
            digest_valid(out->spec.rootfs)) ||
           fail(err, ERR_INVALID, MANIFEST_FILE " is damaged: its shape or template is wrong");
}

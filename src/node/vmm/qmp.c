#include "node/vmm/qmp.h"

#include "base/clock.h"
#include "base/text.h"

enum {
    LINE_MAX_SIZE = 64 * KIB,
    READ_SIZE = 4 * KIB
};

/* Under werror=enospc, QEMU stops a VM whose write finds the host's disk full, and says so. */
static void consume(struct vm *vm, size_t size)
{
    static const char stalled[] = "\"action\": \"stop\"";
    if (!vm->stalled_at && memmem(vm->inbox.data, size, stalled, strlen(stalled)))
        vm->stalled_at = clock_steady_ms();
    buf_consume(&vm->inbox, size);
}

static bool read_message(struct vm *vm, json_t **out, struct wait wait, struct error *err)
{
    struct buf *inbox = &vm->inbox;
    const uint8_t *end = NULL;
    while (!(end = memchr(buf_text(inbox), '\n', inbox->size))) {
        size_t got = 0;
        if (inbox->size > LINE_MAX_SIZE || clock_steady_ms() > wait.deadline_ms)
            return fail(err, ERR_PROTOCOL, "QEMU sent too much");
        if (!io_read_some(vm->control, buf_reserve(inbox, READ_SIZE), READ_SIZE, &got, wait, err))
            return false;
        if (!got)
            return fail(err, ERR_CLOSED, "QEMU has exited");
        buf_commit(inbox, got);
    }
    struct slice line = {inbox->data, (size_t)(end - inbox->data) + 1};
    bool parsed = json_parse(line, out, err);
    consume(vm, line.size);
    return parsed;
}

static bool call(struct vm *vm, const char *command, json_t *arguments,
                 const struct passed_fds *fds, json_t **result, struct wait wait, struct error *err)
{
    /* Tells this reply from a late one to a call that timed out. */
    json_int_t id = ++vm->calls;
    json_auto_t *request =
        json_pack("{ss sI so*}", "execute", command, "id", id, "arguments", arguments);
    autobuf struct buf text = {0};
    json_append(&text, request);
    if (!io_send_packet(vm->control, buf_slice(&text), fds, wait, err))
        return fail_wrap(err, "%s", command);
    for (;;) {
        json_auto_t *reply = NULL;
        if (!read_message(vm, &reply, wait, err))
            return fail_wrap(err, "%s", command);
        if (json_integer_value(json_object_get(reply, "id")) != id)
            continue;
        json_t *value = json_object_get(reply, "return");
        const char *problem = json_text_at(json_object_get(reply, "error"), "desc");
        if (!value)
            return fail(err, ERR_SYSTEM, "%s: %s", command, problem ? problem : "QEMU refused");
        if (result)
            *result = json_incref(value);
        return true;
    }
}

bool qmp_call(struct vm *vm, const char *command, json_t *arguments, json_t **result,
              struct wait wait, struct error *err)
{
    return call(vm, command, arguments, NULL, result, wait, err);
}

bool qmp_open(struct vm *vm, struct wait wait, struct error *err)
{
    json_auto_t *greeting = NULL;
    return read_message(vm, &greeting, wait, err) &&
           qmp_call(vm, "qmp_capabilities", NULL, NULL, wait, err);
}

bool qmp_give_fd(struct vm *vm, const char *name, int fd, struct wait wait, struct error *err)
{
    struct passed_fds fds = {.fd = {fd}, .count = 1};
    return call(vm, "getfd", json_pack("{ss}", "fdname", name), &fds, NULL, wait, err);
}

bool qmp_await_migration(struct vm *vm, struct wait wait, struct error *err)
{
    for (;;) {
        json_auto_t *message = NULL;
        if (!read_message(vm, &message, wait, err))
            return fail_wrap(err, "load the saved state");
        const char *status = json_text_at(json_object_get(message, "data"), "status");
        if (status && text_equal(status, "completed"))
            return true;
        if (status && text_equal(status, "failed"))
            return fail(err, ERR_SYSTEM, "QEMU could not load the saved state");
    }
}

void qmp_drop_events(struct vm *vm)
{
    struct buf *inbox = &vm->inbox;
    ssize_t got = read(vm->control, buf_reserve(inbox, READ_SIZE), READ_SIZE);
    buf_commit(inbox, got < 0 ? 0 : (size_t)got);
    /* Half a line stays, for the next call to complete. */
    const uint8_t *end = memrchr(inbox->data, '\n', inbox->size);
    if (end)
        consume(vm, (size_t)(end - inbox->data) + 1);
    if (got == 0 || inbox->size > LINE_MAX_SIZE)
        fd_drop(&vm->control);
}

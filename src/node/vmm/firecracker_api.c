#include "node/vmm/firecracker_api.h"

#include "http/message.h"

#include <string.h>
#include <sys/socket.h>

#define RUST_NO_SPACE "(os error 28)"

enum {
    REPLY_MAX_SIZE = 16 * KIB,
    CONNECT_RETRY_MS = 1,
    STATUS_NO_CONTENT = 204,
};

bool firecracker_await(struct vm *vm, struct wait wait, struct error *err)
{
    wait.cancel_fd = vm->process;
    do {
        autoclose int fd = -1;
        if (unix_connect(FIRECRACKER_SOCKET, SOCK_STREAM, &fd, err))
            return true;
    } while (wait_sleep(CONNECT_RETRY_MS, wait, err));
    return fail(err, ERR_SYSTEM, "Firecracker did not open its socket");
}

bool firecracker_read_reply(int fd, struct wait wait, struct error *err)
{
    struct stream stream = stream_on_socket(fd);
    autoreader struct http_reader reader = http_reader_on(&stream, HTTP_RESPONSES);
    const struct http_head *head = NULL;
    if (!http_read_head(&reader, &head, wait, err))
        return false;
    if (head->status == STATUS_NO_CONTENT)
        return true;

    autobuf struct buf text = {0};
    json_auto_t *body = NULL;
    if (!http_read_whole_body(&reader, REPLY_MAX_SIZE, &text, wait, err) ||
        !json_parse(buf_slice(&text), &body, err))
        return false;
    const char *reason = json_text_at(body, "fault_message");
    if (!reason)
        return fail(err, ERR_SYSTEM, "refused with no reason");
    return fail(err, strstr(reason, RUST_NO_SPACE) ? ERR_NO_SPACE : ERR_SYSTEM, "%s", reason);
}

bool firecracker_call(const char *method, const char *path, json_t *body, struct wait wait,
                      struct error *err)
{
    autobuf struct buf text = {0};
    json_append(&text, body);
    json_decref(body);
    autobuf struct buf request = {0};
    http_put_request_line(&request, method, path);
    http_put_header(&request, "Content-Type", "application/json");
    http_put_length(&request, text.size);
    http_put_end(&request);
    buf_append(&request, text.data, text.size);

    /* A connection for each call, so that a late reply cannot pass for the next one's. */
    autoclose int fd = -1;
    return (unix_connect(FIRECRACKER_SOCKET, SOCK_STREAM, &fd, err) &&
            io_write_all(fd, request.data, request.size, wait, err) &&
            firecracker_read_reply(fd, wait, err)) ||
           fail_wrap(err, "Firecracker: %s %s", method, path);
}

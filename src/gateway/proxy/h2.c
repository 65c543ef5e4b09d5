#include "gateway/proxy/h2.h"

#include "base/text.h"

enum {
    /* Clients send each cookie as a header of its own. */
    MAX_FIELDS = 2 * HTTP_MAX_HEADERS,
    MAX_SENT_HEAD_SIZE = 4 * HTTP_MAX_HEAD_SIZE,
    /* Of frames that the peer has not taken. Past it, the peer is not listened to. */
    MAX_QUEUED_FRAMES = 1000,
    STREAM_WINDOW = 128 * KIB,
    /* A few downloads at a time get a window that can fill a long, fast path. */
    WIDE_WINDOW = 2 * MIB,
    MAX_WIDE_STREAMS = 4,
    /* It reopens at once, so that a stream that is not being read holds up no other. */
    CONNECTION_WINDOW = 16 * MIB,
};

static struct h2_stream *find(const struct h2 *h2, int32_t id)
{
    struct h2_stream *stream = h2->streams;
    while (stream && stream->id != id)
        stream = stream->next;
    return stream;
}

static void attach(struct h2 *h2, struct h2_stream *stream, int32_t id)
{
    stream->connection = h2;
    stream->id = id;
    stream->next = h2->streams;
    h2->streams = stream;
}

static void detach(struct h2 *h2, struct h2_stream *stream, uint32_t error_code)
{
    struct h2_stream **link = &h2->streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    h2->wide_count -= stream->wide;
    stream->connection = NULL;
    stream->closed = true;
    stream->error_code = error_code;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2 *h2 = context;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct h2_stream *stream = h2->accept(h2->context);
    if (!stream)
        return nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
    attach(h2, stream, frame->hd.stream_id);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context)
{
    (void)session, (void)flags;
    struct h2 *h2 = context;
    struct h2_stream *stream = find(h2, frame->hd.stream_id);
    if (!stream || stream->oversized)
        return 0;
    stream->arriving_size += name_size + value_size;
    if (stream->arriving.count < MAX_FIELDS && stream->arriving_size <= HTTP_MAX_HEAD_SIZE)
        http_headers_add(&stream->arriving, (struct slice){name, name_size},
                         (struct slice){value, value_size});
    else if (h2->accept && !stream->has_head)
        stream->oversized = true;
    else
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return 0;
}

static void file_headers(struct h2_stream *stream, bool ends)
{
    const char *status = http_header(&stream->arriving, ":status");
    if (stream->has_head) {
        http_headers_free(&stream->trailers);
        stream->trailers = stream->arriving;
    } else if (!status || status[0] != '1') {
        stream->head = stream->arriving;
        stream->has_head = true;
        stream->bodiless = ends;
    } else if (stream->interim_count < H2_MAX_INTERIMS) {
        stream->interim[stream->interim_count++] = stream->arriving;
    } else {
        http_headers_free(&stream->arriving);
    }
    stream->arriving = (struct http_headers){0};
    stream->arriving_size = 0;
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct h2 *h2 = context;
    struct h2_stream *stream = find(h2, frame->hd.stream_id);
    h2->going_away |= frame->hd.type == NGHTTP2_GOAWAY;
    if (stream && frame->hd.type == NGHTTP2_HEADERS)
        file_headers(stream, ends_stream(frame));
    if (stream && ends_stream(frame))
        stream->ended = true;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
    (void)flags;
    struct h2_stream *stream = find(context, id);
    if (stream)
        buf_append(&stream->received, data, size);
    return nghttp2_session_consume_connection(session, size);
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct h2_stream *stream = find(context, frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS)
        stream->sent_head = frame->headers.nva[0].value[0] != '1' || stream->sent_head;
    if (stream && ends_stream(frame))
        stream->sent_end = true;
    return 0;
}

/* nghttp2 closes the stream of a request that it could not send, but not of other headers. */
static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int reason,
                             void *context)
{
    (void)session, (void)reason;
    struct h2_stream *stream = find(context, frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        h2_reset(stream, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t error_code,
                            void *context)
{
    (void)session;
    struct h2_stream *stream = find(context, id);
    if (stream)
        detach(context, stream, error_code);
    return 0;
}

/* nghttp2 copies the text, and puts the names in lower case. */
static void list_fields(nghttp2_nv *out, const struct http_headers *headers, size_t secret_count)
{
    for (size_t i = 0; i < headers->count; i++) {
        const struct http_header *header = &headers->item[i];
        out[i] = (nghttp2_nv){(uint8_t *)header->name, (uint8_t *)header->value,
                              strlen(header->name), strlen(header->value),
                              i + secret_count >= headers->count ? NGHTTP2_NV_FLAG_NO_INDEX : 0};
    }
}

static nghttp2_nv *join_fields(const struct http_headers *pseudo,
                               const struct http_headers *headers, size_t secret_count)
{
    nghttp2_nv *fields = must_alloc((pseudo->count + headers->count) * sizeof(*fields));
    list_fields(fields, pseudo, 0);
    list_fields(fields + pseudo->count, headers, secret_count);
    return fields;
}

static ssize_t provide_data(nghttp2_session *session, int32_t id, uint8_t *data, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)source;
    struct h2_stream *stream = find(context, id);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    size_t size = MIN_OF(room, stream->outbox.size);
    stream->deferred = !size && !stream->complete;
    if (stream->deferred)
        return NGHTTP2_ERR_DEFERRED;
    if (size)
        memcpy(data, stream->outbox.data, size);
    buf_consume(&stream->outbox, size);
    if (stream->outbox.size || !stream->complete)
        return (ssize_t)size;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->last_fields.count) {
        autofree nghttp2_nv *fields =
            join_fields(&(struct http_headers){0}, &stream->last_fields, 0);
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(session, id, fields, stream->last_fields.count))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)size;
}

static const nghttp2_data_provider provider = {.read_callback = provide_data};

static void open_session(struct h2 *h2)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options))
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, MAX_SENT_HEAD_SIZE);
    /* Real servers send values with white space around them. It is trimmed on the way. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, !h2->accept);
    if (h2->accept ? nghttp2_session_server_new2(&h2->session, callbacks, h2, options)
                   : nghttp2_session_client_new2(&h2->session, callbacks, h2, options))
        abort();
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
}

void h2_start(struct h2 *h2, struct peer *peer, struct h2_stream *(*accept)(void *), void *context)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, H2_MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_MAX_HEAD_SIZE},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, /* only a client says this */
    };
    *h2 = (struct h2){.peer = peer, .accept = accept, .context = context};
    open_session(h2);
    h2->failed =
        nghttp2_submit_settings(h2->session, 0, settings, COUNT_OF(settings) - (accept != NULL)) ||
        nghttp2_session_set_local_window_size(h2->session, 0, 0, CONNECTION_WINDOW);
}

void h2_stop(struct h2 *h2)
{
    while (h2->streams) {
        h2->streams->lost = true;
        detach(h2, h2->streams, NGHTTP2_INTERNAL_ERROR);
    }
    nghttp2_session_del(h2->session);
    *h2 = (struct h2){0};
}

static bool is_flooded(const struct h2 *h2)
{
    return nghttp2_session_get_outbound_queue_size(h2->session) > MAX_QUEUED_FRAMES;
}

bool h2_receive(struct h2 *h2)
{
    if (!h2->session || h2->failed)
        return false;
    struct slice *unread = &h2->peer->unread;
    bool moved = peer_receive(h2->peer);
    if (!unread->size || is_flooded(h2))
        return moved;
    h2->failed = nghttp2_session_mem_recv(h2->session, unread->data, unread->size) < 0;
    unread->size = 0;
    return true;
}

bool h2_send(struct h2 *h2)
{
    if (!h2->session || h2->failed)
        return false;
    for (struct h2_stream *stream = h2->streams; stream; stream = stream->next)
        if (stream->deferred && (stream->outbox.size || stream->complete)) {
            stream->deferred = false;
            nghttp2_session_resume_data(h2->session, stream->id);
        }
    size_t queued = nghttp2_session_get_outbound_queue_size(h2->session);
    for (ssize_t size = 1; size > 0 && peer_has_room(h2->peer);) {
        const uint8_t *data = NULL;
        size = nghttp2_session_mem_send(h2->session, &data);
        h2->failed = size < 0;
        if (size > 0)
            buf_append(&h2->peer->outbox, data, (size_t)size);
    }
    /* A frame that was dropped from the queue may have closed a stream. */
    return peer_send(h2->peer) || queued != nghttp2_session_get_outbound_queue_size(h2->session);
}

bool h2_is_over(const struct h2 *h2)
{
    return h2->failed || peer_exhausted(h2->peer) ||
           (!nghttp2_session_want_read(h2->session) && !nghttp2_session_want_write(h2->session));
}

void h2_go_away(struct h2 *h2)
{
    int32_t last = nghttp2_session_get_last_proc_stream_id(h2->session);
    h2->failed |= nghttp2_submit_goaway(h2->session, 0, last, NGHTTP2_NO_ERROR, NULL, 0) != 0;
}

void h2_stream_free(struct h2_stream *stream)
{
    for (size_t i = 0; i < stream->interim_count; i++)
        http_headers_free(&stream->interim[i]);
    http_headers_free(&stream->arriving);
    http_headers_free(&stream->head);
    http_headers_free(&stream->trailers);
    http_headers_free(&stream->last_fields);
    buf_free(&stream->received);
    buf_free(&stream->outbox);
}

struct slice h2_unread(const struct h2_stream *stream)
{
    size_t size = stream->received.size - stream->consumed;
    return (struct slice){size ? stream->received.data + stream->consumed : NULL, size};
}

void h2_consume(struct h2_stream *stream, size_t size)
{
    stream->consumed += size;
    if (stream->consumed >= stream->received.size / 2) {
        buf_consume(&stream->received, stream->consumed);
        stream->consumed = 0;
    }
    struct h2 *h2 = stream->connection;
    if (!h2 || !size || stream->ended)
        return;
    h2->failed |= nghttp2_session_consume_stream(h2->session, stream->id, size) != 0;
    if (!h2->accept && !stream->wide && h2->wide_count < MAX_WIDE_STREAMS &&
        size >= STREAM_WINDOW / 16) {
        stream->wide = true;
        h2->wide_count++;
        h2->failed |=
            nghttp2_session_set_local_window_size(h2->session, 0, stream->id, WIDE_WINDOW) != 0;
    }
}

void h2_request(struct h2 *h2, struct h2_stream *stream, const struct http_headers *pseudo,
                const struct http_headers *headers, size_t secret_count, bool has_body)
{
    autofree nghttp2_nv *fields = join_fields(pseudo, headers, secret_count);
    int32_t id = nghttp2_submit_request(h2->session, NULL, fields, pseudo->count + headers->count,
                                        has_body ? &provider : NULL, NULL);
    attach(h2, stream, id);
    if (id < 0) {
        h2->going_away = true;
        detach(h2, stream, NGHTTP2_REFUSED_STREAM);
    }
}

void h2_respond(struct h2_stream *stream, int status, const struct http_headers *headers,
                bool has_body)
{
    struct h2 *h2 = stream->connection;
    if (!h2 || (status < 200 && is_flooded(h2)))
        return;
    autofree char *digits = must_format("%d", status);
    const struct http_headers pseudo = {&(struct http_header){":status", digits}, 1};
    autofree nghttp2_nv *fields = join_fields(&pseudo, headers, 0);
    size_t count = pseudo.count + headers->count;
    if (status < 200 ? nghttp2_submit_headers(h2->session, 0, stream->id, NULL, fields, count, NULL)
                     : nghttp2_submit_response(h2->session, stream->id, fields, count,
                                               has_body ? &provider : NULL))
        h2_reset(stream, NGHTTP2_INTERNAL_ERROR);
}

void h2_reset(struct h2_stream *stream, uint32_t error_code)
{
    struct h2 *h2 = stream->connection;
    if (!h2 || stream->reset)
        return;
    stream->reset = true;
    h2->failed |= nghttp2_submit_rst_stream(h2->session, 0, stream->id, error_code) != 0;
}

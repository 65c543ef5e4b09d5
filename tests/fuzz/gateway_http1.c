/* An origin must get only sound requests for one allowed host, and the secret only on its path. */
#include "proxy_script.h"

#include "http/parser.h"

static bool script_has_secret;

static void check_requests(struct slice heard)
{
    if (!heard.size || text_starts((const char *)heard.data, "PRI * "))
        return;
    struct http_parser *parser = http_parser_new(HTTP_REQUESTS);
    struct http_part part = {HTTP_PART_HEAD};
    struct error err = {0};
    char first_host[HOST_SIZE] = "";
    while (part.type != HTTP_PART_NONE) {
        if (!http_parse(parser, &heard, &part, &err)) {
            /* Headers that we add may take a request past our own limits. */
            if (err.kind != ERR_LIMIT)
                abort();
            break;
        }
        if (part.type != HTTP_PART_HEAD)
            continue;
        const struct http_head *head = http_parser_head(parser);
        const char *host = http_header(&head->headers, "Host");
        const char *credential = http_header(&head->headers, "Authorization");
        autofree char *name = must_strndup(host, strcspn(host, ":"));
        if (!first_host[0])
            text_copy(first_host, sizeof(first_host), name);
        bool own = text_equal(name, "api.test");
        if (!text_equal(name, first_host) || !(own || text_equal(name, "open.test")))
            abort();
        if (credential && strstr(credential, SECRET) && !script_has_secret &&
            !(own && path_surely_under(head->target, "/own")))
            abort();
        if (head->upgrade)
            break;
    }
    http_parser_free(parser);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {data, size};
    script_has_secret = find_text(text, "t0k3n") != NULL;
    script.check_origin = check_requests;
    play_script(text);
    return 0;
}

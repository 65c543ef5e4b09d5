#include "image/oci/request.h"

#include "base/text.h"
#include "base/wait.h"

static bool is_redirect(long status)
{
    return status == 301 || status == 302 || status == 303 || status == 307 || status == 308;
}

static bool is_transient(long status)
{
    return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505);
}

static bool follow(const struct requester *requester, const struct get *first, struct answer *out,
                   struct origin *from, struct error *err)
{
    autolocation struct location location = {must_strdup(first->location->url),
                                             first->location->origin};
    struct get get = *first;
    get.location = &location;
    for (size_t redirects = 0; redirects <= REQUEST_MAX_REDIRECTS; redirects++) {
        *from = location.origin;
        get.authorization =
            origin_equal(from, &first->location->origin) ? first->authorization : NULL;
        if (!transport_get(requester->transport, &get, out, err))
            return false;
        if (!is_redirect(out->status) || !out->redirect.size)
            return true;
        if (!location_move(&location, buf_text(&out->redirect), err))
            return fail_wrap(err, "a redirect from %s", from->name);
        if (!location.origin.secure && !requester->plain_http)
            return fail(err, ERR_DENIED, "%s redirects from HTTPS to plain HTTP, at %s", from->name,
                        location.origin.name);
    }
    return fail(err, ERR_LIMIT, "%s redirects more than %d times", first->location->origin.name,
                REQUEST_MAX_REDIRECTS);
}

static bool pause_before_retry(const struct requester *requester, int64_t pause_ms,
                               struct error *why)
{
    autofree char *line =
        must_format("%s; trying again in %g s", why->text, (double)pause_ms / 1000);
    requester->say(requester->context, line);
    return wait_sleep(pause_ms, wait_until_canceled(-1), why);
}

bool request_get(const struct requester *requester, const struct get *get, struct answer *out,
                 struct origin *from, struct error *err)
{
    uint64_t furthest = get->body->size;
    for (size_t tries = 1, fruitless = 1;; tries++, fruitless++) {
        bool answered = follow(requester, get, out, from, err);
        if (answered ? !is_transient(out->status) : !out->transient)
            return answered;
        if (!get->body->memory && get->body->size > furthest) {
            furthest = get->body->size;
            fruitless = 1;
        }
        /* No range is left to ask for, if only the end of a chunked body was lost. */
        if (!get->body->memory && furthest && get->body->size == get->body->max_size) {
            out->status = 200;
            return true;
        }
        if (fruitless == REQUEST_MAX_FRUITLESS_TRIES || tries == REQUEST_MAX_TRIES ||
            out->retry_after_s > REQUEST_MAX_RETRY_AFTER_S)
            return answered;
        if (answered)
            error_set(err, ERR_CLOSED, "%s answered %ld", from->name, out->status);
        int64_t backoff_ms = (int64_t)REQUEST_FIRST_PAUSE_MS << (fruitless - 1);
        if (!pause_before_retry(requester, MAX_OF(backoff_ms, MAX_OF(out->retry_after_s, 0) * 1000),
                                err))
            return false;
    }
}

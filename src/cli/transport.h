/* Connections through libcurl, which brings TLS and proxies. */
#pragma once

#include "http/stream.h"

#include <curl/curl.h>

/* Start from {0}, and keep it in place. Requests on one transport share their connection. */
struct transport {
    CURLM *multi;
    CURL *easy;
    char cause[CURL_ERROR_SIZE];
    struct stream stream; /* after transport_connect */
    struct buf unsent; /* what TLS has begun to send, and must be given again in the same place */
};

#define autotransport __attribute__((cleanup(transport_free)))
void transport_free(struct transport *transport);

/* From now on this process trusts the server with this key, and no authority. NULL undoes that. */
void transport_pin_key(const char *pin);

/* Readies `easy` for a request, to which the caller may add options. */
MUST_USE bool transport_prepare(struct transport *transport, const char *url, struct error *err);
/* Makes the prepared request. A failed connection is ERR_CLOSED. */
MUST_USE bool transport_perform(struct transport *transport, struct wait wait, struct error *err);
/* Opens `stream` to the URL's host, and sends nothing. */
MUST_USE bool transport_connect(struct transport *transport, const char *url, struct wait wait,
                                struct error *err);

/* One part of an absolute URL, or NULL if it has none. Free the result. */
char *transport_url_part(const char *url, CURLUPart part);
/* Its HOST[:PORT], as for a Host header. Free the result. */
char *transport_url_authority(const char *url);
/* For the host of a URL. */
bool transport_is_loopback(const char *host);

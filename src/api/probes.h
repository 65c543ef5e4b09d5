/* /healthz and /readyz, also for a server that has no controller yet, or no API. */
#pragma once

#include "control/control.h"
#include "http/server.h"

#define WORKER_SERVES_NO_API "this is a worker, which serves no API: use one of the API replicas"

/* What keeps a server from being ready, besides its controller. Thread-safe. */
struct readiness {
    pthread_mutex_t mutex;
    char obstacle[ERROR_TEXT_SIZE]; /* "" if there is none */
};

#define READINESS_INITIALIZER                                                                      \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, ""                                                              \
    }

/* Anyone may read it. */
void readiness_set(struct readiness *readiness, const char *obstacle);

struct probes {
    struct readiness *readiness;
    struct control *control; /* NULL only while there is an obstacle */
    bool worker_only;
};

/* Answers a request for /readyz with 503 and the reason, unless the server is ready. */
bool probes_answer_unready(const struct probes *probes, struct http_exchange *exchange);
/* Serves the probes and a worker's /metrics, and refuses all else. `probes` must outlive the
 * server. */
struct http_service probes_service(struct probes *probes);
/* Serves /metrics to anyone, likewise. */
struct http_service metrics_service(struct probes *probes);

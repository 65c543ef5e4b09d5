/* Reading a database from outside its server, which may be running, and may be an older one. */
#pragma once

#include "store/records.h"

/* A sandbox or a checkpoint, and the machine that holds its files. */
struct machine_holder {
    bool is_checkpoint;
    char id[ID_SIZE];
    char name[SANDBOX_NAME_MAX + 1];
    char machine_id[ID_SIZE];
};

/* Returns false to end the listing. */
typedef bool holder_visitor(void *context, const struct machine_holder *holder);

/* Those of every organisation. It migrates nothing and changes no record. */
MUST_USE bool store_survey_machines(const char *path, holder_visitor *visit, void *context,
                                    struct error *err);

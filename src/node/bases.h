/*
 * Bases: a template booted once per VM shape, and saved. Every machine is a restore of one. They
 * are a bounded cache, since a machine holds on to what it needs of its base by itself.
 */
#pragma once

#include "node/activation.h"

/*
 * ext4 grows while mounted but does not shrink, and growing takes time. So a base has either the
 * default disk, which most sandboxes keep as it is, or the smallest.
 */
struct blank_disks {
    int usual;    /* DISK_DEFAULT_MIB */
    int smallest; /* DISK_MIN_MIB */
};

struct bases {
    struct site *site;
    struct blank_disks blanks;
    int folder;
    pthread_mutex_t lock;
    struct base *first; /* the most recently used */
};

/* Also removes the bases that another kernel, agent, VMM or host made. */
MUST_USE bool bases_open(struct bases *bases, struct site *site, struct blank_disks blanks,
                         struct error *err);
void bases_close(struct bases *bases);

/* As machine_clone. Boots the base first if need be; concurrent callers share that boot. */
MUST_USE bool bases_clone(struct bases *bases, const struct machine_spec *spec, bool spare_only,
                          char id[ID_SIZE], struct wait wait, struct error *err);
/* Whether a clone would need no boot just now. */
bool bases_have(struct bases *bases, const struct machine_spec *spec);
/* As prepare, inspect_template and forget_blob in node.h. */
MUST_USE bool bases_prepare(struct bases *bases, const struct machine_spec *spec,
                            const struct boot_listener *listener, struct wait wait,
                            struct error *err);
void bases_describe(struct bases *bases, const struct machine_spec *spec,
                    struct template_usage *out);
void bases_forget(struct bases *bases, const char *digest);

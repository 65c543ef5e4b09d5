/*
 * The guest kernel and the stock template. They are made once per host, in a cache that only root
 * can write, and each state folder takes its files from there. For a single-threaded root process.
 */
#pragma once

#include "base/buf.h"
#include "base/digest.h"

#define STOCK_DEFAULT_CACHE "/var/cache/airlock"

/* $AIRLOCK_CACHE, or the default. */
const char *stock_cache_path(void);
/* Whether stock_prepare has nothing to do. Needs no privilege. */
bool stock_ready(void);
/* Makes whatever the cache lacks, or all of it anew, with progress on standard error. */
MUST_USE bool stock_prepare(bool refresh, struct error *err);

struct stock {
    /* Each is also the name of a file in the blobs folder. */
    char kernel[DIGEST_SIZE];    /* an ELF image */
    char initramfs[DIGEST_SIZE]; /* this build's agent, and the modules that it boots with */
    char modules[DIGEST_SIZE];   /* an ext4 image of all modules; "" for another kernel */
    char rootfs[DIGEST_SIZE];
    /*
     * The template, whose digest is that of these bytes:
     * {"format":1,"rootfs":<digest>,"user":"user","workdir":null,"env":{...}}
     */
    struct buf manifest;
};

/*
 * Puts the files into `blobs_dir`, readable by all, as hard links where it can. The unprivileged
 * server owns that folder, so nothing in it is trusted. `kernel_path` is NULL, or another kernel
 * (ELF or bzImage) that has its drivers built in.
 */
MUST_USE bool stock_install(int blobs_dir, const char *kernel_path, struct stock *out,
                            struct error *err);

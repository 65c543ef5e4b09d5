/* One folder, or all below it, on inotify. Its calls can block, so it is not for the agent's loop.
 */
#pragma once

#include "guest/globs.h"
#include "wire/watches.h"

enum {
    TREE_FOLDERS_MAX = 32768,
    /* A rename's two events come together, unless other CPUs' events get between them. */
    TREE_UPLOADS_MAX = 32,
};

struct folder_tree;

/* `name` is below the root, which is itself "."; for an overflow it is "". */
typedef void tree_reporter(struct folder_tree *tree, enum file_event_type type, const char *name,
                           bool is_folder);

/* Set the first part, and zero the rest. */
struct folder_tree {
    int fd;           /* of inotify, non-blocking; owned */
    const char *root; /* absolute */
    bool recursive;
    const struct globs *excluded; /* neither watched nor reported; may be NULL */
    tree_reporter *report;
    void *context;

    struct watched_folder *folders; /* by descriptor */
    size_t folder_count;
    int root_descriptor;     /* 0 while the root is gone */
    bool has_blind_spots;    /* some folder could not be watched */
    int64_t caught_up_at_ns; /* whatever is earlier has been reported */
    struct {
        uint32_t cookie;
        bool is_new;
    } uploads[TREE_UPLOADS_MAX];
    size_t upload_count;
};

void tree_free(struct folder_tree *tree);
MUST_USE bool tree_start(struct folder_tree *tree, struct error *err);
/* Reports all that has happened up to now. Call it when `fd` is readable, and while it is lost. */
void tree_catch_up(struct folder_tree *tree);
/* Whether the root is gone. It is watched again if it comes back. */
bool tree_is_lost(const struct folder_tree *tree);
/* Free the result. */
char *tree_path(const struct folder_tree *tree, const char *name);

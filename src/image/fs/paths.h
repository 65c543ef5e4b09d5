/* Paths within a tree, resolved as in a chroot. */
#pragma once

#include "image/clean_path.h"
#include "image/fs/inodes.h"

enum {
    PATH_MAX_LINKS = 40, /* as in Linux */
    /* Names that one path may lead through, with those in its links. */
    PATH_MAX_STEPS = 4096,
};

/* These split a clean path. */
const char *path_name(const char *path);
struct slice path_folder(const char *path);
/* Like fail_wrap, with as much of the path as leaves room for the cause. */
MUST_USE bool path_blame(const char *path, struct error *err);

/* Follows every link but an outgoing one. NULL if there is nothing there, or no way. */
struct inode *path_find(const struct tree *tree, struct inode *from, struct slice path);
/* The same from the root, for a clean path whose last name is not followed. */
struct dentry *path_find_dentry(const struct tree *tree, const char *path);
/* Makes what is missing, also at the end of a dangling link. NULL on failure. */
struct inode *path_make_folder(struct tree *tree, struct slice path, struct error *err);

/* What the reader and the writer of ext4 share. The host, like the format, is little-endian. */
#pragma once

#include "image/fs/inodes.h"

#include <ext2fs/ext2fs.h>

/* libext2fs's I/O on a borrowed descriptor, whose number in decimal is the device's name. */
extern struct struct_io_manager ext4_descriptor_io;

#define autoext4 __attribute__((cleanup(ext4_drop)))
/* Writes nothing. */
void ext4_drop(ext2_filsys *fs);
#define autoxattrs __attribute__((cleanup(ext4_xattrs_drop)))
void ext4_xattrs_drop(struct ext2_xattr_handle **handle);

/* Whether `code` is 0. One of libext2fs's own becomes an error of this kind. */
MUST_USE bool ext4_check(errcode_t code, enum error_kind kind, struct error *err);

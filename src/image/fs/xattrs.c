/* Which extended attributes a template keeps. */
#include "base/reader.h"
#include "base/text.h"
#include "image/fs/inodes.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

enum {
    /* Of one file's. It only bounds the work here: ext4 has room for about half as much. */
    XATTRS_MAX_SIZE = 2 * FS_BLOCK_SIZE,
    XATTR_OVERHEAD = 16,
    EXT4_ACL_FORMAT = 1,
};

static const char access_acl[] = "system.posix_acl_access";
static const char default_acl[] = "system.posix_acl_default";

bool xattr_is_acl(const char *name)
{
    return text_equal(name, access_acl) || text_equal(name, default_acl);
}

static bool is_in(const char *name, const char *space)
{
    return text_starts(name, space) && name[strlen(space)];
}

static bool is_kept(const char *name, uint32_t mode)
{
    if (text_starts(name, "trusted.overlay.") || text_starts(name, "user.overlay.") ||
        text_equal(name, "security.selinux"))
        return false;
    if (xattr_is_acl(name))
        return text_equal(name, default_acl) ? S_ISDIR(mode) : !S_ISLNK(mode);
    if (is_in(name, "user."))
        return S_ISREG(mode) || S_ISDIR(mode);
    return is_in(name, "security.") || is_in(name, "trusted.");
}

/* Linux checks an ACL when it is set, and later fails each access to a file with a bad one. */
static bool acl_valid(struct slice value)
{
    const uint64_t named = ACL_USER | ACL_GROUP;
    const uint64_t required = ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER;
    struct reader reader = rd_start(value);
    if (rd_le(&reader, 4) != POSIX_ACL_XATTR_VERSION)
        return false;
    uint64_t seen = 0;
    for (uint64_t previous = 0; reader.left;) {
        uint64_t tag = rd_le(&reader, 2);
        uint64_t rights = rd_le(&reader, 2);
        uint64_t id = rd_le(&reader, 4);
        bool is_known = tag && tag <= ACL_OTHER && !(tag & (tag - 1));
        bool fits = tag & named ? tag >= previous && id != UINT32_MAX : tag > previous;
        if (reader.bad || !is_known || !fits || rights > (ACL_READ | ACL_WRITE | ACL_EXECUTE))
            return false;
        seen |= tag;
        previous = tag;
    }
    return (seen & required) == required && (!(seen & named) || seen & ACL_MASK);
}

bool acl_from_ext4(struct slice stored, struct buf *out)
{
    struct reader reader = rd_start(stored);
    if (rd_le(&reader, 4) != EXT4_ACL_FORMAT)
        return false;
    const struct posix_acl_xattr_header header = {POSIX_ACL_XATTR_VERSION};
    buf_append(out, &header, sizeof(header));
    while (reader.left && !reader.bad) {
        struct posix_acl_xattr_entry entry = {.e_tag = (uint16_t)rd_le(&reader, 2)};
        entry.e_perm = (uint16_t)rd_le(&reader, 2);
        bool is_named = entry.e_tag == ACL_USER || entry.e_tag == ACL_GROUP;
        entry.e_id = is_named ? (uint32_t)rd_le(&reader, 4) : UINT32_MAX;
        buf_append(out, &entry, sizeof(entry));
    }
    return !reader.bad;
}

static size_t size_of(const char *name, struct slice value)
{
    return XATTR_OVERHEAD + strlen(name) + value.size;
}

bool xattr_add(struct tree *tree, struct attributes *attributes, const char *name,
               struct slice value, struct error *err)
{
    /* An ACL without entries is how one is removed. */
    if (!is_kept(name, attributes->mode) ||
        (xattr_is_acl(name) && value.size <= sizeof(struct posix_acl_xattr_header)))
        return true;
    if (strlen(name) > XATTR_NAME_MAX)
        return fail(err, ERR_LIMIT, "an extended attribute's name is longer than %d bytes",
                    XATTR_NAME_MAX);
    if (xattr_is_acl(name) && !acl_valid(value))
        return fail(err, ERR_INVALID, "its %s is not a valid ACL", name);

    struct xattr **place = &attributes->xattrs;
    size_t total = size_of(name, value);
    for (struct xattr *other = attributes->xattrs; other; other = other->next) {
        int order = strcmp(other->name, name);
        if (order == 0)
            return true;
        if (order < 0)
            place = &other->next;
        total += size_of(other->name, other->value);
    }
    if (total > XATTRS_MAX_SIZE)
        return fail(err, ERR_LIMIT, "its extended attributes do not fit in a block of %d bytes",
                    FS_BLOCK_SIZE);
    struct xattr *xattr = tree_alloc(tree, sizeof(*xattr), err);
    if (!xattr || !(xattr->name = tree_copy(tree, text_slice(name), err)) ||
        !(xattr->value.data = tree_copy(tree, value, err)))
        return false;
    xattr->value.size = value.size;
    xattr->next = *place;
    *place = xattr;
    return true;
}

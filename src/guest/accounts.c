#include "guest/accounts.h"

#include "base/text.h"
#include "guest/files.h"
#include "guest/split.h"

enum {
    ID_MAX_DIGITS = 10,
    FILE_MAX_SIZE = 16 * MIB,
};

/* The next number, -1, tells the kernel to keep the id that it has: root's. */
#define ID_MAX (UINT32_MAX - 1)

/* The start of a line is alike in both files. */
struct entry {
    struct slice name;
    uint32_t id;
    struct slice rest;
};

static bool parse_id(struct slice text, uint32_t *out)
{
    char digits[ID_MAX_DIGITS + 1] = "";
    uint64_t id = 0;
    if (!text.size || text.size > ID_MAX_DIGITS)
        return false;
    memcpy(digits, text.data, text.size);
    if (strlen(digits) != text.size || !text_to_number(digits, ID_MAX, &id))
        return false;
    *out = (uint32_t)id;
    return true;
}

/* Skips comments, and lines that are malformed. */
static bool next_entry(struct slice *file, struct entry *out)
{
    while (file->size) {
        out->rest = slice_cut(file, '\n');
        if (out->rest.size && out->rest.data[out->rest.size - 1] == '\r')
            out->rest.size--;
        out->name = slice_cut(&out->rest, ':');
        slice_cut(&out->rest, ':');
        if (out->name.size && out->name.data[0] != '#' &&
            parse_id(slice_cut(&out->rest, ':'), &out->id))
            return true;
    }
    return false;
}

static bool find_user(const char *user, struct slice passwd, struct account *out, struct error *err)
{
    uint32_t uid = 0, gid = 0;
    bool numeric = parse_id(text_slice(user), &uid);
    for (struct entry entry; next_entry(&passwd, &entry);) {
        if (!(numeric ? entry.id == uid : slice_is(entry.name, user)) ||
            !parse_id(slice_cut(&entry.rest, ':'), &gid))
            continue;
        slice_cut(&entry.rest, ':');
        struct slice home = slice_cut(&entry.rest, ':');
        out->uid = entry.id;
        out->gid = gid;
        out->name = slice_text(entry.name);
        out->home = home.size && home.data[0] == '/' ? slice_text(home) : must_strdup("/");
        return true;
    }
    if (!numeric && !text_equal(user, "root"))
        return fail(err, ERR_INVALID, "there is no user \"%s\" in the sandbox", user);
    out->uid = uid;
    out->gid = 0;
    out->name = must_strdup(uid ? user : "root");
    out->home = must_strdup(uid ? "/" : "/root");
    return true;
}

static bool find_group(const char *name, struct slice group, uint32_t *gid, struct error *err)
{
    if (parse_id(text_slice(name), gid))
        return true;
    for (struct entry entry; next_entry(&group, &entry);) {
        if (slice_is(entry.name, name)) {
            *gid = entry.id;
            return true;
        }
    }
    *gid = 0;
    return text_equal(name, "root") ||
           fail(err, ERR_INVALID, "there is no group \"%s\" in the sandbox", name);
}

static bool add_memberships(struct slice group, struct account *account, struct error *err)
{
    for (struct entry entry; next_entry(&group, &entry);) {
        bool member = false;
        while (entry.rest.size && !member)
            member = slice_is(slice_cut(&entry.rest, ','), account->name);
        if (!member || entry.id == account->gid)
            continue;
        if (account->group_count == ACCOUNT_GROUPS_MAX)
            return fail(err, ERR_INVALID, "the user is in more than %d groups", ACCOUNT_GROUPS_MAX);
        account->groups[account->group_count++] = entry.id;
    }
    return true;
}

bool account_find(const char *user, struct slice passwd, struct slice group, struct account *out,
                  struct error *err)
{
    struct slice rest = text_slice(user);
    autofree char *user_name = slice_text(slice_cut(&rest, ':'));
    const char *group_name = (const char *)rest.data;
    bool found = find_user(*user_name ? user_name : "root", passwd, out, err) &&
                 (!*group_name || find_group(group_name, group, &out->gid, err));
    out->groups[0] = out->gid;
    out->group_count = 1;
    if (found && (*group_name || add_memberships(group, out, err)))
        return true;
    err->sys = EUSERS;
    return false;
}

void account_free(struct account *account)
{
    free(pointer_move(&account->name));
    free(pointer_move(&account->home));
}

struct slice account_name_of(struct slice file, uint32_t id)
{
    for (struct entry entry; next_entry(&file, &entry);)
        if (entry.id == id)
            return entry.name;
    return (struct slice){0};
}

void account_files_read(struct account_files *out)
{
    struct error absent;
    if (!files_read("/etc/passwd", FILE_MAX_SIZE, &out->passwd, &absent))
        buf_clear(&out->passwd);
    if (!files_read("/etc/group", FILE_MAX_SIZE, &out->group, &absent))
        buf_clear(&out->group);
}

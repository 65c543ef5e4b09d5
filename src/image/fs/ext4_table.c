#include "image/fs/ext4_table.h"

#include "base/text.h"
#include "image/fs/paths.h"

static const struct inode lost_and_found = {.attributes.mode = LOST_AND_FOUND_MODE};

struct numbering {
    struct table *table;
    uint32_t *row_of;        /* by serial; 0 until it has one */
    struct inode *displaced; /* what has lost+found's name without being a folder, or NULL */
};

void table_free(struct table *table)
{
    free(table->rows);
    free(table->children);
}

static void add_child(const struct numbering *numbering, uint32_t parent, const char *name,
                      const struct inode *inode)
{
    struct table *table = numbering->table;
    bool is_folder = inode_is(inode, S_IFDIR);
    uint32_t row = is_folder ? 0 : numbering->row_of[inode->serial];
    /* A file with more names than ext4 can count becomes several files. */
    if (!row || table->rows[row].links == EXT2_LINK_MAX) {
        row = table->row_count++;
        table->rows[row] = (struct row){inode, name, parent, .links = is_folder};
        if (!is_folder)
            numbering->row_of[inode->serial] = row;
    }
    table->rows[row].links++;
    table->rows[parent].links += is_folder;
    table->rows[parent].child_count++;
    table->children[table->child_count++] = (struct child){name, row};
}

static void add_children(struct numbering *numbering, uint32_t row)
{
    const struct inode *folder = numbering->table->rows[row].inode;
    numbering->table->rows[row].first_child = numbering->table->child_count;
    if (folder == &lost_and_found && numbering->displaced)
        add_child(numbering, row, LOST_AND_FOUND, numbering->displaced);
    if (row == 0) {
        const struct dentry *own = folder_find(folder, LOST_AND_FOUND);
        bool serves = own && inode_is(own->inode, S_IFDIR);
        numbering->displaced = own && !serves ? own->inode : NULL;
        add_child(numbering, row, LOST_AND_FOUND, serves ? own->inode : &lost_and_found);
    }
    autofree struct dentry *dentries = folder_dentries(folder);
    for (uint32_t i = 0; i < folder->folder.count; i++)
        if (row != 0 || !text_equal(dentries[i].name, LOST_AND_FOUND))
            add_child(numbering, row, dentries[i].name, dentries[i].inode);
}

bool table_fill(struct table *table, const struct tree *tree, struct pace *pace, struct error *err)
{
    size_t most = tree->entries + 2; /* with the root and lost+found */
    autofree uint32_t *row_of = must_alloc(tree->inode_count * sizeof(*row_of));
    struct numbering numbering = {table, row_of};
    table->rows = must_alloc(most * sizeof(*table->rows));
    table->children = must_alloc(most * sizeof(*table->children));
    table->rows[table->row_count++] = (struct row){tree->root, "", .links = 2};
    for (uint32_t row = 0; row < table->row_count; row++) {
        if (inode_is(table->rows[row].inode, S_IFDIR))
            add_children(&numbering, row);
        if (!pace_advance(pace, PACE_ENTRY_SIZE, err))
            return false;
    }
    return true;
}

bool table_blame(const struct table *table, uint32_t row, struct error *err)
{
    autofree char *path = must_strdup(table->rows[row].name);
    while ((row = table->rows[row].parent)) {
        autofree char *rest = path;
        path = must_format("%s/%s", table->rows[row].name, rest);
    }
    return path_blame(path, err);
}

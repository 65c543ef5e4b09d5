#include "node/vmm/merge.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static size_t bitmap_size(const struct vm *vm)
{
    return vm_memory_size(&vm->config) / GUEST_PAGE_SIZE / CHAR_BIT;
}

bool merge_has_page(const struct vm *vm, uint64_t page)
{
    return vm->merged_pages && vm->merged_pages[page / CHAR_BIT] & 1U << page % CHAR_BIT;
}

static bool merge_pages(void *context, uint64_t offset, struct slice bytes, struct error *err)
{
    struct vm *vm = context;
    int target = vm->files.fd[VM_FILE_MERGE_TARGET];
    for (uint64_t page = offset / GUEST_PAGE_SIZE; page * GUEST_PAGE_SIZE < offset + bytes.size;
         page++)
        vm->merged_pages[page / CHAR_BIT] |= (uint8_t)(1U << page % CHAR_BIT);

    /* Memory that the guest used and gave back was saved as zeros, and needs no room. */
    bool zeros = !bytes.data[0] && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0;
    return (zeros && fallocate(target, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                               (off_t)bytes.size) == 0) ||
           (file_check_room(target, bytes.size, err) &&
            file_write_at(target, bytes.data, bytes.size, (off_t)offset, err));
}

static bool write_outline(const struct vm *vm, const struct buf *state, struct error *err)
{
    int outline = vm->files.fd[VM_FILE_OUTLINE];
    return outline < 0 ||
           (file_write_at(outline, vm->merged_pages, bitmap_size(vm), 0, err) &&
            file_write_at(outline, state->data, state->size, (off_t)bitmap_size(vm), err));
}

static bool read_outline(struct vm *vm, struct buf *state, struct error *err)
{
    int outline = vm->files.fd[VM_FILE_OUTLINE];
    struct stat status;
    if (fstat(outline, &status) < 0)
        return fail_errno(err, "examine the snapshot's outline");
    size_t size = (size_t)status.st_size - bitmap_size(vm);
    if (size > SNAPSHOT_STATE_MAX_SIZE)
        return fail(err, ERR_PROTOCOL, "the snapshot's outline has the wrong size");
    if (!file_read_at(outline, vm->merged_pages, bitmap_size(vm), 0, err) ||
        !file_read_at(outline, buf_reserve(state, size), size, (off_t)bitmap_size(vm), err))
        return false;
    buf_commit(state, size);
    return true;
}

static bool refuse_pages(void *context, uint64_t offset, struct slice bytes, struct error *err)
{
    (void)context, (void)offset, (void)bytes;
    return fail(err, ERR_UNUSABLE, "the snapshot is damaged: that of a base has no pages");
}

bool merge_load(struct vm *vm, struct buf *state, snapshot_page_sink *sink, void *context,
                struct error *err)
{
    const int *fd = vm->files.fd;
    uint64_t size = vm_memory_size(&vm->config);
    if (fd[VM_FILE_MERGE_TARGET] < 0 && fd[VM_FILE_OUTLINE] < 0)
        return snapshot_read(fd[VM_FILE_SNAPSHOT], size, state, sink ? sink : refuse_pages, context,
                             err);
    vm->merged_pages = must_alloc(bitmap_size(vm));
    if (fd[VM_FILE_MERGE_TARGET] < 0)
        return read_outline(vm, state, err);
    return snapshot_read(fd[VM_FILE_SNAPSHOT], size, state, merge_pages, vm, err) &&
           write_outline(vm, state, err);
}

#include "injection.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

injection faults;

bool is_due(const char *function)
{
    if (faults.only && strncmp(function, faults.only, strlen(faults.only)) != 0)
        return false;
    faults.seen++;
    const bool due = faults.countdown > 0 && --faults.countdown == 0;
    faults.has_struck |= due;
    return due || (faults.has_struck && faults.for_good);
}

void clear_faults(void)
{
    faults = (injection){.live = faults.live};
}

static void *counted(void *block)
{
    faults.live += block != NULL;
    return block;
}

WRAP(void *, malloc, size_t bytes)
{
    return is_due("alloc") ? NULL : counted(real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return is_due("alloc") ? NULL : counted(real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
    return is_due("alloc") ? NULL : counted(real_aligned_alloc(alignment, bytes));
}

WRAP(void, free, void *block)
{
    faults.live -= block != NULL;
    real_free(block);
}

/* With 64-bit offsets, that is what glibc's mmap() is called. */
WRAP(void *, mmap64, void *at, size_t bytes, int protection, int flags, int file, off_t offset)
{
    if (is_due("alloc by mmap")) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    void *mapped = real_mmap64(at, bytes, protection, flags, file, offset);
    faults.live += mapped == MAP_FAILED ? 0 : (long)bytes;
    return mapped;
}

WRAP(int, munmap, void *at, size_t bytes)
{
    faults.live -= (long)bytes;
    return real_munmap(at, bytes);
}

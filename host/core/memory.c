#include "core/memory.h"

#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

static void *checked(void *memory, size_t count, size_t size)
{
    if (!memory)
        qrt_set_error("out of memory: could not allocate %.0f bytes", (double)count * (double)size);
    return memory;
}

void *qrt_malloc(size_t count, size_t size)
{
    size_t bytes;
    const bool overflow = __builtin_mul_overflow(count, size, &bytes);
    return checked(overflow ? NULL : malloc(bytes ? bytes : 1), count, size);
}

void *qrt_calloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size), count, size);
}

/* The last, partial huge page stays in small pages, so the footprint is the size asked for. */
static void *map_huge(size_t bytes)
{
    if (bytes > PTRDIFF_MAX)
        return NULL;
    const size_t length = qrt_round_up(bytes, QRT_PAGE_GRAIN);
    char *start =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    const size_t lead = qrt_round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (lead)
        munmap(start, lead);
    munmap(start + lead + length, HUGE_PAGE - lead);
    madvise(start + lead, length, MADV_HUGEPAGE);
    return start + lead;
}

void *qrt_data_alloc(size_t bytes)
{
    if (bytes >= HUGE_PAGE)
        return checked(map_huge(bytes), bytes, 1);
    return checked(aligned_alloc(QRT_CACHE_LINE, qrt_round_up(bytes + !bytes, QRT_CACHE_LINE)),
                   bytes, 1);
}

void qrt_data_free(void *data, size_t bytes)
{
    if (data && bytes >= HUGE_PAGE)
        munmap(data, qrt_round_up(bytes, QRT_PAGE_GRAIN));
    else
        free(data);
}

#include "injection.h"

#include <string.h>

injection faults;

bool is_due(const char *function)
{
    if (faults.only && strcmp(function, faults.only) != 0)
        return false;
    return faults.countdown > 0 && --faults.countdown == 0;
}

static void *counted(void *block)
{
    faults.live += block != NULL;
    return block;
}

WRAP(void *, malloc, size_t bytes)
{
    return is_due("malloc") ? NULL : counted(real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return is_due("calloc") ? NULL : counted(real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
    return is_due("aligned_alloc") ? NULL : counted(real_aligned_alloc(alignment, bytes));
}

WRAP(void, free, void *block)
{
    faults.live -= block != NULL;
    real_free(block);
}

/* The library's copy of Jansson is wrapped too, but its allocations are not ours to test. */
__attribute__((weak)) void qrt_jansson_json_set_alloc_funcs(void *(*)(size_t), void (*)(void *));

__attribute__((constructor)) static void spare_jansson(void)
{
    if (qrt_jansson_json_set_alloc_funcs)
        qrt_jansson_json_set_alloc_funcs(real_malloc, real_free);
}

#include "common.h"

#include <time.h>

void *allocate(size_t count, size_t size)
{
    return calloc(count ? count : 1, size);
}

double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

qrt_status read_params(const void *theirs, void *ours, size_t our_size)
{
    const size_t size = theirs ? *(const size_t *)theirs : 0;
    if (theirs && (size < sizeof size || size > our_size))
        return FAIL(QRT_ERR_ARGUMENT, "params.size is %zu; set it to the size of the struct, %zu",
                    size, our_size);
    if (theirs)
        memcpy(ours, theirs, size);
    return QRT_OK;
}

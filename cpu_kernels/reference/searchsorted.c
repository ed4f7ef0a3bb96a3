/* The oracle of searchsorted. */
#include "cpu_kernels/searchsorted.h"

#include "cpu_kernels/reference/order.h"

static bool lies_before(const qrt_searchsorted_args *a, size_t sorted, size_t value)
{
    return a->right ? !qrt_is_less(a->type, a->values, value, a->sorted, sorted)
                    : qrt_is_less(a->type, a->sorted, sorted, a->values, value);
}

void qrt_searchsorted_scalar(const void *searchsorted_args, size_t begin, size_t end)
{
    const qrt_searchsorted_args *a = searchsorted_args;
    for (size_t i = begin; i < end; i++) {
        size_t position = 0;
        for (size_t left = a->length, step; left; left -= step) {
            step = left > 1 ? left / 2 : 1;
            if (lies_before(a, i / a->count * a->length + position + step - 1, i))
                position += step;
        }
        a->y[i] = (int64_t)position;
    }
}

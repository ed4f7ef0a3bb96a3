/* The oracle of value_range, histogram and the count of saturated codes. */
#include "cpu_kernels/reference/scalar.h"

#include <math.h>

void qrt_value_range_scalar(const void *range_args, size_t begin, size_t end)
{
    const qrt_range_args *a = range_args;
    for (size_t i = begin; i < end; i++) {
        const size_t c = i / a->run % a->channels;
        const float value = qrt_scalar_load(a->x, a->type, i);
        if (isnan(value)) {
            a->non_finite[QRT_NANS]++;
        } else if (isinf(value)) {
            a->non_finite[value < 0 ? QRT_NEGATIVE_INFINITIES : QRT_POSITIVE_INFINITIES]++;
        } else {
            a->least[c] = value < a->least[c] ? value : a->least[c];
            a->greatest[c] = value > a->greatest[c] ? value : a->greatest[c];
        }
    }
}

void qrt_histogram_scalar(const void *histogram_args, size_t begin, size_t end)
{
    const qrt_histogram_args *a = histogram_args;
    const double width = ldexp(1, a->exponent), first = -a->bins_below, last = a->bins_above - 1;
    qrt_value_range_scalar(&a->range, begin, end);
    for (size_t i = begin; i < end; i++) {
        const double value = qrt_scalar_load(a->range.x, a->range.type, i);
        const double bin = isnan(value) ? last : floor(value / width);
        const double kept = bin < first ? first : bin > last ? last : bin;
        a->counts[value == 0 ? 0 : 1 + (size_t)(kept - first)]++;
    }
}

size_t qrt_count_ends_scalar(const qrt_count_args *a)
{
    size_t count = 0;
    for (size_t row = 0; row < a->rows; row++)
        for (size_t i = 0; i < a->length; i++) {
            const int64_t code = qrt_scalar_load_code(a->x, a->codes, row * a->pitch + i);
            count += code == a->ends[0] || code == a->ends[1];
        }
    return count;
}

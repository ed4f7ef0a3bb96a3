/* The two reductions behind the observers. They take any float dtype, which is their registry
 * dtype, and read each value as "cast" would round it to float32. */
#ifndef QRT_STATISTICS_H
#define QRT_STATISTICS_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

typedef struct qrt_non_finite {
    int64_t nans, negative_infinities, positive_infinities;
} qrt_non_finite;

/* "value_range": gives int64 [3 + channels], whose bytes are a qrt_non_finite, then each channel's
 * least finite value as float32, then each one's greatest. Zeros come out positive, and a channel
 * with no finite value gives +inf and -inf.
 *
 * A negative `axis` counts from the last. QRT_WHOLE_TENSOR makes one channel of everything. */
#define QRT_WHOLE_TENSOR INT32_MAX
QRT_API qrt_status qrt_value_range_create(int32_t axis, qrt_op **out);

/* The result of "histogram". Its counts follow, from the lowest bin up. */
typedef struct qrt_histogram_head {
    qrt_non_finite non_finite;
    float least, greatest; /* As from "value_range". */
    int64_t zeros;         /* The number of zeros, which are in no bin. */
} qrt_histogram_head;

/* "histogram": gives int64 [5 + bins_below + bins_above]. Bin i covers [i, i + 1) * 2^exponent, for
 * i from -bins_below to bins_above - 1. Values beyond, infinite ones too, count in the nearest bin,
 * and NaN in the last.
 *
 * `exponent` is -126 to 128, `bins_below` 0 to QRT_MAX_BINS, and `bins_above` 1 to QRT_MAX_BINS. */
#define QRT_MAX_BINS (1 << 20)
QRT_API qrt_status qrt_histogram_create(int32_t exponent, int32_t bins_below, int32_t bins_above,
                                        qrt_op **out);

QRT_END_DECLS

#endif

/* Creating observers, and reading their state. */
#include "quant/observer.h"

#include "core/float_mode.h"

#include <math.h>
#include <string.h>

#define DEFAULT_BINS 2048
#define DEFAULT_AVERAGING_CONSTANT 0.01f

static qrt_status check_owner(const qrt_observer_params *p, qrt_observer_kind owner,
                              const char *field, bool is_set)
{
    static const char *const kinds[] = {"min/max", "moving-average", "per-channel", "histogram"};
    if (is_set && p->kind != owner)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is for a %s observer; this one is %s", field,
                        kinds[owner], kinds[p->kind]);
    return QRT_OK;
}

static qrt_status settle_kind(qrt_observer_params *p)
{
    QRT_TRY(qrt_check_within("kind", (int)p->kind, QRT_OBSERVER_MIN_MAX, QRT_OBSERVER_HISTOGRAM));
    QRT_TRY(qrt_check_within("scheme", (int)p->scheme, 0, QRT_SCHEME_FLOAT_ZERO_POINT));
    QRT_TRY(check_owner(p, QRT_OBSERVER_PER_CHANNEL, "a float zero point",
                        p->scheme == QRT_SCHEME_FLOAT_ZERO_POINT));
    QRT_TRY(check_owner(p, QRT_OBSERVER_PER_CHANNEL, "axis", p->axis));
    QRT_TRY(check_owner(p, QRT_OBSERVER_HISTOGRAM, "bins", p->bins));
    QRT_TRY(check_owner(p, QRT_OBSERVER_HISTOGRAM, "percentile", p->percentile != 0));
    QRT_TRY(check_owner(p, QRT_OBSERVER_MOVING_AVERAGE, "averaging_constant",
                        p->averaging_constant != 0));
    QRT_TRY(qrt_check_within("axis", p->axis, -QRT_MAX_RANK, QRT_MAX_RANK - 1));
    if (p->percentile != 0 && !(p->percentile > 50 && p->percentile <= 100))
        return qrt_fail(QRT_ERR_ARGUMENT, "percentile is %g; it must be above 50 and at most 100",
                        p->percentile);
    if (!(p->averaging_constant >= 0 && p->averaging_constant <= 1))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "averaging_constant is %g; it must be above 0 and at most 1",
                        p->averaging_constant);
    if (p->kind == QRT_OBSERVER_MOVING_AVERAGE && p->averaging_constant == 0)
        p->averaging_constant = DEFAULT_AVERAGING_CONSTANT;
    if (p->kind != QRT_OBSERVER_HISTOGRAM)
        return QRT_OK;
    p->bins = p->bins ? p->bins : DEFAULT_BINS;
    return qrt_check_within("bins", p->bins, 2, QRT_MAX_BINS);
}

static qrt_status settle_codes(qrt_observer_params *p)
{
    p->dtype = p->dtype ? p->dtype : QRT_UINT8;
    QRT_TRY(qrt_check_dtype("the dtype of the codes", p->dtype, QRT_ROW_CODES | QRT_SET(QRT_INT8)));
    const int dtype_bits = qrt_dtypes[p->dtype].bits;
    p->bits = p->bits ? p->bits : dtype_bits;
    QRT_TRY(qrt_check_within("bits", p->bits, 2, dtype_bits));
    if (p->reduce_range && p->bits == 2)
        return qrt_fail(QRT_ERR_ARGUMENT, "bits is 2; reduce_range needs at least 3");
    return QRT_OK;
}

static qrt_status set_up(qrt_observer *observer)
{
    const qrt_observer_params *p = &observer->params;
    const int32_t codes = 1 << (p->bits - p->reduce_range);
    observer->lowest_code = p->dtype == QRT_INT8 ? -codes / 2 : 0;
    observer->highest_code = observer->lowest_code + codes - 1;
    if (p->kind == QRT_OBSERVER_PER_CHANNEL)
        return qrt_value_range_create(p->axis, &observer->range_op);
    QRT_TRY(qrt_value_range_create(QRT_WHOLE_TENSOR, &observer->range_op));
    QRT_TRY(qrt_observer_fix_channels(observer, 1));
    if (p->kind != QRT_OBSERVER_HISTOGRAM)
        return QRT_OK;
    observer->bins = (qrt_bins){.capacity = p->bins,
                                .grid = qrt_grid_for(0, 0, p->bins),
                                .counts = qrt_calloc((size_t)p->bins, sizeof(int64_t)),
                                .spare = qrt_malloc((size_t)p->bins, sizeof(int64_t))};
    return observer->bins.counts && observer->bins.spare ? QRT_OK : QRT_ERR_MEMORY;
}

qrt_status qrt_observer_create(const qrt_observer_params *params, qrt_observer **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    qrt_observer_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(settle_kind(&p));
    QRT_TRY(settle_codes(&p));
    qrt_observer *observer = qrt_calloc(1, sizeof *observer);
    if (!observer)
        return QRT_ERR_MEMORY;
    atomic_init(&observer->refs, 1);
    pthread_mutex_init(&observer->lock, NULL);
    observer->params = p;
    const qrt_status status = set_up(observer);
    if (status == QRT_OK)
        *out = observer;
    else
        qrt_observer_release(observer);
    return status;
}

qrt_observer *qrt_observer_retain(qrt_observer *observer)
{
    if (observer)
        qrt_refs_add(&observer->refs);
    return observer;
}

void qrt_observer_release(qrt_observer *observer)
{
    if (!observer || !qrt_refs_drop(&observer->refs))
        return;
    pthread_mutex_destroy(&observer->lock);
    qrt_op_release(observer->range_op);
    free(observer->ranges);
    free(observer->bins.counts);
    free(observer->bins.spare);
    free(observer);
}

qrt_status qrt_observer_fix_channels(qrt_observer *observer, size_t channels)
{
    if (channels == observer->channels)
        return QRT_OK;
    if (observer->channels)
        return qrt_fail(QRT_ERR_ARGUMENT, "there are %zu channels on axis %d; the observer has %zu",
                        channels, observer->params.axis, observer->channels);
    observer->ranges = qrt_malloc(channels, 2 * sizeof(float));
    if (!observer->ranges)
        return QRT_ERR_MEMORY;
    observer->channels = channels;
    for (size_t i = 0; i < 2 * channels; i++)
        observer->ranges[i] = i < channels ? INFINITY : -INFINITY;
    return QRT_OK;
}

qrt_status qrt_observer_check_room(const qrt_observer *observer, int64_t count)
{
    if (count > INT64_MAX - observer->tally.count)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the observer has seen %" PRId64 " values; %" PRId64
                        " more would pass 2^63 - 1",
                        observer->tally.count, count);
    return QRT_OK;
}

void qrt_tally_add(qrt_tally *tally, const qrt_tally *more)
{
    tally->count += more->count;
    tally->negative_infinities += more->negative_infinities;
    tally->positive_infinities += more->positive_infinities;
    tally->batches += more->batches;
}

qrt_status qrt_observer_describe(qrt_observer *observer, qrt_observer_info *out)
{
    QRT_REQUIRE(observer);
    QRT_REQUIRE(out);
    QRT_LOCK_OBSERVER(observer);
    *out = (qrt_observer_info){.params = &observer->params,
                               .lowest_code = observer->lowest_code,
                               .highest_code = observer->highest_code,
                               .channels = (int64_t)observer->channels,
                               .count = observer->tally.count,
                               .negative_infinities = observer->tally.negative_infinities,
                               .positive_infinities = observer->tally.positive_infinities};
    return QRT_OK;
}

qrt_status qrt_host_vector(qrt_dtype dtype, size_t count, qrt_tensor **out)
{
    return qrt_tensor_create(QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = 1,
                                        .shape = &(int64_t){(int64_t)count}),
                             out);
}

qrt_status qrt_vector_pair(qrt_dtype first_dtype, size_t first_count, qrt_tensor **first,
                           qrt_dtype second_dtype, size_t second_count, qrt_tensor **second)
{
    QRT_TRY(qrt_host_vector(first_dtype, first_count, first));
    const qrt_status status = qrt_host_vector(second_dtype, second_count, second);
    if (status != QRT_OK) {
        qrt_tensor_release(*first);
        *first = NULL;
    }
    return status;
}

qrt_status qrt_observer_range(qrt_observer *observer, qrt_tensor **least, qrt_tensor **greatest)
{
    QRT_CLEAR_OUT(least);
    QRT_CLEAR_OUT(greatest);
    QRT_REQUIRE(observer);
    QRT_LOCK_OBSERVER(observer);
    const size_t channels = observer->channels;
    QRT_TRY(qrt_vector_pair(QRT_FLOAT32, channels, least, QRT_FLOAT32, channels, greatest));
    if (channels) {
        memcpy((*least)->info.data, observer->ranges, channels * sizeof(float));
        memcpy((*greatest)->info.data, observer->ranges + channels, channels * sizeof(float));
    }
    return QRT_OK;
}

qrt_status qrt_observer_histogram(qrt_observer *observer, qrt_tensor **counts, qrt_tensor **edges)
{
    QRT_CLEAR_OUT(counts);
    QRT_CLEAR_OUT(edges);
    QRT_REQUIRE(observer);
    QRT_TRY(check_owner(&observer->params, QRT_OBSERVER_HISTOGRAM, __func__, true));
    QRT_LOCK_OBSERVER(observer);
    const qrt_bins *bins = &observer->bins;
    const size_t capacity = (size_t)bins->capacity;
    QRT_TRY(qrt_vector_pair(QRT_INT64, capacity, counts, QRT_FLOAT64, capacity + 1, edges));
    int64_t *to = memcpy((*counts)->info.data, bins->counts, capacity * sizeof *to);
    to[bins->grid.below] += bins->zeros;
    const double width = ldexp(1, bins->grid.exponent);
    for (int32_t i = 0; i <= bins->capacity; i++)
        ((double *)(*edges)->info.data)[i] = (i - bins->grid.below) * width;
    return QRT_OK;
}

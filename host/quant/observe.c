/* The two ways that an observer learns: from a batch, and from another observer. Everything that
 * can fail comes before the first change. */
#include "core/float_mode.h"
#include "quant/observer.h"

#include <math.h>

qrt_status qrt_run_statistic(qrt_stream *stream, const qrt_op *op, const qrt_tensor *x,
                             const char *name, qrt_tensor **out)
{
    qrt_tensor *result = NULL;
    QRT_TRY(qrt_op_run(stream, op, (qrt_tensor *[]){(qrt_tensor *)x}, 1, &result));
    if (result->buffer->device) {
        qrt_tensor *on_device = result;
        const qrt_status status = qrt_tensor_to(stream, on_device, "cpu", &result);
        qrt_tensor_release(on_device);
        QRT_TRY(status);
    }
    const int64_t nans = ((const qrt_non_finite *)result->info.data)->nans;
    if (nans) {
        qrt_tensor_release(result);
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "%s is NaN in %" PRId64 " of its %" PRId64 " values; NaN is not allowed",
                        name, nans, x->info.count);
    }
    *out = result;
    return QRT_OK;
}

static qrt_grid grid_with(const qrt_observer *observer, const float *range)
{
    return qrt_grid_for(QRT_MIN(observer->ranges[0], range[0]),
                        QRT_MAX(observer->ranges[1], range[1]), observer->bins.capacity);
}

/* Every bin that the histogram can grow into before its bins must widen. */
static qrt_grid room_round(qrt_grid grid, int32_t capacity)
{
    return (qrt_grid){grid.exponent, capacity - grid.above, capacity - grid.below};
}

static qrt_status count_in(qrt_stream *stream, qrt_grid room, const qrt_tensor *x, qrt_tensor **out)
{
    qrt_op *op;
    QRT_TRY(qrt_histogram_create(room.exponent, room.below, room.above, &op));
    const qrt_status status = qrt_run_statistic(stream, op, x, "x", out);
    qrt_op_release(op);
    return status;
}

static void add_counts(qrt_bins *bins, qrt_grid grid, qrt_grid room, const qrt_tensor *result)
{
    const qrt_histogram_head *head = result->info.data;
    int64_t *counts = (int64_t *)result->info.data + QRT_HISTOGRAM_HEAD_WORDS;
    counts[0] -= head->non_finite.negative_infinities;
    counts[room.below + room.above - 1] -= head->non_finite.positive_infinities;
    qrt_bins_grow(bins, grid);
    qrt_bins_add(bins, counts + (room.below - grid.below), grid);
    bins->zeros += head->zeros;
}

/* Most batches leave the width of the bins as it is, and are read once. Any other is read again,
 * once its range is known. */
static qrt_status fill_bins(qrt_stream *stream, qrt_observer *observer, const qrt_tensor *x,
                            qrt_tensor **out)
{
    qrt_bins *bins = &observer->bins;
    qrt_grid grid = bins->grid;
    /* The grid is then a poor guess, and finding the range first is cheaper. */
    if (grid.exponent == QRT_MIN_BIN_EXPONENT) {
        qrt_tensor *range;
        QRT_TRY(qrt_run_statistic(stream, observer->range_op, x, "x", &range));
        grid = grid_with(observer, qrt_ranges_in(range));
        qrt_tensor_release(range);
    }
    for (int pass = 0; pass < 2; pass++) {
        const qrt_grid room = room_round(grid, bins->capacity);
        QRT_TRY(count_in(stream, room, x, out));
        grid = grid_with(observer, qrt_ranges_in(*out));
        if (grid.exponent == room.exponent && grid.below <= room.below &&
            grid.above <= room.above) {
            add_counts(bins, grid, room, *out);
            return QRT_OK;
        }
        qrt_tensor_release(*out);
    }
    return qrt_fail(QRT_ERR_ARGUMENT, "x changed while it was being observed");
}

/* The float32 formula, unless the difference overflows. */
static float move_towards(float from, float to, float weight)
{
    const float moved = from + weight * (to - from);
    return isfinite(moved) ? moved : (float)(from + weight * ((double)to - from));
}

/* An average that has no batch yet has an empty range. */
static void join_ranges(qrt_observer *observer, const float *more, float weight)
{
    float *ranges = observer->ranges;
    if (!observer->tally.batches || more[0] == INFINITY) {
        qrt_join_ranges(ranges, more, observer->channels);
        return;
    }
    ranges[0] = move_towards(ranges[0], more[0], weight);
    const float greatest = move_towards(ranges[1], more[1], weight);
    /* Rounding may have put the maximum below the minimum. */
    ranges[1] = QRT_MAX(greatest, ranges[0]);
}

qrt_status qrt_observer_observe(qrt_stream *stream, qrt_observer *observer, const qrt_tensor *x)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_REQUIRE(stream);
    QRT_REQUIRE(observer);
    QRT_REQUIRE(x);
    QRT_LOCK_OBSERVER(observer);
    QRT_TRY(qrt_observer_check_room(observer, x->info.count));
    const qrt_observer_kind kind = observer->params.kind;
    qrt_tensor *result;
    QRT_TRY(kind == QRT_OBSERVER_HISTOGRAM
                ? fill_bins(stream, observer, x, &result)
                : qrt_run_statistic(stream, observer->range_op, x, "x", &result));
    qrt_status status = QRT_OK;
    if (kind == QRT_OBSERVER_PER_CHANNEL)
        status = qrt_observer_fix_channels(observer,
                                           (size_t)(result->info.count - QRT_RANGE_HEAD_WORDS));
    if (status == QRT_OK) {
        const qrt_non_finite *found = result->info.data;
        const float *ranges = qrt_ranges_in(result);
        const bool averaged = kind == QRT_OBSERVER_MOVING_AVERAGE && ranges[0] != INFINITY;
        join_ranges(observer, ranges, observer->params.averaging_constant);
        qrt_tally_add(&observer->tally, &(qrt_tally){x->info.count, found->negative_infinities,
                                                     found->positive_infinities, averaged});
    }
    qrt_tensor_release(result);
    return status;
}

static qrt_status check_same(const char *field, double ours, double theirs)
{
    if (ours == theirs)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "%s is %.9g in the other observer; it must be %.9g, as here",
                    field, theirs, ours);
}

static qrt_status check_same_params(const qrt_observer_params *a, const qrt_observer_params *b)
{
    if (a->kind != b->kind)
        return qrt_fail(QRT_ERR_TYPE, "the other observer is of another kind");
    if (a->scheme != b->scheme)
        return qrt_fail(QRT_ERR_ARGUMENT, "the other observer has another scheme");
    if (a->dtype != b->dtype)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "dtype is %s in the other observer; it must be %s, as here",
                        qrt_dtype_name(b->dtype), qrt_dtype_name(a->dtype));
    QRT_TRY(check_same("bits", a->bits, b->bits));
    QRT_TRY(check_same("reduce_range", a->reduce_range, b->reduce_range));
    QRT_TRY(check_same("axis", a->axis, b->axis));
    QRT_TRY(check_same("bins", a->bins, b->bins));
    QRT_TRY(check_same("averaging_constant", a->averaging_constant, b->averaging_constant));
    return check_same("percentile", a->percentile, b->percentile);
}

qrt_status qrt_observer_merge(qrt_observer *observer, qrt_observer *other)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_REQUIRE(observer);
    QRT_REQUIRE(other);
    if (observer == other)
        return qrt_fail(QRT_ERR_ARGUMENT, "an observer cannot merge with itself");
    QRT_TRY(check_same_params(&observer->params, &other->params));
    /* One order for every thread, so that two opposite merges cannot deadlock. */
    qrt_observer *first = (uintptr_t)observer < (uintptr_t)other ? observer : other;
    qrt_observer *second = first == observer ? other : observer;
    QRT_LOCK_OBSERVER(first);
    QRT_LOCK_OBSERVER(second);
    if (!other->channels)
        return QRT_OK;
    QRT_TRY(qrt_observer_check_room(observer, other->tally.count));
    QRT_TRY(qrt_observer_fix_channels(observer, other->channels));
    if (observer->params.kind == QRT_OBSERVER_HISTOGRAM) {
        qrt_bins_grow(&observer->bins, grid_with(observer, other->ranges));
        qrt_bins_add(&observer->bins, other->bins.counts, other->bins.grid);
        observer->bins.zeros += other->bins.zeros;
    }
    const int64_t batches = QRT_MAX(observer->tally.batches + other->tally.batches, 1);
    join_ranges(observer, other->ranges, (float)((double)other->tally.batches / (double)batches));
    qrt_tally_add(&observer->tally, &other->tally);
    return QRT_OK;
}

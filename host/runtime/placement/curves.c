#include "runtime/placement/curves.h"

#include <math.h>
#include <string.h>

static bool precedes(const qrt_curve_key *a, const qrt_curve_key *b)
{
    if (a->type != b->type)
        return (uintptr_t)a->type < (uintptr_t)b->type;
    return a->dtype != b->dtype ? a->dtype < b->dtype : a->threads < b->threads;
}

/* Where the key is, or belongs. */
static size_t position_of(const qrt_curves *curves, qrt_curve_key key)
{
    size_t low = 0;
    for (size_t high = curves->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (precedes(&curves->items[middle].key, &key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_of(const qrt_curves *curves, size_t at, const qrt_op_class *type, qrt_dtype dtype)
{
    return at < curves->count && curves->items[at].key.type == type &&
           curves->items[at].key.dtype == dtype;
}

static void forget_saved(qrt_curves *curves, const qrt_op_class *type, qrt_dtype dtype)
{
    const size_t first = position_of(curves, (qrt_curve_key){type, dtype, 0});
    size_t end = first;
    while (is_of(curves, end, type, dtype) && curves->items[end].is_saved)
        end++;
    memmove(curves->items + first, curves->items + end, (curves->count - end) * sizeof(qrt_curve));
    curves->count -= end - first;
}

static qrt_status check_point(qrt_curve_point point)
{
    if (!(point.seconds > 0 && isfinite(point.seconds)))
        return qrt_fail(QRT_ERR_ARGUMENT, "seconds is %g; it must be finite and positive",
                        point.seconds);
    if (!(point.size > 0 && isfinite(point.size)))
        return qrt_fail(QRT_ERR_ARGUMENT, "the size is %g; an empty op or copy has no time",
                        point.size);
    return QRT_OK;
}

qrt_status qrt_curve_add(qrt_curve *curve, qrt_curve_point point)
{
    QRT_TRY(check_point(point));
    size_t at = 0;
    while (at < curve->count && curve->points[at].size < point.size)
        at++;
    if (at == curve->count || curve->points[at].size != point.size) {
        if (curve->count == QRT_MAX_PROFILE_SIZES)
            return qrt_fail(
                QRT_ERR_ARGUMENT, "%s already has times for %d sizes, which is the most",
                curve->key.type ? curve->key.type->name : "transfer", QRT_MAX_PROFILE_SIZES);
        memmove(curve->points + at + 1, curve->points + at, (curve->count++ - at) * sizeof point);
    }
    curve->points[at] = point;
    return QRT_OK;
}

qrt_status qrt_curves_add(qrt_curves *curves, qrt_curve_key key, qrt_curve_point point,
                          bool is_saved)
{
    QRT_TRY(check_point(point));
    if (!is_saved)
        forget_saved(curves, key.type, key.dtype);
    const size_t at = position_of(curves, key);
    qrt_curve *curve = &curves->items[at];
    if (at == curves->count || precedes(&key, &curve->key)) {
        if (curves->count == QRT_MAX_CURVES)
            return qrt_fail(QRT_ERR_ARGUMENT, "a profile holds at most %d ops, dtypes and threads",
                            QRT_MAX_CURVES);
        memmove(curve + 1, curve, (curves->count++ - at) * sizeof *curve);
        *curve = (qrt_curve){.key = key, .is_saved = is_saved};
    }
    return qrt_curve_add(curve, point);
}

double qrt_curve_seconds(const qrt_curve *curve, double size, double least)
{
    const qrt_curve_point *above = curve->points, *last = above + curve->count - 1;
    if (size <= above->size)
        return QRT_MIN(least + (above->seconds - least) * size / above->size, above->seconds);
    if (size >= last->size)
        return last->seconds * size / last->size;
    while (above->size < size)
        above++;
    const qrt_curve_point *below = above - 1;
    return below->seconds +
           (above->seconds - below->seconds) * (size - below->size) / (above->size - below->size);
}

/* The op's first curve on that dtype, or else on another dtype of the same kind, float or not. NULL
 * if it has none. */
static const qrt_curve *first_curve(const qrt_curves *curves, const qrt_op_class *type,
                                    qrt_dtype dtype)
{
    const qrt_curve *alike = NULL, *end = curves->items + curves->count;
    const qrt_curve *curve = curves->items + position_of(curves, (qrt_curve_key){.type = type});
    for (; curve < end && curve->key.type == type; curve++) {
        if (curve->key.dtype == dtype)
            return curve;
        if (!alike && qrt_dtype_in(curve->key.dtype, QRT_FLOATS) == qrt_dtype_in(dtype, QRT_FLOATS))
            alike = curve;
    }
    return alike;
}

bool qrt_curves_predict(const qrt_curves *curves, const qrt_op_class *type, qrt_dtype dtype,
                        double size, double least, int *threads, double *seconds)
{
    const qrt_curve *fewer = first_curve(curves, type, dtype), *more = NULL;
    if (!fewer)
        return false;
    for (size_t at = (size_t)(fewer - curves->items) + 1;
         !more && fewer->key.threads < *threads && is_of(curves, at, type, fewer->key.dtype); at++)
        *(curves->items[at].key.threads <= *threads ? &fewer : &more) = &curves->items[at];
    *seconds = qrt_curve_seconds(fewer, size, least);
    if (more) { /* By Amdahl's law, time is linear in 1 / threads. */
        const double low = fewer->key.threads, high = more->key.threads, wanted = *threads;
        *seconds += (qrt_curve_seconds(more, size, least) - *seconds) * (wanted - low) * high /
                    ((high - low) * wanted);
    } else {
        *threads = fewer->key.threads;
    }
    return true;
}

#include "core/form.h"

#include "core/memory.h"
#include "core/text.h"

/* More than any memory holds, and low enough that sums of byte sizes cannot overflow. */
#define MAX_ELEMENTS ((int64_t)1 << 56)

qrt_status qrt_form_row_major(qrt_form *form)
{
    int64_t stride = 1;
    bool empty = false;
    for (int i = form->rank - 1; i >= 0; i--) {
        form->strides[i] = stride;
        empty |= form->shape[i] == 0;
        if (form->shape[i] < 0 ||
            __builtin_mul_overflow(stride, QRT_MAX(form->shape[i], 1), &stride) ||
            stride > MAX_ELEMENTS)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the shape is %s; lengths must be 0 or more, with a product of at "
                            "most 2^56",
                            qrt_format_shape(form->rank, form->shape).data);
    }
    form->count = empty ? 0 : stride;
    return QRT_OK;
}

qrt_status qrt_form_channels_last(qrt_form *form)
{
    QRT_TRY(qrt_form_row_major(form));
    for (int i = 2; i < form->rank; i++)
        form->strides[i] *= QRT_MAX(form->shape[1], 1);
    form->strides[1] = 1;
    return QRT_OK;
}

bool qrt_form_has_channels_last(const qrt_form *form)
{
    int last = form->rank - 1;
    while (last > 1 && form->shape[last] <= 1)
        last--;
    return last > 1 && form->shape[1] > 1 && llabs(form->strides[1]) < llabs(form->strides[last]);
}

int qrt_form_axis_order(const qrt_form *form, int order[QRT_MAX_RANK])
{
    int count = 0;
    for (int axis = 0; axis < form->rank; axis++) {
        if (form->shape[axis] <= 1)
            continue;
        int i = count++;
        for (; i > 0 && llabs(form->strides[order[i - 1]]) < llabs(form->strides[axis]); i--)
            order[i] = order[i - 1];
        order[i] = axis;
    }
    return count;
}

qrt_status qrt_form_gapless_like(const qrt_form *like, qrt_dtype dtype, qrt_form *form)
{
    qrt_form_init(form, dtype, like->rank, like->shape);
    QRT_TRY(qrt_form_row_major(form));
    if (qrt_form_is_row_major(like) || !qrt_form_is_distinct(like))
        return QRT_OK;
    int order[QRT_MAX_RANK];
    int64_t stride = 1;
    for (int i = qrt_form_axis_order(like, order) - 1; i >= 0; i--) {
        form->strides[order[i]] = stride;
        stride *= form->shape[order[i]];
    }
    return QRT_OK;
}

bool qrt_form_is_row_major(const qrt_form *form)
{
    int64_t stride = 1;
    for (int i = form->rank - 1; i >= 0 && form->count; i--) {
        if (form->shape[i] > 1 && form->strides[i] != stride)
            return false;
        stride *= form->shape[i];
    }
    return true;
}

bool qrt_form_is_gapless(const qrt_form *form)
{
    int order[QRT_MAX_RANK];
    int64_t stride = 1;
    for (int i = qrt_form_axis_order(form, order) - 1; i >= 0 && form->count; i--) {
        if (form->strides[order[i]] != stride)
            return false;
        stride *= form->shape[order[i]];
    }
    return true;
}

int64_t qrt_form_pitch(const qrt_form *form, int axis)
{
    const int64_t run = QRT_MAX(form->shape[axis], 1);
    if (run > 1 && form->strides[axis] != 1)
        return 0;
    int64_t pitch = run, runs = 1;
    for (int i = form->rank - 1; i >= 0 && form->count; i--) {
        if (i == axis || form->shape[i] == 1)
            continue;
        pitch = runs == 1 ? form->strides[i] : pitch;
        if (pitch < run || form->strides[i] != pitch * runs)
            return 0;
        runs *= form->shape[i];
    }
    return pitch;
}

bool qrt_form_is_distinct(const qrt_form *form)
{
    int order[QRT_MAX_RANK];
    int64_t reach = 0;
    for (int i = qrt_form_axis_order(form, order) - 1; i >= 0 && form->count; i--) {
        const int64_t stride = llabs(form->strides[order[i]]);
        if (stride <= reach)
            return false;
        reach += stride * (form->shape[order[i]] - 1);
    }
    return true;
}

bool qrt_form_same_shape(const qrt_form *a, const qrt_form *b)
{
    bool same = a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = a->shape[i] == b->shape[i];
    return same;
}

bool qrt_form_same_strides(const qrt_form *a, const qrt_form *b)
{
    for (int i = 0; i < a->rank && a->count; i++)
        if (a->shape[i] > 1 && a->strides[i] != b->strides[i])
            return false;
    return true;
}

bool qrt_form_extent(const qrt_form *form, int64_t *begin, int64_t *end)
{
    int64_t low = 0, high = form->count ? 1 : 0;
    *begin = *end = 0;
    for (int i = 0; i < form->rank; i++) {
        int64_t reach;
        if (__builtin_mul_overflow(form->strides[i], QRT_MAX(form->shape[i] - 1, 0), &reach) ||
            reach < -MAX_ELEMENTS || reach > MAX_ELEMENTS)
            return false;
        if (form->count)
            *(reach < 0 ? &low : &high) += reach;
    }
    *begin = low * (int64_t)qrt_dtype_bytes(form->dtype);
    *end = high * (int64_t)qrt_dtype_bytes(form->dtype);
    return true;
}

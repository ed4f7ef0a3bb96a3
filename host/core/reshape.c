#include "core/reshape.h"

#include "core/status.h"
#include "core/text.h"

qrt_status qrt_form_reshaped(const qrt_tensor_info *from, int rank, const int64_t *shape,
                             qrt_form *form)
{
    QRT_TRY(qrt_check_within("the rank", rank, 0, QRT_MAX_RANK));
    if (rank)
        QRT_REQUIRE(shape);
    if (from->qparams.channels)
        return qrt_fail(QRT_ERR_ARGUMENT, "a tensor quantized per channel cannot be reshaped");
    qrt_form_init(form, from->dtype, rank, shape);
    int open = 0;
    while (open < rank && shape[open] != -1)
        open++;
    if (open < rank) {
        form->shape[open] = 1;
        const bool decided = qrt_form_row_major(form) == QRT_OK && form->count;
        form->shape[open] = decided ? from->count / form->count : -1;
    }
    if (qrt_form_row_major(form) == QRT_OK && form->count == from->count)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "cannot reshape %s to %s; it must hold %" PRId64
                    " elements, and at most one length may be -1",
                    qrt_format_shape(from->rank, from->shape).data,
                    qrt_format_shape(rank, shape).data, from->count);
}

bool qrt_form_restride(const qrt_form *from, qrt_form *form)
{
    /* From the last axis, each new one is cut from a run of evenly spaced elements. */
    int64_t run = 1, stride = 1;
    for (int axis = form->rank - 1, source = from->rank; axis >= 0 && from->count; axis--) {
        while (run % form->shape[axis]) {
            if (from->shape[--source] == 1)
                continue;
            if (run == 1)
                stride = from->strides[source];
            else if (from->strides[source] != stride * run)
                return false;
            run *= from->shape[source];
        }
        form->strides[axis] = stride;
        run /= form->shape[axis];
        stride *= form->shape[axis];
    }
    return true;
}

int64_t qrt_form_slice(qrt_form *form, int axis, int64_t begin, int64_t length, int64_t step)
{
    form->count = form->count ? form->count / form->shape[axis] * length : 0;
    form->shape[axis] = length;
    const int64_t skipped = form->count ? begin * form->strides[axis] : 0;
    form->strides[axis] *= length > 1 ? step : 1;
    return skipped;
}

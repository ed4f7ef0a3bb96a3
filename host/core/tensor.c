#include "core/tensor.h"

#include "core/reshape.h"
#include "core/strided_copy.h"
#include "core/text.h"

qrt_status qrt_tensor_over(qrt_buffer *buffer, int64_t offset, const qrt_form *form,
                           qrt_tensor **out)
{
    qrt_tensor *tensor = qrt_malloc(1, sizeof *tensor);
    if (!tensor) {
        qrt_buffer_release(buffer);
        return QRT_ERR_MEMORY;
    }
    atomic_init(&tensor->refs, 1);
    tensor->info = *form;
    qrt_tensor_point(tensor, buffer, offset);
    tensor->info.read_only = false;
    tensor->info.qparams = (qrt_qparams){0};
    tensor->qparam_block = NULL;
    *out = tensor;
    return QRT_OK;
}

qrt_status qrt_tensor_alloc(qrt_device *device, const qrt_form *form, qrt_tensor **out)
{
    qrt_buffer *buffer;
    QRT_TRY(qrt_buffer_create(device, qrt_form_bytes(form), &buffer));
    return qrt_tensor_over(buffer, 0, form, out);
}

static qrt_status read_form(const qrt_tensor_params *params, qrt_form *form)
{
    QRT_TRY(qrt_check_dtype("the tensor's dtype", params->dtype, QRT_TENSOR_DTYPES));
    if (params->rank < 0 || params->rank > QRT_MAX_RANK)
        return qrt_fail(QRT_ERR_ARGUMENT, "the rank is %d; 0 to %d are allowed", params->rank,
                        QRT_MAX_RANK);
    if (params->rank)
        QRT_REQUIRE(params->shape);
    qrt_form_init(form, params->dtype, params->rank, params->shape);
    QRT_TRY(qrt_form_row_major(form));
    if (!params->strides)
        return QRT_OK;
    for (int i = 0; i < form->rank; i++)
        form->strides[i] = params->strides[i];
    int64_t begin, end;
    if (!qrt_form_extent(form, &begin, &end))
        return qrt_fail(QRT_ERR_ARGUMENT, "the strides %s reach past 2^56 elements",
                        qrt_format_shape(form->rank, form->strides).data);
    return QRT_OK;
}

/* Gives a new tensor a checked copy of the caller's qparams, or releases it. */
static qrt_status attach_qparams(const qrt_qparams *qparams, qrt_tensor **made)
{
    if (!qparams)
        return QRT_OK;
    qrt_tensor *tensor = *made;
    qrt_tensor_info *info = &tensor->info;
    qrt_status status =
        qrt_qparams_copy(qparams, info->dtype, &info->qparams, &tensor->qparam_block);
    if (status == QRT_OK)
        status = qrt_qparams_fit(qparams, info->rank, info->shape);
    if (status != QRT_OK) {
        qrt_tensor_release(tensor);
        *made = NULL;
    }
    return status;
}

qrt_status qrt_tensor_create(const qrt_tensor_params *params, qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(params);
    qrt_tensor_params p;
    qrt_form form;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(read_form(&p, &form));
    if (!qrt_form_is_gapless(&form))
        return qrt_fail(QRT_ERR_ARGUMENT, "the strides %s leave gaps or overlaps in a new tensor",
                        qrt_format_shape(form.rank, form.strides).data);
    QRT_TRY(qrt_tensor_alloc(NULL, &form, out));
    (*out)->info.read_only = p.read_only;
    return attach_qparams(p.qparams, out);
}

static qrt_status check_within(const qrt_buffer *buffer, size_t offset, const qrt_form *form)
{
    int64_t begin, end;
    qrt_form_extent(form, &begin, &end);
    if (offset > buffer->bytes || (size_t)-begin > offset || (size_t)end > buffer->bytes - offset)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the tensor covers bytes %" PRId64 " to %" PRId64
                        " from offset %zu; the buffer has %zu",
                        begin, end, offset, buffer->bytes);
    if (offset % qrt_dtype_bytes(form->dtype))
        return qrt_fail(QRT_ERR_ARGUMENT, "the offset is %zu; %s needs a multiple of %zu", offset,
                        qrt_dtype_name(form->dtype), qrt_dtype_bytes(form->dtype));
    return QRT_OK;
}

qrt_status qrt_tensor_wrap_on(qrt_device *device, const qrt_tensor_params *params, void *memory,
                              size_t offset, qrt_tensor **out)
{
    qrt_tensor_params p;
    qrt_form form;
    qrt_buffer *buffer;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(read_form(&p, &form));
    if (!memory && (form.count || device))
        return qrt_fail(QRT_ERR_ARGUMENT, "the data of a tensor of shape %s is NULL",
                        qrt_format_shape(form.rank, form.shape).data);
    QRT_TRY(qrt_buffer_wrap(device, memory, &buffer));
    const qrt_status status = device ? check_within(buffer, offset, &form) : QRT_OK;
    if (status != QRT_OK) {
        qrt_buffer_release(buffer);
        return status;
    }
    QRT_TRY(qrt_tensor_over(buffer, (int64_t)offset, &form, out));
    QRT_TRY(attach_qparams(p.qparams, out));
    (*out)->info.read_only = p.read_only;
    buffer->release = p.release;
    buffer->user = p.user;
    return QRT_OK;
}

qrt_status qrt_tensor_wrap(const qrt_tensor_params *params, void *data, qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(params);
    return qrt_tensor_wrap_on(NULL, params, data, 0, out);
}

qrt_status qrt_tensor_wrap_vector(qrt_dtype dtype, const void *data, int64_t count,
                                  qrt_tensor **out)
{
    return qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = 1, .shape = &count,
                                      .read_only = true),
                           (void *)data, out);
}

static qrt_status view(const qrt_tensor *of, int64_t offset, const qrt_form *form,
                       const qrt_qparams *qparams, qrt_tensor **out)
{
    QRT_TRY(qrt_tensor_over(qrt_buffer_retain(of->buffer), offset, form, out));
    (*out)->info.read_only = of->info.read_only;
    if (qparams)
        qrt_tensor_set_qparams(*out, qparams, of->qparam_block);
    return QRT_OK;
}

qrt_status qrt_tensor_slice(const qrt_tensor *tensor, int axis, int64_t begin, int64_t end,
                            qrt_tensor **out)
{
    return qrt_tensor_slice_every(tensor, axis, begin, end, 1, out);
}

qrt_status qrt_tensor_slice_every(const qrt_tensor *tensor, int axis, int64_t begin, int64_t end,
                                  int64_t step, qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(tensor);
    qrt_form form = tensor->info;
    if (axis < 0 || axis >= form.rank || begin < 0 || begin > end || end > form.shape[axis])
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "cannot slice [%" PRId64 ", %" PRId64 ") from axis %d of shape %s", begin,
                        end, axis, qrt_format_shape(form.rank, form.shape).data);
    QRT_TRY(qrt_check_within("the step", step, 1, INT64_MAX));
    const int64_t length = begin < end ? (end - begin - 1) / step + 1 : 0;
    const int64_t skipped = qrt_form_slice(&form, axis, begin, length, step);
    qrt_qparams qparams = tensor->info.qparams;
    if (qparams.channels && qparams.axis == axis) {
        if (step > 1)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the step is %" PRId64 "; along the axis of the qparams it must be 1",
                            step);
        qparams.channels = length;
        qparams.scales += begin;
        qparams.zero_points += begin;
        if (begin == end) /* No channels at all would read as not quantized. */
            qparams = (qrt_qparams){.scale = 1};
    }
    return view(tensor, tensor->offset + skipped * (int64_t)qrt_dtype_bytes(form.dtype), &form,
                &qparams, out);
}

qrt_status qrt_tensor_reshape(const qrt_tensor *tensor, int rank, const int64_t *shape,
                              qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(tensor);
    const qrt_tensor_info *info = &tensor->info;
    qrt_form form;
    QRT_TRY(qrt_form_reshaped(info, rank, shape, &form));
    if (!qrt_form_restride(info, &form))
        return qrt_fail(QRT_ERR_ARGUMENT, "shape %s with strides %s has no view of shape %s",
                        qrt_format_shape(info->rank, info->shape).data,
                        qrt_format_shape(info->rank, info->strides).data,
                        qrt_format_shape(rank, form.shape).data);
    return view(tensor, tensor->offset, &form, &info->qparams, out);
}

qrt_status qrt_tensor_permute(const qrt_tensor *tensor, const int *order, qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(tensor);
    QRT_REQUIRE(order);
    qrt_form form = tensor->info;
    qrt_qparams qparams = tensor->info.qparams;
    unsigned seen = 0;
    for (int i = 0; i < form.rank; i++) {
        if (order[i] < 0 || order[i] >= form.rank || (seen >> order[i] & 1))
            return qrt_fail(QRT_ERR_ARGUMENT, "order[%d] is %d; list each of the %d axes once", i,
                            order[i], form.rank);
        seen |= 1u << order[i];
        form.shape[i] = tensor->info.shape[order[i]];
        form.strides[i] = tensor->info.strides[order[i]];
        if (qparams.channels && order[i] == tensor->info.qparams.axis)
            qparams.axis = i;
    }
    return view(tensor, tensor->offset, &form, &qparams, out);
}

qrt_status qrt_tensor_with_qparams(const qrt_tensor *tensor, const qrt_qparams *qparams,
                                   qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(tensor);
    QRT_TRY(view(tensor, tensor->offset, &tensor->info, NULL, out));
    return attach_qparams(qparams, out);
}

void qrt_tensor_set_qparams(qrt_tensor *tensor, const qrt_qparams *qparams, qrt_qparam_block *block)
{
    qrt_qparam_block *old = tensor->qparam_block;
    tensor->qparam_block = qrt_qparam_block_retain(block);
    tensor->info.qparams = *qparams;
    qrt_qparam_block_release(old);
}

/* How far `b` starts after `a`, or false if they lie in different memories. */
static bool distance(const qrt_tensor *a, const qrt_tensor *b, int64_t *bytes)
{
    if (a->buffer->device || b->buffer->device) {
        *bytes = b->offset - a->offset;
        return a->buffer->memory == b->buffer->memory;
    }
    *bytes = (int64_t)((uintptr_t)b->info.data - (uintptr_t)a->info.data);
    return true;
}

bool qrt_tensors_overlap(const qrt_tensor *a, const qrt_tensor *b)
{
    int64_t gap, a_begin, a_end, b_begin, b_end;
    if (!a->info.count || !b->info.count || !distance(a, b, &gap))
        return false;
    qrt_form_extent(&a->info, &a_begin, &a_end);
    qrt_form_extent(&b->info, &b_begin, &b_end);
    return gap + b_begin < a_end && a_begin < gap + b_end;
}

bool qrt_tensors_coincide(const qrt_tensor *a, const qrt_tensor *b)
{
    int64_t gap;
    return distance(a, b, &gap) && gap == 0;
}

qrt_status qrt_tensor_host_array(const char *what, const qrt_tensor *tensor, int rank,
                                 qrt_dtype_set dtypes, qrt_tensor **out)
{
    if (!tensor)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is NULL", what);
    qrt_form form = tensor->info;
    QRT_TRY(qrt_check_dtype(what, form.dtype, dtypes));
    if (form.rank != rank)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s has shape %s; it must have rank %d", what,
                        qrt_format_shape(form.rank, form.shape).data, rank);
    if (tensor->buffer->device)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is on %s; it must be on the host", what, form.device);
    if (qrt_form_is_row_major(&form) &&
        qrt_tensor_is_aligned(tensor, qrt_dtype_bytes(form.dtype))) {
        *out = qrt_tensor_retain(tensor);
        return QRT_OK;
    }
    QRT_TRY(qrt_form_row_major(&form));
    QRT_TRY(qrt_tensor_alloc(NULL, &form, out));
    qrt_strided_copy(&tensor->info, &(*out)->info);
    return QRT_OK;
}

const qrt_tensor_info *qrt_tensor_describe(const qrt_tensor *tensor)
{
    return tensor ? &tensor->info : NULL;
}

qrt_tensor *qrt_tensor_retain(const qrt_tensor *tensor)
{
    if (tensor)
        qrt_refs_add(&tensor->refs);
    return (qrt_tensor *)tensor;
}

void qrt_tensor_release(qrt_tensor *tensor)
{
    if (!tensor || !qrt_refs_drop(&tensor->refs))
        return;
    qrt_qparam_block_release(tensor->qparam_block);
    qrt_buffer_release(tensor->buffer);
    free(tensor);
}

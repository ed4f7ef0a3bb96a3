/* A form is a tensor without its memory: dtype, shape and strides. */
#ifndef QRT_CORE_FORM_H
#define QRT_CORE_FORM_H

#include "core/dtype.h"

#include <qrt/tensor.h>

/* Only `dtype`, `rank`, `shape`, `strides` and `count` are used. */
typedef qrt_tensor_info qrt_form;

/* Copies the dtype and the shape. */
static inline void qrt_form_init(qrt_form *form, qrt_dtype dtype, int rank, const int64_t *shape)
{
    *form = (qrt_form){.dtype = dtype, .rank = rank};
    for (int i = 0; i < rank; i++)
        form->shape[i] = shape[i];
}

static inline size_t qrt_form_bytes(const qrt_form *form)
{
    return (size_t)form->count * qrt_dtype_bytes(form->dtype);
}

/* Element `i` of an int32 or int64 vector on the host. */
static inline int64_t qrt_vector_integer(const qrt_tensor_info *vector, int64_t i)
{
    return qrt_integer_at(vector->data, vector->dtype, i * vector->strides[0]);
}

/* Sets row-major strides and the count, or fails if the shape is negative or too large. */
qrt_status qrt_form_row_major(qrt_form *form);

/* Gives the shape of `like` without gaps, with the axes in the same order in memory. */
qrt_status qrt_form_gapless_like(const qrt_form *like, qrt_dtype dtype, qrt_form *form);

/* Sets dense channels-last strides: axis 1 is last in memory. The rank is 2 or more. */
qrt_status qrt_form_channels_last(qrt_form *form);

/* True when axis 1 is nearer in memory than any later axis, and one of those is longer than 1. */
bool qrt_form_has_channels_last(const qrt_form *form);

bool qrt_form_is_row_major(const qrt_form *form);

/* True when some order of the axes is row-major. */
bool qrt_form_is_gapless(const qrt_form *form);

/* The elements from one run along `axis` to the next, as in a slice of a wider tensor that has that
 * axis last in memory and the others in order. 0 for any other layout. */
int64_t qrt_form_pitch(const qrt_form *form, int axis);

/* False when two positions may share an address, as with a stride of zero. */
bool qrt_form_is_distinct(const qrt_form *form);

bool qrt_form_same_shape(const qrt_form *a, const qrt_form *b);

/* For forms of one shape. Axes of length 1 do not count. */
bool qrt_form_same_strides(const qrt_form *a, const qrt_form *b);

/* The bytes covered, relative to element [0, ..., 0]. False if they overflow. */
bool qrt_form_extent(const qrt_form *form, int64_t *begin, int64_t *end);

/* Lists the axes longer than 1, from the longest stride to the shortest. Returns how many. */
int qrt_form_axis_order(const qrt_form *form, int order[QRT_MAX_RANK]);

#endif

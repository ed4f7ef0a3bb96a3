/* The forms of reshaped and sliced views. */
#ifndef QRT_CORE_RESHAPE_H
#define QRT_CORE_RESHAPE_H

#include "core/form.h"

/* Checks the new shape, fills in a length of -1, and gives the row-major form. */
qrt_status qrt_form_reshaped(const qrt_tensor_info *from, int rank, const int64_t *shape,
                             qrt_form *form);

/* Gives that form the strides that reach the elements of `from` in order, if there are any. */
bool qrt_form_restride(const qrt_form *from, qrt_form *form);

/* Keeps `length` positions of an axis, which are within it. Returns the first one's offset. */
int64_t qrt_form_slice(qrt_form *form, int axis, int64_t begin, int64_t length, int64_t step);

#endif

/* The list of classes, and making an op from its class's attributes. */
#ifndef QRT_OPS_SCHEMA_H
#define QRT_OPS_SCHEMA_H

#include "ops/op.h"

/* In the order of list.h. Ends with NULL. */
extern const qrt_op_class *const qrt_op_classes[];

/* NULL if no op has that name. */
const qrt_op_class *qrt_find_op_class(const char *name);

/* The class's place in that list. */
size_t qrt_op_class_number(const qrt_op_class *type);

/* An op of a class that has a `size`, with the default attributes. NULL means QRT_ERR_MEMORY. Set
 * the others, and then call qrt_op_init(). */
void *qrt_op_with_defaults(const qrt_op_class *type);

/* Takes the dtype and the qparams of input `index`. */
static inline void qrt_setup_input(qrt_op_setup *setup, size_t index, const qrt_tensor_info *input)
{
    setup->dtypes[index] = input->dtype;
    setup->qparams[index] = input->qparams;
}

#endif

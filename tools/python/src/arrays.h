/* Python's arrays as tensors. Each tensor keeps the memory it views alive. */
#ifndef QRT_PYTHON_ARRAYS_H
#define QRT_PYTHON_ARRAYS_H

#include "binding.h"

/* The dtype that a list or a scalar becomes. Arrays keep theirs, for the library to check,
 * except that ROLE_INDICES and ROLE_NUMBERS make int64 of the integer types that qrt lacks. */
typedef enum array_role {
    ROLE_ANY,     /* NumPy's choice. */
    ROLE_FLOATS,  /* float64. */
    ROLE_NUMBERS, /* float64. */
    ROLE_INDICES, /* int64. */
    ROLE_KEYS,    /* int64, which also takes the bits of uint64. */
    ROLE_BYTES,   /* uint8. */
    ROLE_OUTPUT   /* Only what can be written in place. */
} array_role;

/* Each converter leaves `*out` as it is if `value` is NULL. `name` is for messages. Release `*out`
 * whether or not the call succeeds, which AUTO_TENSOR does. */

/* Copies only what a tensor cannot view, such as lists and arrays of the other byte order. */
bool to_tensor(PyObject *value, const char *name, array_role role, qrt_tensor **out);

/* For ids and masks: converts integers and bools to `dtype`, and fails if a value would change.
 * For float32 it also casts floats. Anything else is left for the library to refuse. */
bool to_dtype_exactly(PyObject *value, const char *name, qrt_dtype dtype, qrt_tensor **out);

/* The same, where int32 and int64 will both do. */
bool to_indices(PyObject *value, const char *name, qrt_tensor **out);

/* The same, but it leaves bools to be refused, where they would be meant as a selecting mask. */
bool to_positions(PyObject *value, const char *name, qrt_tensor **out);

/* Like to_positions() unless they `are_keys`. Keys may also be uint64, whose bits are kept. */
bool to_ids(PyObject *value, const char *name, bool are_keys, qrt_tensor **out);

/* For what may hold keys: like to_indices(), or for int64 alone, but it keeps the bits of uint64.
 */
bool to_keys(PyObject *value, const char *name, bool any_width, qrt_tensor **out);

/* Casts the other float dtypes. */
bool to_float32_tensor(PyObject *value, const char *name, qrt_tensor **out);

/* Casts floats to float32, and leaves codes and integers as they are. */
bool to_values(PyObject *value, const char *name, qrt_tensor **out);

/* True for one of Python's or NumPy's numbers. */
bool is_number(PyObject *value);

/* False for those, and for lists and tuples: for whatever has no dtype of its own. */
bool is_array(PyObject *value);

/* Whether this is a qrt.Tensor of float64, and the op has a form for it. Other arrays of that dtype
 * are NumPy's default, and so say nothing of what the caller wants. */
bool stays_float64(PyObject *value, const char *op);

/* As to_values(), unless the value stays float64. */
bool to_values_for(const char *op, PyObject *value, const char *name, qrt_tensor **out);

/* Converts two operands as to_values() does, unless one stays float64. A number takes the dtype of
 * the other one. */
bool to_operands(const char *op, PyObject *a, PyObject *b, const char *const names[2],
                 qrt_tensor **first, qrt_tensor **second);

/* Gives aligned, adjacent float32 on the host, for a params struct. */
bool to_float32_vector(PyObject *value, const char *name, qrt_tensor **out);

/* Gives `count` aligned, adjacent int32 on the host. One integer is repeated. */
bool to_int32_vector(PyObject *value, const char *name, int64_t count, qrt_tensor **out);

/* Takes only a qrt.QTensor. */
bool to_quantized_tensor(PyObject *value, const char *name, qrt_tensor **out);

/* Replaces a tensor of another float dtype with a float32 copy. */
bool narrow_floats(qrt_tensor **tensor);

/* Replaces `*tensor` with a gapless copy on the host. */
bool copy_to_host(qrt_tensor **tensor);

/* Does so only if it is on another device. NULL is left alone. */
bool fetch_to_host(qrt_tensor **tensor);

bool lies_on_host(const qrt_tensor_info *info);

/* Whether a host tensor's elements lie at multiples of their size. */
bool is_aligned(const qrt_tensor_info *info);

static inline void *data_of(const qrt_tensor *tensor)
{
    return tensor ? qrt_tensor_describe(tensor)->data : NULL;
}

#endif

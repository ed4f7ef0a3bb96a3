/* qrt.cat, qrt.stack and qrt.index_select, and the views qrt.reshape, qrt.transpose and qrt.slice.
 */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

typedef struct tensor_list {
    size_t count;
    qrt_tensor *items[QRT_MAX_OPERANDS];
} tensor_list;

static void drop_list(tensor_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        drop_tensor(&list->items[i]);
}

static bool to_tensor_list(PyObject *value, tensor_list *list)
{
    if (!PyTuple_Check(value) && !PyList_Check(value)) {
        raise_wrong_type("tensors", "a list or a tuple", value);
        return false;
    }
    const Py_ssize_t count = PySequence_Size(value);
    if (count > QRT_MAX_OPERANDS)
        return FAIL(PyExc_ValueError, "tensors has %zd items; at most %d are allowed", count,
                    QRT_MAX_OPERANDS);
    bool is_wide = false; /* One that stays float64 widens the others. */
    for (Py_ssize_t i = 0; i < count && !is_wide; i++) {
        AUTO_OBJECT item = PySequence_GetItem(value, i);
        if (!item)
            return false;
        is_wide = stays_float64(item, "cat");
    }
    const char *name = "an item of tensors";
    for (Py_ssize_t i = 0; i < count; i++) {
        AUTO_OBJECT item = PySequence_GetItem(value, i);
        list->items[list->count++] = NULL;
        if (!item || !(is_wide ? to_dtype_exactly(item, name, QRT_FLOAT64, &list->items[i])
                               : to_values(item, name, &list->items[i])))
            return false;
    }
    return count >= 0;
}

typedef struct join_call {
    PyObject *tensors, *axis, *scale, *zero_point, *out, *device;
} join_call;

static PyObject *join(bool stacks, const join_call *c)
{
    qrt_cat_params params = {.size = sizeof params, .stack = stacks};
    __attribute__((cleanup(drop_list))) tensor_list inputs;
    inputs.count = 0;
    AUTO_TENSOR output = NULL;
    if (!to_tensor_list(c->tensors, &inputs) || !to_int32(c->axis, "axis", &params.axis) ||
        !to_out_qparams(c->scale, c->zero_point, &params.out_scale, &params.out_zero_point) ||
        !to_output(c->out, &output))
        return NULL;
    qrt_stream *stream = stream_for(c->device);
    if (!stream ||
        !SUCCEEDED_WITHOUT_GIL(qrt_cat(stream, inputs.items, inputs.count, &params, &output)))
        return NULL;
    return result_of(c->out, output);
}

#define JOIN(name, stacks, text)                                                                   \
    static const char name##_doc[] = #name                                                         \
        "(tensors, axis=0, scale=None, zero_point=None, *, out=None, device='auto')\n--\n\n" text  \
        "\n\nQTensors are brought to this scale and zero point, by default those of the first.";   \
    static PyObject *name(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)                        \
    {                                                                                              \
        join_call c;                                                                               \
        if (!PARSE_FASTCALL(name##_doc, &c.tensors, &c.axis, &c.scale, &c.zero_point, &c.out,      \
                            &c.device))                                                            \
            return NULL;                                                                           \
        return join(stacks, &c);                                                                   \
    }

JOIN(cat, false, "Joins arrays along one of their axes.")
JOIN(stack, true, "Joins arrays of one shape along a new axis.")

static const char index_select_doc[] =
    "index_select(x, axis, indices, *, out=None, device='auto')\n--\n\n"
    "The positions of one axis that a vector of indices names.";

static PyObject *index_select(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *axis, *indices, *out, *device;
    int32_t along = 0;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR positions = NULL;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(index_select_doc, &x, &axis, &indices, &out, &device) ||
        !to_values_for("index_select", x, "x", &input) || !to_int32(axis, "axis", &along) ||
        !to_positions(indices, "indices", &positions) || !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream ||
        !SUCCEEDED_WITHOUT_GIL(qrt_index_select(stream, input, along, positions, &output)))
        return NULL;
    return result_of(out, output);
}

/* The view itself, or `out` with a copy of it. */
static PyObject *deliver(const qrt_tensor *view, PyObject *out, PyObject *device)
{
    AUTO_TENSOR output = NULL;
    if (!to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream ||
        (out && !SUCCEEDED_WITHOUT_GIL(qrt_elementwise(stream, "copy", view, NULL, NULL, &output))))
        return NULL;
    return result_of(out, out ? output : view);
}

static bool to_axis(PyObject *value, const char *name, const qrt_tensor *tensor, int *out)
{
    const int rank = qrt_tensor_describe(tensor)->rank;
    int32_t axis = 0;
    if (!to_int32(value, name, &axis))
        return false;
    *out = axis < 0 ? axis + rank : axis;
    return (*out >= 0 && *out < rank) ||
           FAIL(PyExc_ValueError, "%s is %d; x has rank %d", name, axis, rank);
}

static const char reshape_doc[] =
    "reshape(x, shape, *, out=None, device='auto')\n--\n\n"
    "A view under another shape, or a copy if the strides allow none. One length may be -1.";

static PyObject *reshape(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *shape, *out, *device;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR view = NULL;
    if (!PARSE_FASTCALL(reshape_doc, &x, &shape, &out, &device) ||
        !to_tensor(x, "x", ROLE_ANY, &input))
        return NULL;
    int64_t lengths[QRT_MAX_RANK] = {0};
    size_t rank = 0;
    if (!to_int64_list(shape, "shape", QRT_MAX_RANK, lengths, &rank))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_reshape(stream, input, (int)rank, lengths, &view)))
        return NULL;
    return deliver(view, out, device);
}

static const char transpose_doc[] = "transpose(x, axis0, axis1, *, out=None, device='auto')\n--\n\n"
                                    "A view with two axes swapped. qrt.copy() makes it row-major.";

static PyObject *transpose(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *axis0, *axis1, *out, *device;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR view = NULL;
    int first, second, order[QRT_MAX_RANK];
    if (!PARSE_FASTCALL(transpose_doc, &x, &axis0, &axis1, &out, &device) ||
        !to_tensor(x, "x", ROLE_ANY, &input) || !to_axis(axis0, "axis0", input, &first) ||
        !to_axis(axis1, "axis1", input, &second))
        return NULL;
    for (int i = 0; i < QRT_MAX_RANK; i++)
        order[i] = i == first ? second : i == second ? first : i;
    return succeeded(qrt_tensor_permute(input, order, &view)) ? deliver(view, out, device) : NULL;
}

static const char slice_doc[] =
    "slice(x, axis, start=None, stop=None, step=1, *, out=None, device='auto')\n--\n\n"
    "A view of start:stop:step along one axis, as Python slices. The step is positive.";

static PyObject *slice(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *axis, *start, *stop, *step, *out, *device;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR view = NULL;
    int along;
    int64_t ends[] = {0, INT64_MAX}, every = 1;
    if (!PARSE_FASTCALL(slice_doc, &x, &axis, &start, &stop, &step, &out, &device) ||
        !to_tensor(x, "x", ROLE_ANY, &input) || !to_axis(axis, "axis", input, &along) ||
        !to_int64(start, "start", &ends[0]) || !to_int64(stop, "stop", &ends[1]) ||
        !to_int64(step, "step", &every))
        return NULL;
    Py_ssize_t begin = ends[0], end = ends[1];
    const Py_ssize_t length =
        PySlice_AdjustIndices(qrt_tensor_describe(input)->shape[along], &begin, &end, 1);
    return succeeded(qrt_tensor_slice_every(input, along, begin, begin + length, every, &view))
               ? deliver(view, out, device)
               : NULL;
}

bool add_rearrange(PyObject *module)
{
    static PyMethodDef functions[] = {
        FASTCALL_METHOD(cat),
        FASTCALL_METHOD(stack),
        FASTCALL_METHOD(index_select),
        FASTCALL_METHOD(reshape),
        FASTCALL_METHOD(transpose),
        FASTCALL_METHOD(slice),
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}

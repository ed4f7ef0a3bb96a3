/* qrt.embedding and qrt.embedding_bag, and the lookup that qrt.TableGroup shares. */
#include "arrays.h"
#include "table.h"
#include "tensor.h"

static bool read_pooling(const lookup_arguments *a, bool offsets_have_end, qrt_bag_params *params)
{
    static const char *const modes[] = {
        [QRT_POOL_SUM] = "sum", [QRT_POOL_MEAN] = "mean", [QRT_POOL_MAX] = "max"};
    int mode = QRT_POOL_SUM;
    if (!to_choice(a->mode, "mode", modes, COUNTOF(modes), &mode) ||
        !to_bool(a->include_last_offset, &offsets_have_end))
        return false;
    if (a->offsets && a->lengths)
        return FAIL(PyExc_ValueError, "give offsets or lengths, not both");
    params->pooling = (qrt_pooling)mode;
    if (a->lengths)
        params->bounds = QRT_BOUNDS_LENGTHS;
    else if (a->offsets && offsets_have_end)
        params->bounds = QRT_BOUNDS_OFFSETS_WITH_END;
    return true;
}

/* What the call leaves unsaid comes from `out`. */
static bool read_output_type(const lookup_arguments *a, const qrt_tensor *output,
                             qrt_bag_params *params)
{
    params->out_dtype = output ? qrt_tensor_describe(output)->dtype : QRT_FLOAT32;
    if (!to_dtype(a->out_dtype, "out_dtype", &params->out_dtype))
        return false;
    if (params->out_dtype != QRT_UINT8)
        return (!a->scale && !a->zero_point) ||
               FAIL(PyExc_ValueError, "scale and zero_point need out_dtype 'uint8', not '%s'",
                    qrt_dtype_name(params->out_dtype));
    if (a->out && PyObject_TypeCheck(a->out, qtensor_type)) {
        params->out_scale = info_of(a->out)->qparams.scale;
        params->out_zero_point = info_of(a->out)->qparams.zero_point;
    } else if (!a->scale || !a->zero_point) {
        return FAIL(PyExc_ValueError, "a uint8 output needs scale and zero_point");
    }
    return to_float(a->scale, "scale", &params->out_scale) &&
           to_int32(a->zero_point, "zero_point", &params->out_zero_point);
}

static bool to_padding_index(PyObject *value, int64_t *out)
{
    *out = QRT_NO_PADDING;
    if (value == Py_None)
        return true;
    return to_int64(value, "padding_idx", out) &&
           (*out != QRT_NO_PADDING ||
            FAIL(PyExc_ValueError, "padding_idx is %R, which is outside every table", value));
}

/* Takes one index for all tables, or a list or tuple with an index or None for each. */
static bool to_padding(PyObject *value, size_t table_count, int64_t *padding)
{
    bool per_table = PyList_Check(value) || PyTuple_Check(value);
    if (per_table && (size_t)Py_SIZE(value) != table_count)
        return FAIL(PyExc_ValueError, "padding_idx has %zd entries for %zu tables", Py_SIZE(value),
                    table_count);
    for (size_t i = 0; i < table_count; i++) {
        AUTO_OBJECT entry = per_table ? PySequence_GetItem(value, (Py_ssize_t)i) : Py_NewRef(value);
        if (!entry || !to_padding_index(entry, &padding[i]))
            return false;
    }
    return true;
}

static bool find_op(op_cache *ops, lookup_kind kind, qrt_bag_params params, PyObject *padding_idx,
                    qrt_op **op)
{
    if (!padding_idx)
        return op_cache_get(ops, kind, &params, op);
    int64_t *padding = PyMem_Calloc(ops->table_count, sizeof *padding);
    if (!padding)
        return PyErr_NoMemory() != NULL;
    params.padding_idx = padding;
    bool ok =
        to_padding(padding_idx, ops->table_count, padding) && op_cache_get(ops, kind, &params, op);
    PyMem_Free(padding);
    return ok;
}

static bool read_indices(const op_cache *ops, PyObject *value, qrt_tensor **out)
{
    for (size_t i = 0; i < ops->table_count; i++)
        if (qrt_table_describe(ops->tables[i])->has_keys)
            return to_keys(value, "indices", true, out);
    return to_indices(value, "indices", out);
}

PyObject *run_lookup(op_cache *ops, lookup_kind kind, bool offsets_have_end,
                     const lookup_arguments *a)
{
    qrt_bag_params params = {.size = sizeof params};
    AUTO_TENSOR indices = NULL;
    AUTO_TENSOR bounds = NULL;
    AUTO_TENSOR weights = NULL;
    AUTO_TENSOR output = NULL;
    AUTO_OP op = NULL;
    if (!read_pooling(a, offsets_have_end, &params) || !read_indices(ops, a->indices, &indices) ||
        !to_indices(a->offsets, "offsets", &bounds) ||
        !to_indices(a->lengths, "lengths", &bounds) ||
        !to_dtype_exactly(a->weights, "per_sample_weights", QRT_FLOAT32, &weights) ||
        !to_output(a->out, &output) || !read_output_type(a, output, &params) ||
        !find_op(ops, kind, params, a->padding_idx, &op))
        return NULL;

    qrt_tensor *const inputs[] = {indices, bounds, weights};
    size_t input_count = kind == LOOKUP_ROWS ? 1 : COUNTOF(inputs);
    qrt_stream *stream = stream_for(a->device);
    if (stream && a->only_warms_up)
        return SUCCEEDED_WITHOUT_GIL(qrt_op_warm_up(stream, op, inputs, input_count))
                   ? Py_NewRef(Py_None)
                   : NULL;
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_op_run(stream, op, inputs, input_count, &output)))
        return NULL;
    return result_of(a->out, output);
}

static const char embedding_doc[] =
    "embedding(table, indices, *, padding_idx=None, out_dtype=None, scale=None, zero_point=None, "
    "out=None, device='auto')\n--\n\n"
    "Looks up int32 or int64 indices of any shape, and gives indices.shape + (dim,).\n\n"
    "`padding_idx` and removed rows give zeros. The output options are those of embedding_bag().";

static PyObject *embedding(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *table;
    lookup_arguments a = {0};
    if (!PARSE_FASTCALL(embedding_doc, &table, &a.indices, &a.padding_idx, &a.out_dtype, &a.scale,
                        &a.zero_point, &a.out, &a.device) ||
        !check_table(table, "table"))
        return NULL;
    return run_lookup(&((table_object *)table)->ops, LOOKUP_ROWS, false, &a);
}

static const char embedding_bag_doc[] =
    "embedding_bag(table, indices, offsets=None, *, mode, per_sample_weights=None, "
    "include_last_offset=False, padding_idx=None, lengths=None, out_dtype=None, scale=None, "
    "zero_point=None, out=None, device='auto')\n--\n\n"
    "Pools bags of rows with `mode`, which is 'sum', 'mean' or 'max', and gives [bags, dim].\n\n"
    "1-D indices are cut into bags by `offsets` or by `lengths`; each row of 2-D indices is a\n"
    "bag. Empty bags give zeros. `padding_idx` is left out of its bag and of the mean's count.\n\n"
    "`out_dtype` is 'float32', 'float16', 'bfloat16' or 'uint8', and defaults to that of `out`,\n"
    "or else to 'float32'. 'uint8' takes `scale` and `zero_point`, and gives a QTensor.";

static PyObject *embedding_bag(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *table;
    lookup_arguments a = {0};
    if (!PARSE_FASTCALL(embedding_bag_doc, &table, BAG_ARGUMENTS(a)) ||
        !check_table(table, "table"))
        return NULL;
    return run_lookup(&((table_object *)table)->ops, LOOKUP_BAGS, false, &a);
}

bool add_embedding(PyObject *module)
{
    static PyMethodDef functions[] = {
        FASTCALL_METHOD(embedding), FASTCALL_METHOD(embedding_bag), {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}

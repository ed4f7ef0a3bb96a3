/* qrt.Table: making one, and getting its rows back. */
#include "arrays.h"
#include "row_cache.h"
#include "table.h"
#include "tensor.h"

bool to_table_dtype(PyObject *bits, PyObject *dtype, qrt_dtype *out)
{
    static const qrt_dtype by_width[] = {QRT_UINT2, QRT_UINT4, QRT_UINT8, QRT_FLOAT16, QRT_FLOAT32};
    int32_t width = 0;
    if (!to_int32(bits, "bits", &width) || !to_dtype(dtype, "dtype", out))
        return false;
    if (!bits)
        return true;
    if (dtype)
        return qrt_dtype_bits(*out) == width ||
               FAIL(PyExc_ValueError, "bits is %d, but dtype %s has %d", width,
                    qrt_dtype_name(*out), qrt_dtype_bits(*out));
    for (size_t i = 0; i < COUNTOF(by_width); i++)
        if (qrt_dtype_bits(by_width[i]) == width) {
            *out = by_width[i];
            return true;
        }
    return FAIL(PyExc_ValueError, "bits is %d; it must be 2, 4, 8, 16 or 32", width);
}

static bool to_layout(PyObject *value, qrt_layout *out)
{
    static const char *const names[] = {
        [QRT_LAYOUT_NATIVE] = "native", [QRT_LAYOUT_TORCH] = "torch", [QRT_LAYOUT_TBE] = "tbe"};
    int layout = QRT_LAYOUT_TORCH;
    bool ok = to_choice(value, "layout", names, COUNTOF(names), &layout);
    *out = (qrt_layout)layout;
    return ok;
}

/* For sizes whose default the library spells as zero. */
static bool to_positive(PyObject *value, const char *name, int64_t *out)
{
    return to_int64(value, name, out) &&
           (!value || *out > 0 ||
            FAIL(PyExc_ValueError, "%s is %R; it must be at least 1", name, value));
}

static const char quantize_doc[] =
    "quantize(weights, bits=None, method=None, *, dtype=None, scale_dtype=None, device='auto')\n"
    "--\n\n"
    "Makes a table from finite [rows, dim] weights of any float dtype.\n\n"
    "`bits` is 8 (the default), 4 or 2, or 16 or 32 for a table of floats; `dtype` can say the\n"
    "same, or 'bfloat16'. `method` is 'mse' or 'minmax', and None takes the library's default.\n"
    "`scale_dtype` defaults to 'float32' at 8 bits, and below that to 'float16' unless that would\n"
    "harm a row.";

static PyObject *quantize(PyObject *Py_UNUSED(type), FASTCALL_PARAMETERS)
{
    static const char *const methods[] = {
        [QRT_ROUNDING_MINMAX] = "minmax", [QRT_ROUNDING_MSE] = "mse"};
    PyObject *weights, *bits, *method, *dtype, *scale_dtype, *device;
    qrt_table_params params = {.size = sizeof params};
    int rounding = QRT_ROUNDING_DEFAULT;
    AUTO_TENSOR input = NULL;
    if (!PARSE_FASTCALL(quantize_doc, &weights, &bits, &method, &dtype, &scale_dtype, &device) ||
        !to_table_dtype(bits, dtype, &params.dtype) ||
        !to_choice(method, "method", methods, COUNTOF(methods), &rounding) ||
        !to_dtype(scale_dtype, "scale_dtype", &params.scale_dtype) ||
        !to_tensor(weights, "weights", ROLE_FLOATS, &input))
        return NULL;
    params.rounding = (qrt_rounding)rounding;

    qrt_table *table;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_table_quantize(stream, input, &params, &table)))
        return NULL;
    return adopt_table(table);
}

static const char from_packed_doc[] =
    "from_packed(rows, bits=None, layout='torch', *, dim=None, dtype=None, scale_dtype=None)\n"
    "--\n\n"
    "Copies a table from uint8 [rows, bytes] that hold codes, scales and biases.\n\n"
    "The bytes do not tell the width, so give `bits` or `dtype`. `layout` is 'torch', 'tbe'\n"
    "(FBGEMM's table-batched, which needs `dim`) or 'native' (which takes `scale_dtype`).";

static PyObject *from_packed(PyObject *Py_UNUSED(type), FASTCALL_PARAMETERS)
{
    PyObject *rows, *bits, *layout, *dim, *dtype, *scale_dtype;
    qrt_packed_params params = {.size = sizeof params};
    AUTO_TENSOR input = NULL;
    if (!PARSE_FASTCALL(from_packed_doc, &rows, &bits, &layout, &dim, &dtype, &scale_dtype))
        return NULL;
    if (!bits && !dtype)
        return PyErr_Format(PyExc_TypeError, "from_packed() needs 'bits' or 'dtype'");
    qrt_table *table;
    if (!to_table_dtype(bits, dtype, &params.dtype) || !to_layout(layout, &params.layout) ||
        !to_positive(dim, "dim", &params.dim) ||
        !to_dtype(scale_dtype, "scale_dtype", &params.scale_dtype) ||
        !to_tensor(rows, "rows", ROLE_BYTES, &input) || !fetch_to_host(&input) ||
        !SUCCEEDED_WITHOUT_GIL(qrt_table_from_packed(input, &params, &table)))
        return NULL;
    return adopt_table(table);
}

static const char from_codes_doc[] =
    "from_codes(codes, scales, zero_points, bits=8, *, dim=None, scale_dtype='float32')\n--\n\n"
    "Copies a table whose row r stands for scales[r] * (code - zero_points[r]).\n\n"
    "`codes` is uint8 [rows, bytes]; below 8 bits, a byte's first code is in its low bits. Zero\n"
    "points are floats, as in PyTorch's quint8 and quint4x2 embedding weights.";

static PyObject *from_codes(PyObject *Py_UNUSED(type), FASTCALL_PARAMETERS)
{
    PyObject *codes, *scales, *zero_points, *bits, *dim, *scale_dtype;
    qrt_codes_params params = {.size = sizeof params};
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR row_scales = NULL;
    AUTO_TENSOR row_zero_points = NULL;
    if (!PARSE_FASTCALL(from_codes_doc, &codes, &scales, &zero_points, &bits, &dim, &scale_dtype) ||
        !to_table_dtype(bits, NULL, &params.dtype) || !to_positive(dim, "dim", &params.dim) ||
        !to_dtype(scale_dtype, "scale_dtype", &params.scale_dtype) ||
        !to_tensor(codes, "codes", ROLE_BYTES, &input) || !fetch_to_host(&input) ||
        !to_float32_vector(scales, "scales", &row_scales) ||
        !to_float32_vector(zero_points, "zero_points", &row_zero_points))
        return NULL;
    params.scales = row_scales;
    params.zero_points = row_zero_points;

    qrt_table *table;
    if (!SUCCEEDED_WITHOUT_GIL(qrt_table_from_codes(input, &params, &table)))
        return NULL;
    return adopt_table(table);
}

static const char with_lookup_doc[] =
    "with_lookup($self, /, *, compressed_indices_mapping=None, skip_bad_indices=None, "
    "keys=None, default_row=None)\n--\n\n"
    "A table that shares these rows under other index rules. None keeps this table's rule.\n\n"
    "The mapping of a pruned table holds the row of each index, or -1 for a removed row. With\n"
    "`skip_bad_indices`, lookups skip an index out of range and count it in `skipped`.\n\n"
    "With `keys`, distinct int64 or uint64, row i answers to keys[i]. An unknown key reads row\n"
    "`default_row`, or else is an index out of range. New keys, or -1, drop the default row.";

static PyObject *with_lookup(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *mapping, *skip, *keys, *default_row;
    int64_t row = -1;
    AUTO_TENSOR key_list = NULL;
    qrt_lookup_params params = {.size = sizeof params,
                                .skip_bad_indices =
                                    qrt_table_describe(table_of(self))->skip_bad_indices};
    AUTO_TENSOR rows = NULL;
    if (!PARSE_FASTCALL(with_lookup_doc, &mapping, &skip, &keys, &default_row) ||
        !to_ids(keys, "keys", true, &key_list) || !fetch_to_host(&key_list) ||
        !to_int64(default_row, "default_row", &row) || !to_bool(skip, &params.skip_bad_indices) ||
        !to_positions(mapping, "compressed_indices_mapping", &rows) || !fetch_to_host(&rows))
        return NULL;
    params.mapping = rows;
    params.keys = key_list;
    params.default_row = default_row ? &row : NULL;

    qrt_table *table;
    if (!SUCCEEDED_WITHOUT_GIL(qrt_table_with_lookup(table_of(self), &params, &table)))
        return NULL;
    return adopt_table(table);
}

static const char to_packed_doc[] =
    "to_packed($self, /, layout='torch', *, row_alignment=1)\n--\n\n"
    "The stored rows as uint8 [rows, bytes], in the layout 'torch', 'tbe' or 'native'.\n\n"
    "Refuses a layout that cannot hold the table exactly. 'tbe' pads each row to a multiple of\n"
    "`row_alignment` bytes: FBGEMM uses 1 on a CPU and 16 on a GPU.";

static PyObject *to_packed(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *layout, *row_alignment;
    qrt_layout target;
    int64_t alignment = 0;
    AUTO_TENSOR rows = NULL;
    if (!PARSE_FASTCALL(to_packed_doc, &layout, &row_alignment) || !to_layout(layout, &target) ||
        !to_positive(row_alignment, "row_alignment", &alignment) ||
        !SUCCEEDED_WITHOUT_GIL(
            qrt_table_to_packed(table_of(self), target, (size_t)alignment, &rows)))
        return NULL;
    return new_tensor(rows);
}

static const char dequantize_doc[] =
    "dequantize($self, /, *, out=None, device='auto')\n--\n\n"
    "The stored rows as float32 [rows, dim], whatever the mapping.";

static PyObject *dequantize(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *out, *device;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(dequantize_doc, &out, &device) || !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_table_dequantize(stream, table_of(self), &output)))
        return NULL;
    return result_of(out, output);
}

/* Gives the path as bytes. */
static bool to_file_location(PyObject *path, PyObject *name, PyObject **encoded, const char **text)
{
    return to_text(name, "name", text) && PyUnicode_FSConverter(path, (void *)encoded);
}

static const char load_doc[] =
    "load(path, name=None, *, mmap=False, cache_bytes=None, cache=None)\n--\n\n"
    "Reads a table that save() or `qrt quantize` wrote. A file of one table needs no name.\n\n"
    "With `mmap` the rows stay in the file's pages, which processes share. The file must then be\n"
    "replaced only by a rename, as save() does: shortening it ends the process.\n\n"
    "With `cache_bytes`, or a RowCache that tables share, it opens at once whatever its size.\n"
    "Lookups then read and verify the rows that they need, and keep the hot ones in that cache.";

static qrt_status load_table(const char *path, const char *name, bool mapped, qrt_row_cache *cache,
                             qrt_table **out)
{
    qrt_file *file = NULL;
    qrt_status status = open_for_tables(path, mapped, cache, &file);
    if (status == QRT_OK)
        status = qrt_file_read_table(file, name, out);
    qrt_file_release(file);
    return status;
}

static PyObject *load(PyObject *Py_UNUSED(type), FASTCALL_PARAMETERS)
{
    PyObject *path, *name, *map, *cache_bytes, *shared;
    AUTO_CACHE cache = NULL;
    bool mapped = false;
    AUTO_OBJECT encoded = NULL;
    const char *table_name = NULL;
    if (!PARSE_FASTCALL(load_doc, &path, &name, &map, &cache_bytes, &shared) ||
        !to_row_cache(cache_bytes, shared, false, &cache) || !to_bool(map, &mapped) ||
        !to_file_location(path, name, &encoded, &table_name))
        return NULL;
    const char *file = PyBytes_AsString(encoded);
    qrt_table *table = NULL;
    if (!SUCCEEDED_WITHOUT_GIL(load_table(file, table_name, mapped, cache, &table)))
        return NULL;
    return adopt_table(table);
}

static const char save_doc[] =
    "save($self, /, path, name=None)\n--\n\n"
    "Writes the table to a safetensors file, which appears whole or not at all.";

static PyObject *save(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *path, *name;
    AUTO_OBJECT encoded = NULL;
    const char *table_name = NULL;
    if (!PARSE_FASTCALL(save_doc, &path, &name) ||
        !to_file_location(path, name, &encoded, &table_name))
        return NULL;
    const char *file = PyBytes_AsString(encoded);
    if (!SUCCEEDED_WITHOUT_GIL(qrt_table_save(table_of(self), file, table_name)))
        return NULL;
    return Py_NewRef(Py_None);
}

static const char reduce_doc[] = "__reduce__($self, /)\n--\n\nPickles the rows and index rules.";

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return CALL_INTEROP("reduce_table", "(O)", self);
}

PyMethodDef table_methods[] = {
    METHOD("quantize", quantize, FASTCALL | METH_STATIC),
    METHOD("from_packed", from_packed, FASTCALL | METH_STATIC),
    METHOD("from_codes", from_codes, FASTCALL | METH_STATIC),
    METHOD("load", load, FASTCALL | METH_STATIC),
    METHOD("connect", connect_table, FASTCALL | METH_STATIC),
    FASTCALL_METHOD(with_lookup),
    FASTCALL_METHOD(with_rows),
    METHOD("append", append_rows, FASTCALL),
    FASTCALL_METHOD(without_keys),
    METHOD("apply", apply_to_table, FASTCALL),
    NOARGS_METHOD(compact),
    FASTCALL_METHOD(find_rows),
    FASTCALL_METHOD(to_packed),
    FASTCALL_METHOD(dequantize),
    FASTCALL_METHOD(save),
    METHOD("__reduce__", reduce, METH_NOARGS),
    {0},
};

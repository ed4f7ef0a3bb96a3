/* qrt.Table: its new versions. */
#include "arrays.h"
#include "table.h"
#include "tensor.h"

static bool to_host_ids(PyObject *table, PyObject *value, const char *name, qrt_tensor **out)
{
    return to_ids(value, name, qrt_table_describe(table_of(table))->has_keys, out) &&
           fetch_to_host(out);
}

const char with_rows_doc[] =
    "with_rows($self, /, ids, rows, *, device='auto')\n--\n\n"
    "A new version in which ids[i] has rows[i]. It shares the other rows and the lookup rules.\n\n"
    "`rows` is float [len(ids), dim], or a Table of the same dim and dtypes. The ids are those\n"
    "that lookups take. An unknown key is added, and of a repeated id the last row wins.";

PyObject *with_rows(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *ids, *rows, *device;
    AUTO_TENSOR list = NULL;
    AUTO_TENSOR weights = NULL;
    if (!PARSE_FASTCALL(with_rows_doc, &ids, &rows, &device) ||
        !to_host_ids(self, ids, "ids", &list))
        return NULL;
    const bool is_packed = Py_IS_TYPE(rows, table_type);
    if (!is_packed && !to_tensor(rows, "rows", ROLE_FLOATS, &weights))
        return NULL;
    qrt_table *table;
    qrt_stream *stream = stream_for(device);
    if (!stream ||
        !SUCCEEDED_WITHOUT_GIL(
            is_packed ? qrt_table_with_packed_rows(table_of(self), list, table_of(rows), &table)
                      : qrt_table_with_rows(stream, table_of(self), list, weights, &table)))
        return NULL;
    return adopt_table(table);
}

const char append_rows_doc[] =
    "append($self, /, rows, keys=None, *, device='auto')\n--\n\n"
    "A new version with float [n, dim] more rows, which answer to the next indices.\n\n"
    "A table with keys needs a new key for each.";

PyObject *append_rows(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *rows, *keys, *device;
    AUTO_TENSOR list = NULL;
    AUTO_TENSOR weights = NULL;
    if (!PARSE_FASTCALL(append_rows_doc, &rows, &keys, &device) ||
        !to_host_ids(self, keys, "keys", &list) || !to_tensor(rows, "rows", ROLE_FLOATS, &weights))
        return NULL;
    qrt_table *table;
    qrt_stream *stream = stream_for(device);
    if (!stream ||
        !SUCCEEDED_WITHOUT_GIL(qrt_table_append(stream, table_of(self), weights, list, &table)))
        return NULL;
    return adopt_table(table);
}

const char without_keys_doc[] =
    "without_keys($self, /, keys)\n--\n\n"
    "A new version without these keys and their rows. The last rows move into the gaps.";

PyObject *without_keys(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *keys;
    AUTO_TENSOR list = NULL;
    qrt_table *table;
    if (!PARSE_FASTCALL(without_keys_doc, &keys) || !to_host_ids(self, keys, "keys", &list) ||
        !SUCCEEDED_WITHOUT_GIL(qrt_table_without_keys(table_of(self), list, &table)))
        return NULL;
    return adopt_table(table);
}

const char apply_to_table_doc[] =
    "apply($self, /, delta)\n--\n\n"
    "The version that a Delta leads to. One that is for any other version is a ValueError.";

PyObject *apply_to_table(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *delta;
    const qrt_delta *handle;
    qrt_table *table;
    if (!PARSE_FASTCALL(apply_to_table_doc, &delta) || !to_delta(delta, &handle) ||
        !SUCCEEDED_WITHOUT_GIL(qrt_table_apply(table_of(self), handle, &table)))
        return NULL;
    return adopt_table(table);
}

const char compact_doc[] =
    "compact($self, /)\n--\n\n"
    "The same version with its rows in one piece, which is a copy if updates have left several.";

PyObject *compact(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    qrt_table *table;
    return SUCCEEDED_WITHOUT_GIL(qrt_table_compact(table_of(self), &table)) ? adopt_table(table)
                                                                            : NULL;
}

const char find_rows_doc[] = "find_rows($self, /, ids)\n--\n\n"
                             "The stored row of each index or key, or -1 where it has none.";

PyObject *find_rows(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *ids;
    AUTO_TENSOR list = NULL;
    AUTO_TENSOR rows = NULL;
    if (!PARSE_FASTCALL(find_rows_doc, &ids) || !to_host_ids(self, ids, "ids", &list) ||
        !SUCCEEDED_WITHOUT_GIL(qrt_table_find_rows(table_of(self), list, &rows)))
        return NULL;
    return new_numpy_vector(QRT_INT64, data_of(rows), qrt_tensor_describe(rows)->count);
}

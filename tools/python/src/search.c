/* qrt.search and qrt.table_product. */
#include "arrays.h"
#include "table.h"
#include "tensor.h"

static const char table_product_doc[] =
    "table_product(table, queries, *, out=None, device='auto')\n--\n\n"
    "Multiplies queries [..., dim] by the table's packed rows, as `queries @ weights.T` would.\n\n"
    "It gives float32 [..., index_count]. A removed row counts as zeros.";

static PyObject *table_product(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *table, *given, *out, *device;
    AUTO_TENSOR queries = NULL;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(table_product_doc, &table, &given, &out, &device) ||
        !check_table(table, "table") || !to_float32_tensor(given, "queries", &queries) ||
        !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream ||
        !SUCCEEDED_WITHOUT_GIL(qrt_table_product(stream, table_of(table), queries, &output)))
        return NULL;
    return result_of(out, output);
}

/* Lists of different lengths become a padded array and those lengths. */
static bool to_exclusions(PyObject *value, qrt_tensor **ids, qrt_tensor **lengths)
{
    if (!value)
        return true;
    AUTO_OBJECT padded = CALL_INTEROP("pad_lists", "(Os)", value, "exclude");
    return padded && to_ids(PyTuple_GetItem(padded, 0), "exclude", true, ids) &&
           to_indices(unless_none(PyTuple_GetItem(padded, 1)), "exclude", lengths);
}

static const char search_doc[] =
    "search(table, queries, k, exclude=None, *, device='auto')\n--\n\n"
    "Finds the k rows with the greatest dot product for each query, best first.\n\n"
    "Queries are [..., dim]. It gives float32 scores and int64 ids, both [..., k]. An id is a key\n"
    "if the table has keys, or else an index. Ties go to the lower row.\n\n"
    "`exclude` has the ids that each query must not give: an array [..., n], or a list for each\n"
    "query. Ids that the table lacks are ignored, so -1 can pad. Where fewer than k rows are "
    "left,\n"
    "the rest of the ids are -1 and their scores are -inf.";

static PyObject *search(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *table, *given, *count, *exclude, *device;
    int64_t k = 0;
    AUTO_TENSOR queries = NULL;
    AUTO_TENSOR excluded = NULL;
    AUTO_TENSOR lengths = NULL;
    AUTO_TENSOR scores = NULL;
    AUTO_TENSOR ids = NULL;
    if (!PARSE_FASTCALL(search_doc, &table, &given, &count, &exclude, &device) ||
        !check_table(table, "table") || !to_float32_tensor(given, "queries", &queries) ||
        !to_int64(count, "k", &k) || !to_exclusions(exclude, &excluded, &lengths))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_search(stream, table_of(table), queries, k, excluded,
                                                     lengths, &scores, &ids)))
        return NULL;
    AUTO_OBJECT first = result_of(NULL, scores);
    AUTO_OBJECT second = first ? result_of(NULL, ids) : NULL;
    return second ? PyTuple_Pack(2, first, second) : NULL;
}

bool add_search(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(table_product), FASTCALL_METHOD(search), {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}

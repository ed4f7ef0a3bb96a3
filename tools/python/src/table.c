/* qrt.Table: the object and its properties. */
#include "table.h"

#include "row_cache.h"
#include "tensor.h"

PyTypeObject *table_type;

PyObject *adopt_table(qrt_table *table)
{
    table_object *self = (table_object *)PyType_GenericAlloc(table_type, 0);
    if (!self) {
        qrt_table_release(table);
        return NULL;
    }
    self->handle = table;
    self->ops.tables = &self->handle;
    self->ops.table_count = 1;
    return (PyObject *)self;
}

bool check_table(PyObject *value, const char *name)
{
    if (!Py_IS_TYPE(value, table_type))
        raise_wrong_type(name, "a qrt.Table", value);
    return Py_IS_TYPE(value, table_type);
}

static void table_dealloc(PyObject *self)
{
    op_cache_clear(&((table_object *)self)->ops);
    qrt_table_release(table_of(self));
    free_object(self);
}

#define TABLE_PROPERTY(name, value)                                                                \
    static PyObject *get_##name(PyObject *self, void *Py_UNUSED(closure))                          \
    {                                                                                              \
        const qrt_table_info *info = qrt_table_describe(table_of(self));                           \
        return (value);                                                                            \
    }

static size_t bytes_held(const qrt_table_info *info)
{
    size_t mapping_bytes = info->mapping ? (size_t)info->index_count * sizeof *info->mapping : 0;
    size_t key_bytes = info->has_keys ? sizeof(int64_t) : 0;
    return (size_t)info->rows * (info->row_bytes + key_bytes) + mapping_bytes;
}

TABLE_PROPERTY(rows, PyLong_FromLongLong(info->rows))
TABLE_PROPERTY(dim, PyLong_FromLongLong(info->dim))
TABLE_PROPERTY(shape, Py_BuildValue("LL", (long long)info->rows, (long long)info->dim))
TABLE_PROPERTY(bits, PyLong_FromLong(qrt_dtype_bits(info->dtype)))
TABLE_PROPERTY(dtype, PyUnicode_FromString(qrt_dtype_name(info->dtype)))
TABLE_PROPERTY(scale_dtype,
               Py_BuildValue("z", info->scale_dtype ? qrt_dtype_name(info->scale_dtype) : NULL))
TABLE_PROPERTY(nbytes, PyLong_FromSize_t(bytes_held(info)))
TABLE_PROPERTY(index_count, PyLong_FromLongLong(info->index_count))
TABLE_PROPERTY(mapping, info->mapping
                            ? new_numpy_vector(QRT_INT32, info->mapping, info->index_count)
                            : Py_NewRef(Py_None))
TABLE_PROPERTY(skip_bad_indices, PyBool_FromLong(info->skip_bad_indices))

static PyObject *get_skipped(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(qrt_table_skipped(table_of(self)));
}

TABLE_PROPERTY(default_row,
               info->default_row < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(info->default_row))

static PyObject *get_unknown_keys(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(qrt_table_unknown_keys(table_of(self)));
}

static PyObject *get_keys(PyObject *self, void *Py_UNUSED(closure))
{
    if (!qrt_table_describe(table_of(self))->has_keys)
        return Py_NewRef(Py_None);
    AUTO_TENSOR keys = NULL;
    if (!SUCCEEDED_WITHOUT_GIL(qrt_table_keys(table_of(self), &keys)))
        return NULL;
    const qrt_tensor_info *info = qrt_tensor_describe(keys);
    return new_numpy_vector(QRT_INT64, info->data, info->count);
}

static PyObject *get_version(PyObject *self, void *Py_UNUSED(closure))
{
    qrt_table_version version;
    return SUCCEEDED_WITHOUT_GIL(qrt_table_get_version(table_of(self), &version))
               ? new_version(version)
               : NULL;
}

static PyObject *table_repr(PyObject *self)
{
    const qrt_table_info *info = qrt_table_describe(table_of(self));
    return PyUnicode_FromFormat("qrt.Table(rows=%lld, dim=%lld, dtype='%s', nbytes=%zu)",
                                (long long)info->rows, (long long)info->dim,
                                qrt_dtype_name(info->dtype), bytes_held(info));
}

bool add_table(PyObject *module)
{
    static const char doc[] =
        "An immutable embedding table. A quantized row stands for scale * code + bias.\n\n"
        "Make one with Table.quantize(), from_packed(), from_codes(), load() or connect().";
    static PyGetSetDef properties[] = {
        {"rows", get_rows, .doc = "The number of stored rows."},
        {"dim", get_dim, .doc = "The number of values in a row."},
        {"shape", get_shape, .doc = "(rows, dim)."},
        {"bits", get_bits, .doc = "The bits of one value: 2, 4, 8, 16 or 32."},
        {"dtype", get_dtype, .doc = "The type of a value, such as 'uint4' or 'bfloat16'."},
        {"scale_dtype", get_scale_dtype, .doc = "'float32' or 'float16'; None in a float table."},
        {"nbytes", get_nbytes, .doc = "The size of the rows, and of the mapping or keys."},
        {"index_count", get_index_count, .doc = "Indices lie in range(index_count)."},
        {"compressed_indices_mapping", get_mapping, .doc = "A copy of the mapping, or None."},
        {"skip_bad_indices", get_skip_bad_indices, .doc = "Whether lookups skip bad indices."},
        {"skipped", get_skipped, .doc = "How many indices lookups have skipped."},
        {"keys", get_keys, .doc = "A copy of each row's key as int64, or None."},
        {"default_row", get_default_row, .doc = "The row that an unknown key reads, or None."},
        {"unknown_keys", get_unknown_keys, .doc = "How many unknown keys lookups have answered."},
        {"version", get_version, .doc = "The TableVersion. The first use reads every row."},
        {"location", get_location, .doc = "The file or store that holds the rows, or None."},
        {"is_outdated", get_is_outdated,
         .doc = "Whether its store has gained or lost rows or keys."},
        {"cache_stats", get_cache_stats, .doc = "Counts of hits, misses and fetches, or None."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)doc},       {Py_tp_dealloc, table_dealloc}, {Py_tp_repr, table_repr},
        {Py_tp_methods, table_methods}, {Py_tp_getset, properties},     {0},
    };
    static PyType_Spec spec = {"qrt.Table", sizeof(table_object), 0,
                               Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return add_type(module, &spec, NULL, &table_type);
}

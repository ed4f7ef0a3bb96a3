/* qrt.TableGroup. */
#include "table.h"

typedef struct group_object {
    PyObject_HEAD
    PyObject *tables;    /* A tuple, which keeps the handles alive. */
    qrt_table **handles; /* One for each table. */
    op_cache ops;
} group_object;

#define CALL_PARAMETERS                                                                            \
    "indices, offsets=None, *, mode, per_sample_weights=None, include_last_offset=True, "          \
    "padding_idx=None, lengths=None, out_dtype=None, scale=None, zero_point=None, out=None, "      \
    "device='auto'"
#define CALL_SIGNATURE "(" CALL_PARAMETERS ")"

static const char group_doc[] =
    "TableGroup(tables)\n--\n\n"
    "Pools bags from T tables of any bits and dims in one call. A table may appear twice.\n\n"
    "group" CALL_SIGNATURE "\n\n"
    "The bags are table-major: B for the first table, then B for the second, and so on. They are\n"
    "cut by T * B + 1 offsets, by T * B lengths, or by the rows of 2-D indices. The result is\n"
    "[B, sum of dims]. `padding_idx` may be a list with an index or None for each table. The rest\n"
    "is as in embedding_bag().";

static bool collect_handles(group_object *self)
{
    Py_ssize_t count = Py_SIZE(self->tables);
    if (count == 0)
        return FAIL(PyExc_ValueError, "tables is empty; a group needs at least 1");
    self->handles = (qrt_table **)PyMem_Calloc((size_t)count, sizeof(qrt_table *));
    if (!self->handles)
        return PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *table = PyTuple_GetItem(self->tables, i);
        if (!check_table(table, "each of tables"))
            return false;
        self->handles[i] = table_of(table);
    }
    self->ops.tables = self->handles;
    self->ops.table_count = (size_t)count;
    return true;
}

static PyObject *group_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    PyObject *tables;
    if (!PARSE_TUPLE(group_doc, &tables))
        return NULL;
    AUTO_OBJECT self = PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    group_object *group = (group_object *)self;
    group->tables = PySequence_Tuple(tables);
    return group->tables && collect_handles(group) ? Py_NewRef(self) : NULL;
}

static void group_dealloc(PyObject *self)
{
    group_object *group = (group_object *)self;
    op_cache_clear(&group->ops);
    PyMem_Free((void *)group->handles);
    Py_XDECREF(group->tables);
    free_object(self);
}

static PyObject *group_call(PyObject *self, TUPLE_PARAMETERS)
{
    lookup_arguments a = {0};
    if (!PARSE_TUPLE("TableGroup.__call__" CALL_SIGNATURE, BAG_ARGUMENTS(a)))
        return NULL;
    return run_lookup(&((group_object *)self)->ops, LOOKUP_BAGS, true, &a);
}

static const char warm_up_doc[] =
    "warm_up($self, /, " CALL_PARAMETERS ")\n--\n\n"
    "Plans, compiles and uploads for calls like this one, so that none of them has to.\n\n"
    "Under 'auto' it readies the CPU, and the devices that a large batch would use.";

static PyObject *warm_up(PyObject *self, FASTCALL_PARAMETERS)
{
    lookup_arguments a = {.only_warms_up = true};
    if (!PARSE_FASTCALL(warm_up_doc, BAG_ARGUMENTS(a)))
        return NULL;
    return run_lookup(&((group_object *)self)->ops, LOOKUP_BAGS, true, &a);
}

static const char plan_doc[] = "plan($self, /)\n--\n\n"
                               "Where 'auto' would now pool each table, for a large batch.";

static PyObject *plan(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    op_cache *ops = &((group_object *)self)->ops;
    AUTO_OP op = NULL;
    qrt_stream *stream = op_cache_latest(ops, &op) ? stream_on("auto") : NULL;
    qrt_table_plan *made = NULL;
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_table_group_plan(stream, op, &made)))
        return NULL;
    return adopt_table_plan(made, ops->table_count);
}

static bool to_lookups(PyObject *given, size_t count, double **out)
{
    AUTO_OBJECT lookups = PySequence_Tuple(given);
    if (!lookups)
        return false;
    if ((size_t)PyTuple_Size(lookups) != count)
        return FAIL(PyExc_ValueError, "lookups has %zd entries for %zu tables",
                    PyTuple_Size(lookups), count);
    *out = PyMem_Calloc(count, sizeof **out);
    if (!*out)
        return PyErr_NoMemory() != NULL;
    for (size_t i = 0; i < count; i++)
        if (!to_double(PyTuple_GetItem(lookups, (Py_ssize_t)i), "each of lookups", &(*out)[i]))
            return false;
    return true;
}

static const char spread_doc[] =
    "spread($self, /, lookups=None)\n--\n\n"
    "Has 'auto' spread the tables over all GPUs, even if one could hold them.\n\n"
    "`lookups` gives each table's mean number in a sample, which is otherwise counted in the\n"
    "first batch. Call it before the group runs, since a table stays on the GPU that has it.";

static PyObject *spread(PyObject *self, FASTCALL_PARAMETERS)
{
    op_cache *ops = &((group_object *)self)->ops;
    op_cache fresh = {.tables = ops->tables, .table_count = ops->table_count, .spreads = true};
    PyObject *lookups;
    AUTO_OP checked = NULL;
    const bool ok = PARSE_FASTCALL(spread_doc, &lookups) &&
                    (!lookups || to_lookups(lookups, ops->table_count, &fresh.lookups)) &&
                    op_cache_latest(&fresh, &checked);
    op_cache_clear(ok ? ops : &fresh);
    if (!ok)
        return NULL;
    *ops = fresh;
    return Py_NewRef(Py_None);
}

static PyObject *get_tables(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(((group_object *)self)->tables);
}

static PyObject *get_dim(PyObject *self, void *Py_UNUSED(closure))
{
    const op_cache *ops = &((group_object *)self)->ops;
    int64_t dim = 0;
    for (size_t i = 0; i < ops->table_count; i++)
        dim += qrt_table_describe(ops->tables[i])->dim;
    return PyLong_FromLongLong(dim);
}

static PyObject *group_repr(PyObject *self)
{
    return PyUnicode_FromFormat("qrt.TableGroup(%R)", ((group_object *)self)->tables);
}

static const char reduce_doc[] = "__reduce__($self, /)\n--\n\nPickles the tables.";

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue("O(O)", Py_TYPE(self), ((group_object *)self)->tables);
}

bool add_table_group(PyObject *module)
{
    static PyMethodDef methods[] = {
        FASTCALL_METHOD(warm_up),
        NOARGS_METHOD(plan),
        FASTCALL_METHOD(spread),
        METHOD("__reduce__", reduce, METH_NOARGS),
        {0},
    };
    static PyGetSetDef properties[] = {
        {"tables", get_tables, .doc = "The tables, as a tuple."},
        {"dim", get_dim, .doc = "The sum of their dims: the width of a result."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)group_doc}, {Py_tp_new, group_new},
        {Py_tp_dealloc, group_dealloc}, {Py_tp_call, group_call},
        {Py_tp_repr, group_repr},       {Py_tp_methods, methods},
        {Py_tp_getset, properties},     {0},
    };
    static PyType_Spec spec = {"qrt.TableGroup", sizeof(group_object), 0, Py_TPFLAGS_IMMUTABLETYPE,
                               slots};
    static PyTypeObject *group_type;
    return add_type(module, &spec, NULL, &group_type);
}

/* qrt.Delta and qrt.TableVersion. */
#include "table.h"
#include "tensor.h"

typedef struct delta_object {
    PyObject_HEAD
    qrt_delta *handle;
} delta_object;

static PyTypeObject *delta_type, *version_type;

static qrt_delta *delta_of(PyObject *delta)
{
    return ((delta_object *)delta)->handle;
}

bool to_delta(PyObject *value, const qrt_delta **out)
{
    if (!Py_IS_TYPE(value, delta_type)) {
        raise_wrong_type("delta", "a qrt.Delta, as from qrt.Delta.load()", value);
        return false;
    }
    *out = delta_of(value);
    return true;
}

PyObject *new_version(qrt_table_version version)
{
    return PyObject_CallFunction((PyObject *)version_type, "((KK))",
                                 (unsigned long long)version.updates,
                                 (unsigned long long)version.digest);
}

static PyObject *adopt_delta(qrt_delta *delta)
{
    delta_object *self = (delta_object *)PyType_GenericAlloc(delta_type, 0);
    if (self)
        self->handle = delta;
    else
        qrt_delta_release(delta);
    return (PyObject *)self;
}

static void delta_dealloc(PyObject *self)
{
    qrt_delta_release(delta_of(self));
    free_object(self);
}

static const char between_doc[] =
    "between(base, result, name='table')\n--\n\n"
    "What turns the Table `base` into `result`. It is quick if `result` was made from `base`.\n\n"
    "`name` says which table of a model or a file it is for.";

static PyObject *between(PyObject *Py_UNUSED(type), FASTCALL_PARAMETERS)
{
    PyObject *base, *result, *name;
    const char *text = NULL;
    qrt_delta *delta;
    if (!PARSE_FASTCALL(between_doc, &base, &result, &name) || !check_table(base, "base") ||
        !check_table(result, "result") || !to_text(name, "name", &text) ||
        !SUCCEEDED_WITHOUT_GIL(qrt_delta_between(table_of(base), table_of(result), text, &delta)))
        return NULL;
    return adopt_delta(delta);
}

static const char load_doc[] =
    "load(path)\n--\n\nReads a file that save() or `qrt diff` wrote, and verifies it.";

static PyObject *load(PyObject *Py_UNUSED(type), FASTCALL_PARAMETERS)
{
    PyObject *path;
    AUTO_OBJECT encoded = NULL;
    if (!PARSE_FASTCALL(load_doc, &path) || !PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    const char *file = PyBytes_AsString(encoded);
    qrt_delta *delta;
    return SUCCEEDED_WITHOUT_GIL(qrt_delta_load(file, &delta)) ? adopt_delta(delta) : NULL;
}

static const char save_doc[] =
    "save($self, /, path)\n--\n\n"
    "Writes the delta to a safetensors file, which appears whole or not at all.";

static PyObject *save(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *path;
    AUTO_OBJECT encoded = NULL;
    if (!PARSE_FASTCALL(save_doc, &path) || !PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    const char *file = PyBytes_AsString(encoded);
    return SUCCEEDED_WITHOUT_GIL(qrt_delta_save(delta_of(self), file)) ? Py_NewRef(Py_None) : NULL;
}

#define DELTA_PROPERTY(name, value)                                                                \
    static PyObject *get_##name(PyObject *self, void *Py_UNUSED(closure))                          \
    {                                                                                              \
        const qrt_delta_info *info = qrt_delta_describe(delta_of(self));                           \
        return (value);                                                                            \
    }

DELTA_PROPERTY(name, PyUnicode_FromString(info->name))
DELTA_PROPERTY(base, new_version(info->base))
DELTA_PROPERTY(result, new_version(info->result))
DELTA_PROPERTY(ids, new_numpy_vector(QRT_INT64, info->ids, qrt_table_describe(info->rows)->rows))
DELTA_PROPERTY(rows, adopt_table(qrt_table_retain(info->rows)))
DELTA_PROPERTY(removed, new_numpy_vector(QRT_INT64, info->removed, info->removed_count))

static PyObject *delta_repr(PyObject *self)
{
    const qrt_delta_info *info = qrt_delta_describe(delta_of(self));
    return PyUnicode_FromFormat("<qrt.Delta for '%s': %lld rows, %lld removed keys>", info->name,
                                (long long)qrt_table_describe(info->rows)->rows,
                                (long long)info->removed_count);
}

static bool add_version_type(PyObject *module)
{
    static PyStructSequence_Field fields[] = {
        {"updates", "How many updates led to it."},
        {"digest", "A 64-bit hash of its rows, and of its mapping or keys."},
        {0},
    };
    static PyStructSequence_Desc description = {
        "qrt.TableVersion", "Names a version of a table, in any process.", fields, 2};
    version_type = PyStructSequence_NewType(&description);
    return version_type && PyModule_AddType(module, version_type) == 0;
}

bool add_delta(PyObject *module)
{
    static const char doc[] = "Turns one version of a table into another.\n\n"
                              "Make one with Delta.between() or load(), and give it to the apply() "
                              "of a Table, a Model or a LiveModel.";
    static PyMethodDef methods[] = {
        METHOD("between", between, FASTCALL | METH_STATIC),
        METHOD("load", load, FASTCALL | METH_STATIC),
        FASTCALL_METHOD(save),
        {0},
    };
    static PyGetSetDef properties[] = {
        {"name", get_name, .doc = "The name of the table that it is for."},
        {"base", get_base, .doc = "The TableVersion that it applies to."},
        {"result", get_result, .doc = "The TableVersion that it leads to."},
        {"ids", get_ids, .doc = "The key, or else the number, of each changed or added row."},
        {"rows", get_rows, .doc = "Those rows, as a Table."},
        {"removed", get_removed, .doc = "The keys that it removes."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)doc}, {Py_tp_dealloc, delta_dealloc}, {Py_tp_repr, delta_repr},
        {Py_tp_methods, methods}, {Py_tp_getset, properties},     {0},
    };
    static PyType_Spec spec = {"qrt.Delta", sizeof(delta_object), 0,
                               Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return add_version_type(module) && add_type(module, &spec, NULL, &delta_type);
}

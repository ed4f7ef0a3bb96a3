/* qrt.TablePlan, plans for described machines, and the devices' budgets. */
#include "table.h"

#include <string.h>

typedef struct plan_object {
    PyObject_HEAD
    qrt_table_plan *handle;
    size_t table_count;
} plan_object;

static PyTypeObject *plan_type;

PyObject *adopt_table_plan(qrt_table_plan *plan, size_t table_count)
{
    plan_object *self = (plan_object *)PyType_GenericAlloc(plan_type, 0);
    if (!self) {
        qrt_table_plan_release(plan);
        return NULL;
    }
    self->handle = plan;
    self->table_count = table_count;
    return (PyObject *)self;
}

static void plan_dealloc(PyObject *self)
{
    qrt_table_plan_release(((plan_object *)self)->handle);
    free_object(self);
}

static PyObject *plan_repr(PyObject *self)
{
    const char *text = qrt_table_plan_text(((plan_object *)self)->handle);
    return PyUnicode_FromStringAndSize(text, (Py_ssize_t)strlen(text) - 1); /* Less the newline. */
}

static PyObject *get_devices(PyObject *self, void *Py_UNUSED(closure))
{
    const plan_object *plan = (plan_object *)self;
    AUTO_OBJECT names = PyTuple_New((Py_ssize_t)plan->table_count);
    for (size_t i = 0; names && i < plan->table_count; i++) {
        const int gpu = qrt_table_plan_gpu(plan->handle, i);
        PyObject *name =
            gpu < 0 ? PyUnicode_FromString("cpu") : PyUnicode_FromFormat("opencl:%d", gpu);
        if (!name || PyTuple_SetItem(names, (Py_ssize_t)i, name) < 0)
            return NULL;
    }
    return Py_XNewRef(names);
}

/* Floats too, since sizes are often written as 24e9. */
static bool to_byte_count(PyObject *value, const char *name, uint64_t *out)
{
    double bytes = 0;
    if (!value)
        return true;
    if (!to_double(value, name, &bytes))
        return false;
    if (!(bytes >= 0 && bytes <= 0x1p62))
        return FAIL(PyExc_ValueError, "%s is %R; it must be 0 to 2**62 bytes", name, value);
    *out = (uint64_t)bytes;
    return true;
}

static bool to_described_table(PyObject *value, qrt_described_table *table)
{
    AUTO_OBJECT fields = PySequence_Check(value) ? PySequence_Tuple(value) : NULL;
    if (!fields || PyTuple_Size(fields) != 4)
        return !PyErr_Occurred() &&
               FAIL(PyExc_TypeError, "a table is %R; it must be (rows, dim, bits, lookups)", value);
    return to_int64(PyTuple_GetItem(fields, 0), "rows", &table->rows) &&
           to_int64(PyTuple_GetItem(fields, 1), "dim", &table->dim) &&
           to_table_dtype(PyTuple_GetItem(fields, 2), NULL, &table->dtype) &&
           to_double(PyTuple_GetItem(fields, 3), "lookups", &table->lookups);
}

static bool to_described_gpus(PyObject *sizes, PyObject *budget, qrt_described_gpu *gpus)
{
    uint64_t bytes = QRT_DEFAULT_BUDGET;
    if (!to_byte_count(budget, "budget", &bytes))
        return false;
    if (PyTuple_Size(sizes) > QRT_MAX_GPUS)
        return FAIL(PyExc_ValueError, "there are %zd GPUs; the limit is %d", PyTuple_Size(sizes),
                    QRT_MAX_GPUS);
    for (Py_ssize_t i = 0; i < PyTuple_Size(sizes); i++) {
        gpus[i] =
            (qrt_described_gpu){.budget_bytes = bytes ? bytes : 1}; /* No table is so small. */
        if (!to_byte_count(PyTuple_GetItem(sizes, i), "a GPU's memory", &gpus[i].memory_bytes))
            return false;
    }
    return true;
}

static const char plan_tables_doc[] =
    "plan_tables(tables, gpus, *, budget=None)\n--\n\n"
    "Plans where tables would lie on any machine, without making them.\n\n"
    "Each table is (rows, dim, bits, lookups in a sample), and each GPU the bytes of its memory.\n"
    "`budget` is how many of those the tables may take, by default 85%.";

static PyObject *plan_tables(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *given_tables, *given_gpus, *budget;
    if (!PARSE_FASTCALL(plan_tables_doc, &given_tables, &given_gpus, &budget))
        return NULL;
    AUTO_OBJECT tables = PySequence_Tuple(given_tables);
    AUTO_OBJECT sizes = tables ? PySequence_Tuple(given_gpus) : NULL;
    qrt_described_gpu gpus[QRT_MAX_GPUS];
    if (!sizes || !to_described_gpus(sizes, budget, gpus))
        return NULL;
    const size_t count = (size_t)PyTuple_Size(tables), gpu_count = (size_t)PyTuple_Size(sizes);
    qrt_described_table *described = PyMem_Calloc(count, sizeof *described);
    if (!described)
        return PyErr_NoMemory();
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++)
        ok = to_described_table(PyTuple_GetItem(tables, (Py_ssize_t)i), &described[i]);
    qrt_table_plan *plan = NULL;
    ok = ok &&
         SUCCEEDED_WITHOUT_GIL(qrt_table_plan_create(described, count, gpus, gpu_count, &plan));
    PyMem_Free(described);
    return ok ? adopt_table_plan(plan, count) : NULL;
}

static const char set_table_budget_doc[] =
    "set_table_budget(nbytes, device=None)\n--\n\n"
    "Limits what tables may take of 'opencl:N', or by default of each OpenCL device.\n\n"
    "None restores the default, 85% of the device's memory. Tables that are already there stay.";

static PyObject *set_table_budget(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *given, *device;
    uint64_t bytes = QRT_DEFAULT_BUDGET;
    const char *name = NULL;
    if (!PARSE_FASTCALL(set_table_budget_doc, &given, &device) ||
        !to_byte_count(unless_none(given), "nbytes", &bytes) || !to_text(device, "device", &name))
        return NULL;
    qrt_context *context = shared_context();
    if (!context || !SUCCEEDED_WITHOUT_GIL(qrt_device_set_table_budget(context, name, bytes)))
        return NULL;
    return Py_NewRef(Py_None);
}

bool add_table_plan(PyObject *module)
{
    static PyMethodDef functions[] = {
        FASTCALL_METHOD(plan_tables), FASTCALL_METHOD(set_table_budget), {0}};
    static PyGetSetDef properties[] = {
        {"devices", get_devices, .doc = "For each table, 'cpu' or 'opencl:N'."}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, "Which device pools each table of a group. It prints as a line for each."},
        {Py_tp_dealloc, plan_dealloc},
        {Py_tp_repr, plan_repr},
        {Py_tp_getset, properties},
        {0},
    };
    static PyType_Spec spec = {"qrt.TablePlan", sizeof(plan_object), 0,
                               Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return add_type(module, &spec, NULL, &plan_type) &&
           PyModule_AddFunctions(module, functions) == 0;
}

/* The module qrt._qrt. */
#include "binding.h"

bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpecWithBases(spec, (PyObject *)base);
    return *type && PyModule_AddType(module, *type) == 0;
}

void free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    freefunc free_memory = PyType_GetSlot(type, Py_tp_free);
    free_memory(self);
    Py_DECREF(type);
}

PyObject *interop(const char *function)
{
    /* Imported on first use, so that the commands start without NumPy. */
    static PyObject *module;
    if (!module)
        module = PyImport_ImportModule("qrt._interop");
    /* The module keeps the function alive. */
    AUTO_OBJECT callable = module ? PyObject_GetAttrString(module, function) : NULL;
    return callable;
}

PyMODINIT_FUNC PyInit__qrt(void);

PyMODINIT_FUNC PyInit__qrt(void)
{
    static PyModuleDef definition = {
        PyModuleDef_HEAD_INIT,
        .m_name = "qrt._qrt",
        .m_doc = "The C extension behind the package qrt.",
        .m_size = -1,
    };
#define LIST_PART(name) add_##name,
    static bool (*const parts[])(PyObject *) = {BINDING_PARTS(LIST_PART)};

    AUTO_OBJECT module = PyModule_Create(&definition);
    if (!module || PyModule_AddStringConstant(module, "__version__", qrt_version()) < 0)
        return NULL;
    for (size_t i = 0; i < COUNTOF(parts); i++)
        if (!parts[i](module))
            return NULL;
    return Py_NewRef(module);
}

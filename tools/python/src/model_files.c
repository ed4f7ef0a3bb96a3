/* qrt.load() and Model.save(). */
#include "model.h"

static const char load_doc[] =
    "load(path, *, mmap=False)\n--\n\n"
    "Reads a Model that save() wrote. With `mmap` its tables are mapped, as in Table.load().";

static qrt_status load_model(const char *path, bool mapped, qrt_model **out)
{
    qrt_file *file = NULL;
    qrt_status status = (mapped ? qrt_file_open_mapped : qrt_file_open)(path, &file);
    if (status == QRT_OK)
        status = qrt_file_read_model(file, out);
    qrt_file_release(file);
    return status;
}

static PyObject *load(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *path, *map;
    bool mapped = false;
    AUTO_OBJECT encoded = NULL;
    if (!PARSE_FASTCALL(load_doc, &path, &map) || !to_bool(map, &mapped) ||
        !PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    const char *file = PyBytes_AsString(encoded);
    qrt_model *model = NULL;
    return SUCCEEDED_WITHOUT_GIL(load_model(file, mapped, &model)) ? adopt_model(model) : NULL;
}

const char save_model_doc[] =
    "save($self, /, path)\n--\n\n"
    "Writes the model to one safetensors file, which appears whole or not at all.";

PyObject *save_model(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *path;
    AUTO_OBJECT encoded = NULL;
    if (!PARSE_FASTCALL(save_model_doc, &path) || !PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    const char *file = PyBytes_AsString(encoded);
    return SUCCEEDED_WITHOUT_GIL(qrt_model_save(model_of(self), file)) ? Py_NewRef(Py_None) : NULL;
}

bool add_model_files(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(load), {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}

/* qrt.load() and Model.save(). */
#include "../../lib/common/stores.h"
#include "model.h"
#include "row_cache.h"

static const char load_doc[] =
    "load(path, *, mmap=False, cache_bytes=None, cache=None, store=None)\n--\n\n"
    "Reads a Model that save() wrote. `mmap` and the cache are as in Table.load().\n\n"
    "`store` is the URL for the tables that the file refers to by name. The cache is then theirs.";

static qrt_status load_model(const char *path, bool mapped, qrt_row_cache *cache, const char *url,
                             qrt_model **out)
{
    if (url && !mapped)
        return IF_VALKEY(
            qrt_valkey_load_model(path, url, QRT_PARAMS(qrt_valkey_params, .cache = cache), out));
    qrt_file *file = NULL;
    qrt_status status = open_for_tables(path, mapped, cache, &file);
    if (status == QRT_OK)
        status = qrt_file_read_model(file, out);
    qrt_file_release(file);
    return status;
}

static PyObject *load(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *path, *map, *cache_bytes, *shared, *store;
    const char *url = NULL;
    AUTO_CACHE cache = NULL;
    bool mapped = false;
    AUTO_OBJECT encoded = NULL;
    if (!PARSE_FASTCALL(load_doc, &path, &map, &cache_bytes, &shared, &store) ||
        !to_text(store, "store", &url) || !to_row_cache(cache_bytes, shared, url, &cache) ||
        !to_bool(map, &mapped) || !PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    const char *file = PyBytes_AsString(encoded);
    qrt_model *model = NULL;
    return SUCCEEDED_WITHOUT_GIL(load_model(file, mapped, cache, url, &model)) ? adopt_model(model)
                                                                               : NULL;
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

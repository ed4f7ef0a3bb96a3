#include "row_cache.h"

#include "../../lib/common/stores.h"
#include "table.h"

typedef struct cache_object {
    PyObject_HEAD
    qrt_row_cache *handle;
} cache_object;

static PyTypeObject *cache_type;

static bool new_cache(PyObject *bytes, const char *name, qrt_row_cache **out)
{
    int64_t count = DEFAULT_CACHE_BYTES;
    return to_int64(bytes, name, &count) &&
           (count >= 0 || FAIL(PyExc_ValueError, "%s is %R; it must be at least 0", name, bytes)) &&
           succeeded(qrt_row_cache_create((size_t)count, out));
}

bool to_row_cache(PyObject *bytes, PyObject *cache, bool needed, qrt_row_cache **out)
{
    if (bytes && cache)
        return FAIL(PyExc_TypeError, "give 'cache_bytes' or 'cache', not both");
    if (!cache)
        return (!bytes && !needed) || new_cache(bytes, "cache_bytes", out);
    if (!Py_IS_TYPE(cache, cache_type)) {
        raise_wrong_type("cache", "a qrt.RowCache", cache);
        return false;
    }
    *out = qrt_row_cache_retain(((cache_object *)cache)->handle);
    return true;
}

qrt_status open_for_tables(const char *path, bool mapped, qrt_row_cache *cache, qrt_file **out)
{
    if (mapped && cache)
        return qrt_report_error(QRT_ERR_ARGUMENT, "give 'mmap', or a cache or a store, not both");
    return mapped ? qrt_file_open_mapped(path, out)
                  : qrt_file_open_with(path, QRT_PARAMS(qrt_file_params, .cache = cache), out);
}

/* For times whose default the library spells as zero. */
static bool to_seconds(PyObject *value, const char *name, double *out)
{
    return to_double(value, name, out) &&
           (!value || *out > 0 ||
            FAIL(PyExc_ValueError, "%s is %R; it must be positive", name, value));
}

const char connect_table_doc[] =
    "connect(url, name='table', *, cache_bytes=None, cache=None, deadline=None, "
    "poll_interval=None)\n--\n\n"
    "Opens a table that `qrt push` uploaded to Valkey or Redis, at 'redis://HOST:PORT'.\n\n"
    "Its hot rows are kept in a cache of `cache_bytes` (default 256 MiB), or in a RowCache that\n"
    "tables share. A lookup fails if the store takes longer than `deadline` seconds (default 2).\n"
    "It looks for updated rows every `poll_interval` seconds (default 0.25).";

PyObject *connect_table(PyObject *Py_UNUSED(type), FASTCALL_PARAMETERS)
{
    PyObject *url, *name, *cache_bytes, *shared, *deadline, *poll_interval;
    const char *url_text = NULL, *name_text = "table";
    qrt_valkey_params params = {.size = sizeof params};
    AUTO_CACHE cache = NULL;
    if (!PARSE_FASTCALL(connect_table_doc, &url, &name, &cache_bytes, &shared, &deadline,
                        &poll_interval) ||
        !to_text(url, "url", &url_text) || !to_text(name, "name", &name_text) ||
        !to_seconds(deadline, "deadline", &params.deadline_seconds) ||
        !to_seconds(poll_interval, "poll_interval", &params.poll_seconds) ||
        !to_row_cache(cache_bytes, shared, true, &cache))
        return NULL;
    params.cache = cache;
    qrt_table *table = NULL;
    if (!SUCCEEDED_WITHOUT_GIL(IF_VALKEY(qrt_valkey_connect(url_text, name_text, &params, &table))))
        return NULL;
    return adopt_table(table);
}

PyObject *get_cache_stats(PyObject *self, void *Py_UNUSED(closure))
{
    const qrt_row_source *source = qrt_table_source(table_of(self));
    qrt_row_source_stats s;
    if (!source)
        Py_RETURN_NONE;
    if (!succeeded(qrt_row_source_read_stats(source, &s)))
        return NULL;
    typedef unsigned long long count;
    return Py_BuildValue("{sKsKsKsKsKsdsd}", "hits", (count)s.hits, "misses", (count)s.misses,
                         "rows_fetched", (count)s.rows_fetched, "fetches", (count)s.fetches,
                         "failed_fetches", (count)s.failed_fetches, "fetch_seconds",
                         s.fetch_seconds, "longest_fetch_seconds", s.longest_fetch_seconds);
}

PyObject *get_is_outdated(PyObject *self, void *Py_UNUSED(closure))
{
    const qrt_row_source *source = qrt_table_source(table_of(self));
    qrt_row_source_stats stats = {0};
    return !source || succeeded(qrt_row_source_read_stats(source, &stats))
               ? PyBool_FromLong(stats.is_outdated)
               : NULL;
}

PyObject *get_location(PyObject *self, void *Py_UNUSED(closure))
{
    const qrt_row_source_params *source = qrt_row_source_describe(qrt_table_source(table_of(self)));
    return source && source->location ? PyUnicode_DecodeFSDefault(source->location)
                                      : Py_NewRef(Py_None);
}

static const char push_doc[] =
    "push(path, url, *, table=None, name=None, deadline=None)\n--\n\n"
    "Uploads the tables of a file to Valkey or Redis, or applies a delta file, as `qrt push` does.";

/* Lets Ctrl-C stop the push. `user` holds the thread's state while it is without the GIL. */
static bool check_signals(void *user, const char *Py_UNUSED(name), uint64_t Py_UNUSED(done),
                          uint64_t Py_UNUSED(found), uint64_t Py_UNUSED(total))
{
    PyThreadState **thread = user;
    PyEval_RestoreThread(*thread);
    const bool goes_on = PyErr_CheckSignals() == 0;
    *thread = PyEval_SaveThread();
    return goes_on;
}

static PyObject *push(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *path, *url, *table, *name, *deadline;
    PyThreadState *thread = NULL;
    qrt_push_params params = {.size = sizeof params, .progress = check_signals, .user = &thread};
    const char *url_text = NULL;
    AUTO_OBJECT encoded = NULL;
    if (!PARSE_FASTCALL(push_doc, &path, &url, &table, &name, &deadline) ||
        !PyUnicode_FSConverter(path, (void *)&encoded) || !to_text(url, "url", &url_text) ||
        !to_text(table, "table", &params.table) || !to_text(name, "name", &params.name) ||
        !to_seconds(deadline, "deadline", &params.deadline_seconds))
        return NULL;
    const char *file = PyBytes_AsString(encoded);
    thread = PyEval_SaveThread();
    const qrt_status status = IF_VALKEY(qrt_valkey_push(file, url_text, &params));
    PyEval_RestoreThread(thread);
    return !PyErr_Occurred() && succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static const char cache_doc[] =
    "RowCache(nbytes)\n--\n\n"
    "A budget of host memory for the hot rows of any number of tables.\n\n"
    "Pass it as `cache` to Table.load(), Table.connect() or qrt.load().";

static PyObject *cache_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    PyObject *bytes;
    if (!PARSE_TUPLE(cache_doc, &bytes))
        return NULL;
    AUTO_OBJECT object = PyType_GenericAlloc(type, 0);
    return object && new_cache(bytes, "nbytes", &((cache_object *)object)->handle)
               ? Py_NewRef(object)
               : NULL;
}

static void cache_dealloc(PyObject *object)
{
    qrt_row_cache_release(((cache_object *)object)->handle);
    free_object(object);
}

bool add_row_cache(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(push), {0}};
    static PyType_Slot slots[] = {{Py_tp_doc, (void *)cache_doc},
                                  {Py_tp_new, cache_new},
                                  {Py_tp_dealloc, cache_dealloc},
                                  {0}};
    static PyType_Spec spec = {"qrt.RowCache", sizeof(cache_object), 0, Py_TPFLAGS_IMMUTABLETYPE,
                               slots};
    return add_type(module, &spec, NULL, &cache_type) &&
           PyModule_AddFunctions(module, functions) == 0;
}

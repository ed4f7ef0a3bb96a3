#include "io/json.h"

#include "core/float_mode.h"
#include "core/memory.h"

static _Thread_local bool is_parsing, allocation_failed;

/* Jansson's lexer goes on without the bytes that it could not keep, and may then overrun a string.
 * So after one failure, the rest of that parse's allocations fail too. */
void *qrt_jansson_malloc(size_t bytes)
{
    void *memory = is_parsing && allocation_failed ? NULL : malloc(bytes);
    allocation_failed |= !memory;
    return memory;
}

#include <string.h>

qrt_status qrt_json_check_size(const char *text, size_t bytes, const char *what)
{
    if (bytes > QRT_MAX_JSON_BYTES)
        return qrt_fail(QRT_ERR_FORMAT, "the %s has %zu bytes; the limit is %zu", what, bytes,
                        QRT_MAX_JSON_BYTES);
    /* A parsed value takes up to a hundred times its text, and follows one of these marks. */
    size_t values = 0;
    for (size_t i = 0; i < bytes; i++)
        values += text[i] == ',' || text[i] == '[' || text[i] == '{';
    if (values > QRT_MAX_JSON_VALUES)
        return qrt_fail(QRT_ERR_FORMAT, "the %s has %zu values; the limit is %zu", what, values,
                        QRT_MAX_JSON_VALUES);
    return QRT_OK;
}

qrt_status qrt_json_check_utf8(const char *what, const char *text)
{
    json_error_t error = {0}; /* Jansson leaves its code unset when memory runs out. */
    json_t *copy = json_pack_ex(&error, 0, "s", text);
    const bool made = copy != NULL;
    json_decref(copy);
    if (!made && json_error_code(&error) == json_error_invalid_utf8)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s must be UTF-8", what);
    return made ? QRT_OK : qrt_fail_memory();
}

size_t qrt_json_mark_bytes(const char *text, size_t bytes)
{
    return bytes >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

qrt_status qrt_json_parse(const char *text, size_t bytes, const char *what, json_t **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    QRT_TRY(qrt_json_check_size(text, bytes, what));
    json_error_t error = {0};
    allocation_failed = false;
    is_parsing = true;
    json_t *root = json_loadb(text, bytes, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    is_parsing = false;
    /* Most failed allocations leave no text. */
    if (allocation_failed ||
        (!root && (!error.text[0] || json_error_code(&error) == json_error_out_of_memory))) {
        json_decref(root);
        return qrt_fail_memory();
    }
    if (!root)
        return qrt_fail(QRT_ERR_FORMAT, "the %s is damaged at its byte %d: %s", what,
                        error.position, error.text);
    if (!json_is_object(root)) {
        json_decref(root);
        return qrt_fail(QRT_ERR_FORMAT, "the %s is not a JSON object", what);
    }
    *out = root;
    return QRT_OK;
}

bool qrt_json_blame_memory(const json_error_t *error, const char *what)
{
    const bool ran_out = allocation_failed || json_error_code(error) == json_error_out_of_memory;
    if (ran_out)
        qrt_set_error("out of memory");
    else
        qrt_set_error("%s is not valid: %s", what, error->text);
    return ran_out;
}

bool qrt_json_read_sizes(const json_t *array, size_t count, int64_t *sizes)
{
    if (!json_is_array(array) || json_array_size(array) != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *size = json_array_get(array, i);
        sizes[i] = json_integer_value(size);
        if (!json_is_integer(size) || sizes[i] < 0)
            return false;
    }
    return true;
}

json_t *qrt_json_unless(int failed, json_t *value)
{
    if (!failed)
        return value;
    json_decref(value);
    return NULL;
}

json_t *qrt_json_from_sizes(const int64_t *sizes, size_t count)
{
    json_t *array = json_array();
    int failed = 0;
    for (size_t i = 0; i < count; i++)
        failed |= json_array_append_new(array, json_integer(sizes[i]));
    return qrt_json_unless(failed, array);
}

char *qrt_json_print(json_t *value, size_t *bytes)
{
    /* Not json_dumps(): the app may have given Jansson an allocator that free() does not match. */
    *bytes = value ? json_dumpb(value, NULL, 0, JSON_COMPACT) : 0;
    char *text = *bytes ? qrt_malloc(*bytes, 1) : NULL;
    if (text && json_dumpb(value, text, *bytes, JSON_COMPACT) != *bytes) {
        free(text);
        text = NULL;
    }
    json_decref(value);
    return text;
}

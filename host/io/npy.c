#include "io/npy.h"

#include "core/memory.h"
#include "core/text.h"

#include <errno.h>
#include <string.h>

enum { MAX_HEADER_BYTES = 1 << 20 };

/* The header is a Python dictionary with these three keys. */
typedef struct header {
    char descr[32];
    bool fortran_order;
    int64_t shape[QRT_MAX_FILE_RANK];
    int rank;
} header;

static const struct {
    const char *code;
    qrt_dtype dtype;
} dtypes[] = {
    {"f2", QRT_FLOAT16}, {"f4", QRT_FLOAT32}, {"f8", QRT_FLOAT64}, {"u1", QRT_UINT8},
    {"i1", QRT_INT8},    {"i4", QRT_INT32},   {"i8", QRT_INT64},   {"b1", QRT_BOOL},
};

static void skip_spaces(const char **at)
{
    *at += strspn(*at, " \t\r\n");
}

/* Each of these moves past what it recognises. */
static bool take(const char **at, const char *token)
{
    skip_spaces(at);
    if (strncmp(*at, token, strlen(token)) != 0)
        return false;
    *at += strlen(token);
    return true;
}

static bool take_string(const char **at, char *text, size_t capacity)
{
    if (!take(at, "'") && !take(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end || (size_t)(end - *at) >= capacity)
        return false;
    memcpy(text, *at, (size_t)(end - *at));
    text[end - *at] = '\0';
    *at = end + 1;
    return true;
}

static bool take_bool(const char **at, bool *value)
{
    *value = take(at, "True");
    return *value || take(at, "False");
}

static bool take_shape(const char **at, header *h)
{
    if (!take(at, "("))
        return false;
    for (h->rank = 0; !take(at, ")");) {
        if (h->rank == QRT_MAX_FILE_RANK || **at < '0' || **at > '9')
            return false;
        char *end = NULL;
        errno = 0;
        h->shape[h->rank++] = strtoimax(*at, &end, 10);
        if (errno)
            return false;
        *at = end + (*end == 'L'); /* Python 2 marked its long integers. */
        if (!take(at, ","))
            return take(at, ")");
    }
    return true;
}

static qrt_status parse_header(const char *text, header *h)
{
    const char *at = text;
    bool has_descr = false, has_order = false, has_shape = false, good = take(&at, "{");
    while (good && !take(&at, "}")) {
        char key[16];
        if (!take_string(&at, key, sizeof key) || !take(&at, ":"))
            good = false;
        else if (strcmp(key, "descr") == 0 && take(&at, "["))
            return qrt_fail(QRT_ERR_FORMAT, "this is an array of records; save the field that "
                                            "holds the weights with numpy.save()");
        else if (strcmp(key, "descr") == 0)
            good = has_descr = take_string(&at, h->descr, sizeof h->descr);
        else if (strcmp(key, "fortran_order") == 0)
            good = has_order = take_bool(&at, &h->fortran_order);
        else
            good = has_shape = strcmp(key, "shape") == 0 && take_shape(&at, h);
        good = good && (take(&at, ",") || *at == '}');
    }
    if (!good || !has_descr || !has_order || !has_shape)
        return qrt_fail(QRT_ERR_FORMAT, "the npy header is damaged at its byte %td", at - text);
    return QRT_OK;
}

static qrt_status read_header(const qrt_source *source, header *h, uint64_t *end)
{
    enum { MAGIC_BYTES = 6 };
    uint8_t version[2];
    QRT_TRY(qrt_source_read(source, MAGIC_BYTES, version, sizeof version));
    if (version[0] < 1 || version[0] > 3)
        return qrt_fail(QRT_ERR_FORMAT, "the npy version is %d.%d; qrt reads 1 to 3", version[0],
                        version[1]);
    uint32_t length = 0;
    const size_t length_bytes = version[0] == 1 ? 2 : 4;
    const uint64_t start = MAGIC_BYTES + sizeof version + length_bytes;
    QRT_TRY(qrt_source_read(source, start - length_bytes, &length, length_bytes));
    *end = start + length;

    char *text = NULL;
    qrt_status status = qrt_source_read_header(source, start, length, MAX_HEADER_BYTES, &text);
    if (status == QRT_OK)
        status = parse_header(text, h);
    free(text);
    return status;
}

qrt_status qrt_npy_parse(const qrt_source *source, qrt_catalog *catalog)
{
    header h = {0};
    uint64_t data_start = 0;
    QRT_TRY(read_header(source, &h, &data_start));

    const char *code = h.descr + strspn(h.descr, "<>|=");
    if (code[0] == 'O')
        return qrt_fail(QRT_ERR_FORMAT, "this is a pickle of Python objects, which qrt never "
                                        "opens; save one array of numbers with numpy.save()");
    qrt_dtype dtype = QRT_DTYPE_DEFAULT;
    for (size_t i = 0; i < QRT_COUNTOF(dtypes); i++)
        if (strcmp(code, dtypes[i].code) == 0)
            dtype = dtypes[i].dtype;

    qrt_entry *entry = NULL;
    QRT_TRY(qrt_catalog_add_tensor(catalog, "array", dtype, h.shape, h.rank, &entry));
    entry->source = source;
    entry->tensor.path = source->path;
    entry->data_start = data_start;
    entry->column_major = h.fortran_order && h.rank > 1;
    entry->big_endian = h.descr[0] == '>';
    if (dtype != QRT_DTYPE_DEFAULT)
        return qrt_source_check_range(source, data_start, entry->tensor.bytes, "array");
    entry->tensor.bytes = source->bytes - data_start;
    entry->tensor.type = qrt_catalog_keep(catalog, h.descr);
    return entry->tensor.type ? QRT_OK : QRT_ERR_MEMORY;
}

qrt_npy_header qrt_npy_describe(const qrt_tensor_info *array)
{
    enum { START_BYTES = 10, ALIGNMENT = 64 };
    qrt_npy_header result = {.data = "\x93NUMPY\1"};
    qrt_text text = qrt_text_over(result.data + START_BYTES, sizeof result.data - START_BYTES);
    for (size_t i = 0; i < QRT_COUNTOF(dtypes); i++)
        if (dtypes[i].dtype == array->dtype)
            qrt_text_add(&text, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                         dtypes[i].code);
    for (int axis = 0; axis < array->rank; axis++)
        qrt_text_add(&text, "%" PRId64 ", ", array->shape[axis]);
    qrt_text_add(&text, ")}");
    result.bytes = qrt_round_up(START_BYTES + text.length + 1, ALIGNMENT);
    const uint16_t length = (uint16_t)(result.bytes - START_BYTES);
    memcpy(text.data - sizeof length, &length, sizeof length);
    memset(text.data + text.length, ' ', length - text.length);
    text.data[length - 1] = '\n';
    return result;
}

#include "io/widen.h"

#include "core/memory.h"
#include "core/tensor.h"
#include "io/entry_read.h"

#include <string.h>

typedef struct integer_type {
    const char *safetensors, *npy;
    qrt_dtype same_width; /* The reader swaps bytes and transposes by a dtype's width. */
    bool is_signed;
} integer_type;

static const integer_type types[] = {
    {"I16", "i2", QRT_FLOAT16, true},
    {"U16", "u2", QRT_FLOAT16, false},
    {"U32", "u4", QRT_INT32, false},
    {"U64", "u8", QRT_INT64, false},
};

static const integer_type *type_of(const qrt_file_tensor *stored)
{
    const char *without_byte_order = stored->type + strspn(stored->type, "<>|=");
    for (size_t i = 0; i < QRT_COUNTOF(types); i++)
        if (!strcmp(stored->type, types[i].safetensors) ||
            !strcmp(without_byte_order, types[i].npy))
            return &types[i];
    return NULL;
}

bool qrt_can_widen(const qrt_file_tensor *stored)
{
    return type_of(stored) != NULL;
}

/* The stored elements fill the start of the tensor, so the last one must move first. */
static qrt_status widen_in_place(const qrt_form *array, const integer_type *type, const char *name)
{
    const size_t width = qrt_dtype_bytes(type->same_width);
    for (size_t i = (size_t)array->count; i-- > 0;) {
        uint64_t value = 0;
        memcpy(&value, (const char *)array->data + i * width, width);
        if (value > INT64_MAX)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "element %zu of tensor \"%.200s\" is %" PRIu64
                            ", which does not fit in int64",
                            i, name, value);
        ((int64_t *)array->data)[i] = type->is_signed ? (int16_t)value : (int64_t)value;
    }
    return QRT_OK;
}

qrt_status qrt_read_widened(const qrt_file_tensor *stored, qrt_tensor **out)
{
    const integer_type *type = type_of(stored);
    qrt_entry entry = *qrt_entry_of(stored);
    entry.tensor.dtype = type->same_width;
    /* The header's parser could not check the size of a type that it does not know. */
    QRT_TRY(qrt_count_stored_bytes(&entry.tensor));
    if (entry.tensor.bytes > stored->bytes)
        return qrt_fail(QRT_ERR_FORMAT,
                        "tensor \"%.200s\" has %" PRIu64 " bytes, but its shape needs %" PRIu64,
                        stored->name, stored->bytes, entry.tensor.bytes);
    QRT_TRY(qrt_tensor_create(QRT_PARAMS(qrt_tensor_params, .dtype = QRT_INT64,
                                         .rank = stored->rank, .shape = stored->shape),
                              out));
    qrt_status status = qrt_entry_read(&entry, 0, (*out)->info.data, entry.tensor.bytes);
    if (status == QRT_OK)
        status = widen_in_place(&(*out)->info, type, stored->name);
    if (status != QRT_OK) {
        qrt_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

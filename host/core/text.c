#include "core/text.h"

#include "core/memory.h"

#include <stdarg.h>
#include <stdio.h>

qrt_text qrt_text_over(char *data, size_t capacity)
{
    if (capacity)
        data[0] = '\0';
    return (qrt_text){data, capacity, 0};
}

void qrt_text_add(qrt_text *text, const char *format, ...)
{
    if (text->length + 1 >= text->capacity)
        return;
    va_list args;
    va_start(args, format);
    const int added =
        vsnprintf(text->data + text->length, text->capacity - text->length, format, args);
    va_end(args);
    if (added > 0)
        text->length = QRT_MIN(text->length + (size_t)added, text->capacity - 1);
}

qrt_shape_text qrt_format_shape(int rank, const int64_t *shape)
{
    qrt_shape_text result;
    qrt_text text = qrt_text_over(result.data, sizeof result.data);
    qrt_text_add(&text, "[");
    for (int i = 0; i < rank; i++)
        qrt_text_add(&text, "%s%" PRId64, i ? ", " : "", shape[i]);
    qrt_text_add(&text, "]");
    return result;
}

/* Builds a string in a fixed buffer, truncating what does not fit. */
#ifndef QRT_CORE_TEXT_H
#define QRT_CORE_TEXT_H

#include <stddef.h>
#include <stdint.h>

typedef struct qrt_text {
    char *data;
    size_t capacity, length;
} qrt_text;

qrt_text qrt_text_over(char *data, size_t capacity);

__attribute__((format(printf, 2, 3))) void qrt_text_add(qrt_text *text, const char *format, ...);

typedef struct qrt_shape_text {
    char data[192];
} qrt_shape_text;

/* "[2, 3]", for use within one expression: qrt_format_shape(rank, shape).data */
qrt_shape_text qrt_format_shape(int rank, const int64_t *shape);

#endif

/* JSON from files, parsed in bounded time and memory. */
#ifndef QRT_IO_JSON_H
#define QRT_IO_JSON_H

#include "io/errors.h"

#include <jansson.h>

#define QRT_MAX_JSON_BYTES ((size_t)32 << 20)
#define QRT_MAX_JSON_VALUES ((size_t)1 << 20)

/* Our private copy of Jansson calls this for malloc(), so that a parse learns of every failure. */
void *qrt_jansson_malloc(size_t bytes);

/* Fails if the text is past the limits. `what` names it in the message. */
qrt_status qrt_json_check_size(const char *text, size_t bytes, const char *what);

/* Fails unless JSON can hold the text. */
qrt_status qrt_json_check_utf8(const char *what, const char *text);

/* Parses an object with no repeated keys. */
qrt_status qrt_json_parse(const char *text, size_t bytes, const char *what, json_t **out);

/* Sets the message for a failed json_unpack_ex() of `what`, a part of the latest parse. */
bool qrt_json_blame_memory(const json_error_t *error, const char *what);
#define qrt_fail_unpacking(error, what)                                                            \
    (qrt_json_blame_memory(error, what) ? QRT_ERR_MEMORY : QRT_ERR_FORMAT)

/* Reads an array of `count` integers that are not negative. */
bool qrt_json_read_sizes(const json_t *array, size_t count, int64_t *sizes);

/* `value`, or NULL after releasing it if building it failed. */
json_t *qrt_json_unless(int failed, json_t *value);

/* NULL if memory ran out. */
json_t *qrt_json_from_sizes(const int64_t *sizes, size_t count);

/* Takes over `value` and gives its compact text, unterminated. Use free(). NULL if `value` is, or
 * if memory ran out. */
char *qrt_json_print(json_t *value, size_t *bytes);

/* The length of the byte-order mark with which some editors start a file, or 0. */
size_t qrt_json_mark_bytes(const char *text, size_t bytes);

#endif

/* Conventions that every qrt header follows.
 *
 * Handles are opaque and reference-counted. A function that returns one through `out` gives the
 * caller one reference, and sets `*out` to NULL on failure. Releasing NULL does nothing.
 *
 * A params struct starts with its own size so that it can grow, and zero selects each default. */
#ifndef QRT_BASE_H
#define QRT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QRT_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define QRT_BEGIN_DECLS extern "C" {
#define QRT_END_DECLS }
#else
#define QRT_BEGIN_DECLS
#define QRT_END_DECLS
#endif

/* Points to a params struct with its size set: QRT_PARAMS(qrt_table_params, .dtype = QRT_UINT4)
 * In C it lasts to the end of the block. In C++ it lasts only to the end of the statement, and the
 * fields must come in the order of their declaration. */
#ifdef __cplusplus
/* Otherwise -Wextra warns of each field that is left to its default. */
#pragma GCC system_header
#define QRT_PARAMS(type, ...)                                                                      \
    (&static_cast<const type &>(__extension__ type{.size = sizeof(type), __VA_ARGS__}))
#else
#define QRT_PARAMS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#endif

QRT_BEGIN_DECLS

typedef struct qrt_context qrt_context;
typedef struct qrt_stream qrt_stream;
typedef struct qrt_tensor qrt_tensor;
typedef struct qrt_table qrt_table;
typedef struct qrt_op qrt_op;

/* The version of the loaded library, such as "0.1.0". */
QRT_API const char *qrt_version(void);

QRT_END_DECLS

#endif

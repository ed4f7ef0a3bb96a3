/* A case is an op with its inputs. Each op has one generator, which makes random cases for
 * conformance and cases of a given shape for benchmarks. */
#ifndef QRT_CASES_CASE_H
#define QRT_CASES_CASE_H

#include "cases/random.h"

#include <qrt/qrt.h>

#define CASE_MAX_INPUTS 40

/* A table of a lookup, and the run of the first input that indexes it. */
typedef struct case_feature {
    qrt_table *table;
    int64_t first_index, index_count;
} case_feature;

typedef struct op_case {
    char description[256];
    qrt_op *op;
    qrt_tensor *inputs[CASE_MAX_INPUTS]; /* On the host, without gaps. Absent ones are NULL. */
    size_t input_count;
    case_feature *features;
    size_t feature_count;
    qrt_table *scanned; /* A table of which the op reads every row. */
    /* For an op with inexact rows. From the magnitudes of the first input it gives how far each
     * result may lie from the oracle's, before the last rounding. */
    qrt_op *error_bound;
    bool bad_data; /* Every device must refuse the inputs. */
    bool in_place; /* The output may be the first input. */
} op_case;

typedef struct case_source {
    case_rng rng;
    bool small; /* Keep to a few thousand values, for a simulated device. */
} case_source;

typedef struct case_extents {
    int rank;
    int64_t sizes[QRT_MAX_RANK];
} case_extents;

/* A benchmark's shape. qbench's options set these by name, so every number is an int64_t. */
typedef struct case_shape {
    const char *workload; /* NULL in the shapes that run by default. */
    int64_t dtype, out_dtype, index_dtype;
    int64_t rows, dim, tables, batch, bag;
    int64_t outputs, kernel, stride, groups;
    int64_t ragged, zipf, weighted, pooling;
    int64_t channels_last, per_channel, mse;
    case_extents extents;
    qrt_table *table; /* Stands in for the generated ones. */
} case_shape;

typedef struct case_generator {
    const char *op;
    qrt_status (*random)(case_source *source, qrt_dtype dtype, op_case *out);
    qrt_status (*shaped)(case_rng *rng, const case_shape *shape, op_case *out);
    /* Redraws the inputs whose values decide the speed, in place. NULL if there are none. */
    void (*refresh)(case_rng *rng, const case_shape *shape, op_case *shaped);
    const char *options;      /* Those of qbench that `shaped` follows, each followed by a space. */
    const case_shape *shapes; /* Ends with one that has no dtype. */
} case_generator;

/* NULL past the last generator, or if the op has none. */
const case_generator *case_generator_get(size_t index);
const case_generator *case_generator_find(const char *op);

/* Whether the registry has such a row. A NULL backend or a default dtype matches any. */
bool registry_has(const char *op, const char *backend, qrt_dtype dtype);

/* Whether that row is inexact. A NULL backend is not. */
bool registry_is_inexact(const char *op, const char *backend, qrt_dtype dtype);

/* Also for a case whose generator failed. */
void case_release(op_case *c);

/* "[2, 3]" */
typedef struct list_text {
    char text[QRT_MAX_RANK * 22 + 3];
} list_text;
list_text format_list(const int64_t *values, int count);

/* The rest is for generators. They exit when memory runs out. */

/* Adds to the description. */
__attribute__((format(printf, 2, 3))) void case_describe(op_case *c, const char *format, ...);
void case_describe_extents(op_case *c, const case_extents *extents);

/* Allocates the input in `slot` and returns its data. The second form is row-major and plain. */
void *case_add_tensor(op_case *c, size_t slot, const qrt_tensor_params *params);
void *case_add_input(op_case *c, size_t slot, qrt_dtype dtype, const case_extents *extents);

static inline size_t dtype_bytes(qrt_dtype dtype)
{
    return (size_t)qrt_dtype_bits(dtype) / 8;
}

static inline size_t tensor_bytes(const qrt_tensor_info *info)
{
    return (size_t)info->count * dtype_bytes(info->dtype);
}

static inline int64_t least_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t most_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Stores the low bytes of `bits` as an element, at any alignment. */
void store_bits(void *data, int64_t position, size_t element_bytes, uint64_t bits);

/* Exits if the product overflows. */
int64_t extents_count(const case_extents *extents);

/* How many values a case should compute: mostly few, sometimes enough for several threads. */
int64_t draw_budget(case_source *source);

/* A row's length: short, round a multiple of a vector, or past any tile. */
int64_t draw_dim(case_source *source);

/* Sizes whose product is at most `budget`, and sometimes zero. */
case_extents draw_extents(case_rng *rng, int rank, int64_t budget);

#endif

/* Expressions of a graph's sizes, such as "26 * batch + 1". */
#ifndef QRT_GRAPH_SIZES_H
#define QRT_GRAPH_SIZES_H

#include "ops/lengths.h"

#include <qrt/tensor.h>

#include <jansson.h>

#define QRT_NAME_CHARACTERS "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* A size that no input has settled yet. */
#define QRT_UNKNOWN_SIZE (-1)

/* Up to QRT_MAX_RANK expressions, in postfix order. Starts zeroed. */
typedef struct qrt_size_list {
    int count;
    uint16_t ends[QRT_MAX_RANK]; /* Where each expression ends in `terms`. */
    bool varies;                 /* Some expression names a size. */
    struct qrt_size_term *terms;
} qrt_size_list;

/* Appends the expressions of a list with commas. `names` maps each size to its number. */
qrt_status qrt_sizes_parse(qrt_size_list *list, const char *text, const json_t *names);

/* Appends an integer, an expression, or an array of those. */
qrt_status qrt_sizes_read(qrt_size_list *list, const json_t *value, const json_t *names);

qrt_status qrt_sizes_add_number(qrt_size_list *list, int64_t number);

void qrt_sizes_clear(qrt_size_list *list);

qrt_status qrt_sizes_evaluate(const qrt_size_list *list, const int64_t *sizes, int64_t *values);

/* The first expression, with every size equal to `size`. False if it overflows. */
bool qrt_sizes_evaluate_at(const qrt_size_list *list, int64_t size, int64_t *value);

/* The expressions as lengths, which hold for any values of the sizes. */
void qrt_sizes_express(const qrt_size_list *list, qrt_lengths *l, qrt_length *lengths);

/* True if some expression names that size. */
bool qrt_sizes_name(const qrt_size_list *list, size_t size);

/* True only if the list depends on that size alone, and never both rises and falls with it. */
bool qrt_sizes_are_monotonic_in(const qrt_size_list *list, size_t size);

bool qrt_sizes_are_known(const qrt_size_list *list, const int64_t *sizes);

/* If expression `index` has one unknown size, and some value of it gives `length`, sets that and
 * returns true. */
bool qrt_sizes_solve(const qrt_size_list *list, int index, int64_t length, int64_t *sizes);

#endif

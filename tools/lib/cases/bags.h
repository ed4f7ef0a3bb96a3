/* How a lookup's indices divide into bags, and the bounds input that says so. */
#ifndef QRT_CASES_BAGS_H
#define QRT_CASES_BAGS_H

#include "cases/case.h"

enum { BAG_INDICES, BAG_BOUNDS, BAG_WEIGHTS };

typedef struct bag_lengths {
    int64_t *lengths; /* Table by table. The caller frees it. */
    int64_t count;
    int64_t total, longest;
    bool all_equal;
} bag_lengths;

/* Bags of about `index_budget` indices in all, the same number for each table. */
bag_lengths draw_bags(case_source *source, int64_t tables, int64_t index_budget);

/* Gives each of the case's features the indices of its bags. */
void share_indices(const bag_lengths *bags, op_case *c);

/* Fills the bounds input, which has the size that `form` needs. */
void write_bounds(const bag_lengths *bags, qrt_bounds form, op_case *c);

/* Makes the bounds impossible and marks the case, which has at least one bag. */
void spoil_bounds(case_rng *rng, const bag_lengths *bags, qrt_bounds form, op_case *c);

#endif

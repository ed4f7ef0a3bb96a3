/* What embedding and embedding_bag share: indices and the output's type. */
#ifndef QRT_CASES_LOOKUPS_H
#define QRT_CASES_LOOKUPS_H

#include "cases/case.h"

/* The case then owns the tables that are put in these. */
void add_features(op_case *c, size_t count);

qrt_dtype draw_index_dtype(case_rng *rng);

int64_t load_index(const qrt_tensor_info *indices, int64_t position);

/* Fills the first input for every feature. A table that skips bad indices gets some. */
void fill_nasty_indices(case_rng *rng, op_case *c);

/* Puts a few indices out of range, and marks the case, unless every such index is skipped. */
void spoil_indices(case_rng *rng, op_case *c);

/* QRT_NO_PADDING, or an index that fill_nasty_indices() often draws. */
int64_t draw_padding(case_rng *rng, const qrt_table *table);

void draw_output_type(case_rng *rng, qrt_bag_params *params);

/* The table that `shape` gives or describes. */
qrt_table *shaped_table(case_rng *rng, const case_shape *shape, int64_t rows);

/* Describes the distribution and the output too. */
qrt_bag_params shaped_bag_params(const case_shape *shape, op_case *c);

/* Draws every index anew, from the whole of its table. */
void refresh_indices(case_rng *rng, const case_shape *shape, op_case *c);

#endif

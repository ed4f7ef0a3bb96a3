/* What the soak test serves: a model and a table group, in versions that differ in one table. */
#ifndef QRT_TESTS_SOAK_WORKLOAD_H
#define QRT_TESTS_SOAK_WORKLOAD_H

#include <qrt/qrt.h>

/* Version v gives the results of version v % VARIANTS. */
enum { VARIANTS = 4, BATCHES = 5 };

/* Each device then holds three of the group's eight tables, and two models. */
extern const uint64_t table_budget;

typedef struct batch {
    qrt_tensor *inputs[2]; /* Indices and lengths. */
    qrt_tensor *wanted[VARIANTS];
} batch;

typedef struct workload {
    batch of_model[BATCHES], of_group[BATCHES];
    qrt_table *lasting[8]; /* Those of the group's tables that its versions share. */
    qrt_delta *model_deltas[VARIANTS], *group_deltas[VARIANTS]; /* That lead to each variant. */
} workload;

/* Takes the wanted results from the oracle, on tables that no update has touched.
 * Everything here exits on an error. */
void make_workload(workload *w);
void free_workload(workload *w);

/* With a `previous` model, it shares all but the table that differs. */
qrt_model *make_model(uint64_t version, const qrt_model *previous);
qrt_table *make_group_table(uint64_t version);
qrt_op *make_group(const workload *w, qrt_table *first);

#endif

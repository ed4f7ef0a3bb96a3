/* The Nth allocation or driver call of a job fails, for every N, once and for good. */
#ifndef QRT_TESTS_SWEEP_H
#define QRT_TESTS_SWEEP_H

#include "../unit/support_groups.h"
#include "injection.h"

enum { TABLES = 3, ROWS = 64, BATCH = 4, WIDTH = TABLES * GROUP_DIM };

/* Fills some of RESULT_BYTES, and frees whatever it made, even if it fails. */
typedef struct job job;
typedef qrt_status (*job_function)(const job *j, void *result);

struct job {
    job_function run;
    qrt_context *context; /* NULL if the job makes its own. */
    const char *device;
    qrt_tensor *packed[TABLES], *batch[2];
};

#define RESULT_BYTES sizeof(float[BATCH][WIDTH])

#define THEN(call) (status = status == QRT_OK ? (call) : status)

job make_job(job_function run, qrt_context *context, const char *device);

/* Returns how many calls of that kind the job makes. */
long sweep(const job *j, injection kind);

/* Sweeps allocations and driver calls, with that budget for tables on each of two devices. */
void sweep_job(job_function run, const char *device, uint64_t budget);

int end_sweep(void **state);
#define SWEEP(name) cmocka_unit_test_teardown(name, end_sweep)

#endif

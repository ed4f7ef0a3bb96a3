/* Files for tests, in a directory that exists only while they run. */
#ifndef QRT_TESTS_SUPPORT_FILES_H
#define QRT_TESTS_SUPPORT_FILES_H

#include "support.h"

/* A test that runs in an empty working directory of its own. */
#define FILE_TEST(name) cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)
int enter_scratch(void **state);
int leave_scratch(void **state);

/* In the working directory. */
size_t count_files(void);

void write_file(const char *path, const void *data, size_t bytes);
void write_safetensors(const char *path, const char *header, const void *data, size_t bytes);
void write_npy(const char *path, int version, const char *header, const void *data, size_t bytes);

/* Use free(). */
uint8_t *read_file(const char *path, size_t *bytes);

/* Its bytes follow from the seed alone. */
qrt_table *seeded_table(int64_t rows, int64_t dim, qrt_dtype dtype, qrt_dtype scale_dtype,
                        unsigned seed);

/* Takes over `table`. Indices 0 to 3 lead to rows 1, none, 0 and 1, and others are skipped. */
qrt_table *pruned(qrt_table *table);

void assert_tables_equal(const qrt_table *a, const qrt_table *b);

#endif

#include "support_files.h"

#include "core/table.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char scratch[32];

int enter_scratch(void **state)
{
    (void)state;
    (void)snprintf(scratch, sizeof scratch, "scratch-XXXXXX");
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *walk)
{
    (void)about, (void)type, (void)walk;
    return remove(path);
}

int leave_scratch(void **state)
{
    (void)state;
    return chdir("..") || nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

size_t count_files(void)
{
    glob_t found;
    const size_t count = glob("*", 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void write_parts(const char *path, const void *start, size_t start_bytes, const char *header,
                        const void *data, size_t bytes)
{
    (void)unlink(path); /* Overwriting would make the file system flush. */
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(start, 1, start_bytes, file), start_bytes);
    assert_int_equal(fwrite(header, 1, strlen(header), file), strlen(header));
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

void write_file(const char *path, const void *data, size_t bytes)
{
    write_parts(path, "", 0, "", data, bytes);
}

void write_safetensors(const char *path, const char *header, const void *data, size_t bytes)
{
    const uint64_t length = strlen(header);
    write_parts(path, &length, sizeof length, header, data, bytes);
}

void write_npy(const char *path, int version, const char *header, const void *data, size_t bytes)
{
    uint8_t start[12] = {0x93, 'N', 'U', 'M', 'P', 'Y', (uint8_t)version};
    const uint32_t length = (uint32_t)strlen(header);
    memcpy(start + 8, &length, sizeof length);
    write_parts(path, start, version == 1 ? 10 : 12, header, data, bytes);
}

uint8_t *read_file(const char *path, size_t *bytes)
{
    struct stat about;
    assert_int_equal(stat(path, &about), 0);
    *bytes = (size_t)about.st_size;
    uint8_t *data = malloc(*bytes + 1);
    FILE *file = fopen(path, "rb");
    assert_true(data && file);
    assert_int_equal(fread(data, 1, *bytes, file), *bytes);
    assert_int_equal(fclose(file), 0);
    return data;
}

qrt_table *seeded_table(int64_t rows, int64_t dim, qrt_dtype dtype, qrt_dtype scale_dtype,
                        unsigned seed)
{
    qrt_table *table = NULL;
    assert_succeeds(qrt_table_alloc(rows, dim, dtype, scale_dtype, &table));
    /* A clear bit 6 in every byte keeps floats of any type finite. */
    for (size_t i = 0; i < (size_t)rows * table->info.row_bytes; i++) {
        seed = seed * 1664525U + 1013904223U;
        table->rows->data[i] = (uint8_t)(seed >> 24 & 0xBF);
    }
    assert_succeeds(qrt_table_seal(&table));
    return table;
}

qrt_table *pruned(qrt_table *table)
{
    static const int32_t rows[] = {1, -1, 0, 1};
    qrt_tensor *mapping = NULL;
    qrt_table *result = NULL;
    assert_succeeds(qrt_tensor_wrap_vector(QRT_INT32, rows, 4, &mapping));
    assert_succeeds(qrt_table_with_lookup(
        table, QRT_PARAMS(qrt_lookup_params, .mapping = mapping, .skip_bad_indices = true),
        &result));
    qrt_tensor_release(mapping);
    qrt_table_release(table);
    return result;
}

void assert_tables_equal(const qrt_table *a, const qrt_table *b)
{
    const qrt_table_info *x = qrt_table_describe(a), *y = qrt_table_describe(b);
    assert_int_equal(x->rows, y->rows);
    assert_int_equal(x->dim, y->dim);
    assert_int_equal(x->dtype, y->dtype);
    assert_int_equal(x->scale_dtype, y->scale_dtype);
    assert_int_equal(x->index_count, y->index_count);
    assert_int_equal(x->skip_bad_indices, y->skip_bad_indices);
    assert_int_equal(x->has_keys, y->has_keys);
    assert_int_equal(x->default_row, y->default_row);
    for (int64_t row = 0; row < x->rows; row++)
        if (memcmp(qrt_table_row(a, row), qrt_table_row(b, row), x->row_bytes) != 0 ||
            (x->has_keys &&
             qrt_key_of_row(&a->keys, (size_t)row) != qrt_key_of_row(&b->keys, (size_t)row)))
            fail_msg("the tables differ in row %" PRId64, row);
    assert_int_equal(!x->mapping, !y->mapping);
    if (x->mapping)
        assert_memory_equal(x->mapping, y->mapping, (size_t)x->index_count * sizeof(int32_t));
}

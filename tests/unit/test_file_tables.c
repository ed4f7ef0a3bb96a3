/* Saving and loading tables. */
#include "support_files.h"

#include "core/table.h"
#include "io/checksum.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static qrt_status load_mapped(const char *path, const char *name, qrt_table **out)
{
    qrt_file *file = NULL;
    assert_succeeds(qrt_file_open_mapped(path, &file));
    const qrt_status status = qrt_file_read_table(file, name, out);
    qrt_file_release(file);
    return status;
}

static void assert_holds(const char *path, const char *name, const qrt_table *table)
{
    qrt_table *loaded = NULL;
    assert_succeeds(qrt_table_load(path, name, &loaded));
    assert_tables_equal(loaded, table);
    qrt_table_release(loaded);
    assert_succeeds(load_mapped(path, name, &loaded));
    assert_tables_equal(loaded, table);
    qrt_table_release(loaded);
}

static void every_kind_of_table_comes_back(void **state)
{
    (void)state;
    static const struct {
        int64_t rows, dim;
        qrt_dtype dtype, scale_dtype;
    } cases[] = {
        {5, 7, QRT_UINT8, QRT_FLOAT32}, {5, 7, QRT_UINT8, QRT_FLOAT16},
        {3, 1, QRT_UINT4, QRT_FLOAT16}, {3, 9, QRT_UINT4, QRT_FLOAT32},
        {2, 5, QRT_UINT2, QRT_FLOAT16}, {0, 4, QRT_UINT2, QRT_FLOAT16},
        {4, 3, QRT_FLOAT32, 0},         {4, 3, QRT_FLOAT16, 0},
        {4, 3, QRT_BFLOAT16, 0},        {QRT_BLOCK_BYTES / 64, 32, QRT_FLOAT32, 0},
    };
    for (unsigned i = 0; i < 2 * QRT_COUNTOF(cases); i++) {
        const unsigned c = i / 2;
        qrt_table *table =
            seeded_table(cases[c].rows, cases[c].dim, cases[c].dtype, cases[c].scale_dtype, i);
        if (i % 2 && cases[c].rows)
            table = pruned(table);
        assert_succeeds(qrt_table_save(table, "un café.qrt", NULL));
        assert_holds("un café.qrt", "table", table);
        qrt_table_release(table);
    }
    assert_int_equal(count_files(), 1);
}

/* The file is never written again: it stands for those that users hold. */
static void version_1_opens_for_ever(void **state)
{
    (void)state;
    const char *path = QRT_TEST_DATA "/version-1.safetensors";
    const char *names[] = {"users", "items", "café", "floats"};
    qrt_table *tables[] = {seeded_table(3, 5, QRT_UINT8, QRT_FLOAT32, 1),
                           pruned(seeded_table(2, 7, QRT_UINT4, QRT_FLOAT16, 2)),
                           seeded_table(3, 3, QRT_UINT2, QRT_FLOAT16, 3),
                           seeded_table(2, 3, QRT_BFLOAT16, QRT_DTYPE_DEFAULT, 4)};
    qrt_table *none = NULL;
    assert_refused(qrt_table_load(path, NULL, &none), QRT_ERR_ARGUMENT,
                   "4 tables: \"users\", \"items\", \"café\", \"floats\"");
    assert_refused(qrt_table_load(path, "user", &none), QRT_ERR_ARGUMENT,
                   "no table is named \"user\"; the file has \"users\"");
    for (size_t i = 0; i < QRT_COUNTOF(names); i++) {
        assert_holds(path, names[i], tables[i]);
        qrt_table_release(tables[i]);
    }
}

static qrt_table *rows_of(const qrt_table *table, int64_t begin, int64_t end)
{
    const qrt_table_info *info = qrt_table_describe(table);
    const int64_t shape[] = {end - begin, (int64_t)info->row_bytes};
    qrt_tensor *rows = NULL;
    qrt_table *run = NULL;
    assert_succeeds(qrt_tensor_wrap(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_UINT8, .rank = 2, .shape = shape),
        (uint8_t *)info->data + begin * shape[1], &rows));
    assert_succeeds(qrt_table_from_packed(rows, NULL, &run));
    qrt_tensor_release(rows);
    return run;
}

static void runs_cross_checksum_blocks(void **state)
{
    (void)state;
    enum { ROWS = 90000, DIM = 93, ROW_BYTES = DIM + 8, RUN = 20000 };
    qrt_table *table = seeded_table(ROWS, DIM, QRT_UINT8, QRT_FLOAT32, 7);
    qrt_table *small = seeded_table(2, 3, QRT_FLOAT16, QRT_DTYPE_DEFAULT, 8);
    qrt_file_writer *writer = NULL;
    assert_succeeds(qrt_file_writer_create("t", &writer));
    assert_succeeds(qrt_file_writer_plan(writer, "large", ROWS, DIM, NULL));
    assert_succeeds(qrt_file_writer_add(writer, "small", small));
    for (int64_t row = 0; row < ROWS; row += RUN) {
        qrt_table *run = rows_of(table, row, QRT_MIN(row + RUN, ROWS));
        assert_succeeds(qrt_file_writer_append(writer, "large", run));
        qrt_table_release(run);
    }
    assert_succeeds(qrt_file_writer_commit(writer));
    qrt_file_writer_release(writer);
    assert_holds("t", "large", table);
    assert_holds("t", "small", small);

    size_t bytes = 0;
    uint8_t *data = read_file("t", &bytes), two[2 * ROW_BYTES];
    data[bytes - 1] ^= 1;
    write_file("t", data, bytes);
    qrt_file *file = NULL;
    assert_succeeds(qrt_file_open("t", &file));
    const int64_t astride = QRT_BLOCK_BYTES / ROW_BYTES;
    assert_succeeds(qrt_file_read_rows(file, "large", astride, astride + 2, two, sizeof two));
    assert_memory_equal(two, (const uint8_t *)qrt_table_describe(table)->data + astride * ROW_BYTES,
                        sizeof two);
    assert_refused(qrt_file_read_rows(file, "large", ROWS - 4, ROWS - 2, two, sizeof two),
                   QRT_ERR_FORMAT, "checksum");
    assert_refused(qrt_file_verify(file), QRT_ERR_FORMAT, "checksum");
    qrt_file_release(file);
    qrt_table *none = NULL;
    assert_refused(load_mapped("t", "large", &none), QRT_ERR_FORMAT, "checksum");
    free(data);
    qrt_table_release(small);
    qrt_table_release(table);
}

static bool is_mapped(const char *name)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    bool found = false;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        found |= strstr(line, name) != NULL;
    fclose(maps);
    return found;
}

static void a_mapped_table_outlives_its_file_and_ends_in_zeros(void **state)
{
    (void)state;
    qrt_table *table = seeded_table(9000, 7, QRT_UINT8, QRT_FLOAT32, 1), *mapped = NULL;
    qrt_file_writer *writer = NULL;
    assert_succeeds(qrt_file_writer_create("to map", &writer));
    assert_succeeds(qrt_file_writer_add(writer, "first", table));
    assert_succeeds(qrt_file_writer_add(writer, "second", table));
    assert_succeeds(qrt_file_writer_commit(writer));
    qrt_file_writer_release(writer);
    assert_succeeds(load_mapped("to map", "first", &mapped));
    assert_succeeds(qrt_table_save(table, "to map", NULL));
    assert_true(is_mapped("/to map"));
    assert_tables_equal(mapped, table);
    static const uint8_t zeros[15 + QRT_ROW_SLACK];
    assert_memory_equal((const uint8_t *)qrt_table_describe(mapped)->data + 9000 * 15, zeros,
                        sizeof zeros);
    qrt_table_release(mapped);
    assert_false(is_mapped("/to map"));

    qrt_file *file = NULL;
    assert_succeeds(qrt_file_open_mapped("to map", &file));
    assert_int_equal(truncate("to map", 1000), 0);
    assert_refused(qrt_file_read_table(file, NULL, &mapped), QRT_ERR_FORMAT, "truncated");
    qrt_file_release(file);
    qrt_table_release(table);
}

static qrt_file_writer *restart(qrt_file_writer *writer)
{
    qrt_file_writer_release(writer);
    assert_int_equal(count_files(), 0);
    assert_succeeds(qrt_file_writer_create("t", &writer));
    assert_succeeds(qrt_file_writer_plan(writer, "a", 3, 4, NULL));
    return writer;
}

static void misuse_writes_nothing(void **state)
{
    (void)state;
    const qrt_status wrong = QRT_ERR_ARGUMENT;
    qrt_table *run = seeded_table(2, 4, QRT_UINT8, QRT_FLOAT32, 1);
    qrt_table *halves = seeded_table(2, 4, QRT_UINT8, QRT_FLOAT16, 1);
    qrt_file_writer *w = restart(NULL);
    assert_refused(qrt_file_writer_add(w, "a", run), wrong, "two tensors are named \"a\"");
    assert_refused(qrt_file_writer_commit(w), wrong, "release it");
    w = restart(w);
    assert_refused(qrt_file_writer_append(w, "b", run), wrong, "no table named \"b\"");
    w = restart(w);
    assert_refused(qrt_file_writer_append(w, "a", halves), wrong, "rows of 8 bytes");
    w = restart(w);
    assert_refused(qrt_file_writer_plan(w, "b", -1, 4, NULL), wrong, "-1 rows");
    w = restart(w);
    assert_refused(qrt_file_writer_plan(w, "b", QRT_MAX_ROWS, QRT_MAX_DIM, NULL), wrong, "limit");
    w = restart(w);
    assert_succeeds(qrt_file_writer_append(w, "a", run));
    assert_refused(qrt_file_writer_append(w, "a", run), wrong, "lacks only 1");
    w = restart(w);
    assert_succeeds(qrt_file_writer_append(w, "a", run));
    assert_refused(qrt_file_writer_add(w, "b", run), wrong, "before appending");
    w = restart(w);
    assert_succeeds(qrt_file_writer_append(w, "a", run));
    assert_refused(qrt_file_writer_commit(w), wrong, "2 of its 3 rows");
    qrt_file_writer_release(w);

    assert_refused(qrt_table_save(run, "t", ""), wrong, "0 bytes");
    assert_refused(qrt_table_save(run, "t", "\xff"), wrong, "UTF-8");
    assert_refused(qrt_table_save(run, "t", "__metadata__"), wrong, "reserved");
    assert_refused(qrt_table_save(run, "missing/t", NULL), QRT_ERR_IO, "missing/t");
    assert_refused(qrt_table_save(run, ".", NULL), QRT_ERR_IO, "a directory");
    assert_refused(qrt_table_save(run, "", NULL), QRT_ERR_IO, "file name");
    assert_int_equal(count_files(), 0);
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused(qrt_table_save(run, "pipe", NULL), QRT_ERR_IO, "a pipe");
    qrt_table_release(halves);
    qrt_table_release(run);
}

static void names_stay_plain_text(void **state)
{
    (void)state;
    const char *name = "\"},\\\033[2J\n";
    qrt_table *table = seeded_table(2, 4, QRT_UINT8, QRT_FLOAT32, 1), *none = NULL;
    assert_succeeds(qrt_table_save(table, "t", name));
    assert_holds("t", name, table);
    assert_refused(qrt_table_load("t", "other", &none), QRT_ERR_ARGUMENT, "\\?[2J?");
    qrt_table_release(table);
}

static void a_save_follows_links_and_keeps_the_mode(void **state)
{
    (void)state;
    qrt_table *table = seeded_table(2, 4, QRT_UINT8, QRT_FLOAT32, 1);
    const mode_t mask = umask(027);
    struct stat about;
    assert_succeeds(qrt_table_save(table, "t", "old"));
    assert_true(stat("t", &about) == 0 && (about.st_mode & 0777) == 0640);
    assert_true(chmod("t", 0604) == 0 && symlink("t", "link") == 0);
    assert_succeeds(qrt_table_save(table, "link", "new"));
    assert_true(stat("t", &about) == 0 && (about.st_mode & 0777) == 0604);
    assert_holds("t", "new", table);
    umask(mask);
    qrt_table_release(table);
}

static void a_failed_save_leaves_the_old_file(void **state)
{
    (void)state;
    qrt_table *old = seeded_table(2, 4, QRT_UINT8, QRT_FLOAT32, 1);
    qrt_table *run = seeded_table(1000, 4, QRT_UINT8, QRT_FLOAT32, 2);
    assert_succeeds(qrt_table_save(old, "t", NULL));
    qrt_file_writer *writer = NULL;
    assert_succeeds(qrt_file_writer_create("t", &writer));
    assert_succeeds(qrt_file_writer_plan(writer, "a", 2000, 4, NULL));
    assert_succeeds(qrt_file_writer_append(writer, "a", run));

    /* The size limit stands in for a disk that is full from the start, or fills up on the way. */
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max}), 0);
    const qrt_status from_the_start = qrt_table_save(run, "t", NULL);
    (void)signal(SIGXFSZ, SIG_IGN);
    const qrt_status on_the_way = qrt_file_writer_append(writer, "a", run);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(from_the_start, QRT_ERR_IO);
    assert_refused(on_the_way, QRT_ERR_IO, "cannot write");
    qrt_file_writer_release(writer);
    assert_int_equal(count_files(), 1);
    assert_holds("t", NULL, old);

    const pid_t child = fork();
    if (child == 0) {
        if (qrt_file_writer_create("t", &writer) || qrt_file_writer_plan(writer, "a", 1000, 4, 0) ||
            qrt_file_writer_append(writer, "a", run))
            _exit(1);
        (void)raise(SIGKILL);
    }
    int ending = 0;
    assert_true(waitpid(child, &ending, 0) == child && WIFSIGNALED(ending));
    assert_holds("t", NULL, old);
    qrt_table_release(run);
    qrt_table_release(old);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(every_kind_of_table_comes_back),
        FILE_TEST(version_1_opens_for_ever),
        FILE_TEST(runs_cross_checksum_blocks),
        FILE_TEST(a_mapped_table_outlives_its_file_and_ends_in_zeros),
        FILE_TEST(misuse_writes_nothing),
        FILE_TEST(names_stay_plain_text),
        FILE_TEST(a_save_follows_links_and_keeps_the_mode),
        FILE_TEST(a_failed_save_leaves_the_old_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* "qrt diff" and "qrt apply". */
#include "commands.h"

#include <qrt/model.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct request {
    const char *output, *table, *name;
} request;

static request parse_request(int argc, char **argv, const struct option *options, FILE *results)
{
    request r = {0};
    for (int option; (option = next_option(argc, argv, ":ho:", options, results)) != -1;)
        *(option == 'o' ? &r.output : option == 't' ? &r.table : &r.name) = optarg;
    if (!r.output)
        cli_usage_error("%s needs a file to write, as in -o OUT", argv[0]);
    return r;
}

static void refuse_overwriting(const char *output, const char *input)
{
    if (cli_is_same_file(output, input))
        cli_fail("%s is an input; name another file to write", output);
}

/* Rows that do not change then stay in the page cache. */
static qrt_file *open_mapped(const char *path)
{
    qrt_file *file = NULL;
    cli_check(qrt_file_open_mapped(path, &file));
    return file;
}

static void print_version(const char *label, const qrt_delta_info *delta, qrt_table_version version,
                          FILE *results)
{
    (void)fprintf(results, "%-14s", label);
    if (delta->is_numbered)
        (void)fprintf(results, "%" PRIu64 "-", version.updates);
    (void)fprintf(results, "%016" PRIx64 "\n", version.digest);
}

void print_delta(const qrt_delta *delta, FILE *results)
{
    const qrt_delta_info *info = qrt_delta_describe(delta);
    const qrt_table_info *rows = qrt_table_describe(info->rows);
    (void)fputs("table         ", results);
    cli_print_text(results, info->name);
    (void)fprintf(results, ": %s, dim %" PRId64 "%s\n", qrt_dtype_name(rows->dtype), rows->dim,
                  info->has_keys ? ", with keys" : "");
    print_version("applies to", info, info->base, results);
    print_version("gives", info, info->result, results);
    (void)fprintf(results, "sets          %" PRId64 " of %" PRId64 " rows\n", rows->rows,
                  info->result_rows);
    if (info->has_keys)
        (void)fprintf(results, "removes       %" PRId64 " keys\n", info->removed_count);
}

void diff_command(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"table", required_argument, NULL, 't'},
                                            {"name", required_argument, NULL, 'n'},
                                            {0}};
    request r = parse_request(argc, argv, options, results);
    if (argc - optind != 2)
        cli_usage_error("diff needs two files: the old table and the new one");
    qrt_file *files[2];
    qrt_table *tables[2];
    for (int i = 0; i < 2; i++) {
        refuse_overwriting(r.output, argv[optind + i]);
        files[i] = open_mapped(argv[optind + i]);
        cli_check(qrt_file_read_table(files[i], r.table, &tables[i]));
    }
    if (!r.name)
        r.name = r.table ? r.table : qrt_file_table_at(files[0], 0)->name;
    qrt_delta *delta;
    cli_check(qrt_delta_between(tables[0], tables[1], r.name, &delta));
    cli_check(qrt_delta_save(delta, r.output));
    print_delta(delta, results);
    qrt_delta_release(delta);
    for (int i = 0; i < 2; i++) {
        qrt_table_release(tables[i]);
        qrt_file_release(files[i]);
    }
}

static qrt_delta *load_delta(const char *path)
{
    qrt_delta *delta;
    cli_check(qrt_delta_load(path, &delta));
    return delta;
}

static void check_applied(qrt_status status, const char *path)
{
    if (status != QRT_OK)
        cli_fail("%s: %s", path, qrt_last_error());
}

static void apply_to_model(const qrt_file *file, char **paths, int count, const char *output)
{
    qrt_model *model;
    cli_check(qrt_file_read_model(file, &model));
    for (int i = 0; i < count; i++) {
        qrt_delta *delta = load_delta(paths[i]);
        qrt_model *before = model;
        check_applied(qrt_model_apply(before, delta, &model), paths[i]);
        qrt_model_release(before);
        qrt_delta_release(delta);
    }
    cli_check(qrt_model_save(model, output));
    qrt_model_release(model);
}

/* A file's only table may have another name than the model gives it. */
static size_t find_table(const qrt_file *file, const char *name, const char *path)
{
    const size_t count = qrt_file_describe(file)->table_count;
    for (size_t i = 0; i < count; i++)
        if (count == 1 || strcmp(qrt_file_table_at(file, i)->name, name) == 0)
            return i;
    cli_fail("%s: the delta is for table '%s', which the file lacks", path, name);
}

static void apply_to_tables(const qrt_file *file, char **paths, int count, const char *output)
{
    const size_t table_count = qrt_file_describe(file)->table_count;
    qrt_table **tables = (qrt_table **)cli_calloc(table_count + 1, sizeof(qrt_table *));
    /* For a file without tables, the first read says what it is instead. */
    for (size_t i = 0; i == 0 || i < table_count; i++)
        cli_check(qrt_file_read_table(file, table_count ? qrt_file_table_at(file, i)->name : NULL,
                                      &tables[i]));
    for (int i = 0; i < count; i++) {
        qrt_delta *delta = load_delta(paths[i]);
        qrt_table **table = &tables[find_table(file, qrt_delta_describe(delta)->name, paths[i])];
        qrt_table *before = *table;
        check_applied(qrt_table_apply(before, delta, table), paths[i]);
        qrt_table_release(before);
        qrt_delta_release(delta);
    }
    qrt_file_writer *writer;
    cli_check(qrt_file_writer_create(output, &writer));
    qrt_status status = QRT_OK;
    for (size_t i = 0; i < table_count; i++) {
        if (status == QRT_OK)
            status = qrt_file_writer_add(writer, qrt_file_table_at(file, i)->name, tables[i]);
        qrt_table_release(tables[i]);
    }
    if (status == QRT_OK)
        status = qrt_file_writer_commit(writer);
    qrt_file_writer_release(writer);
    free((void *)tables);
    cli_check(status);
}

void apply_command(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'}, {"output", required_argument, NULL, 'o'}, {0}};
    const request r = parse_request(argc, argv, options, results);
    const int count = argc - optind - 1;
    if (count < 1)
        cli_usage_error("apply needs a table file or a model, and then at least one delta");
    char **paths = argv + optind + 1;
    for (int i = 0; i < count; i++)
        refuse_overwriting(r.output, paths[i]);
    qrt_file *file = open_mapped(argv[optind]);
    (qrt_file_describe(file)->is_model ? apply_to_model : apply_to_tables)(file, paths, count,
                                                                           r.output);
    qrt_file_release(file);
    cli_print_text(results, r.output);
    (void)fprintf(results, ": applied %d delta%s\n", count, count == 1 ? "" : "s");
}

#include "commands.h"
#include "grid.h"
#include "selection.h"

#include <inttypes.h>
#include <string.h>

static void print_tables(const qrt_file *file, FILE *results)
{
    grid g = grid_start("lrrllrrl", (const char *[]){"table", "rows", "dim", "dtype", "scales",
                                                     "size", "pruned from", "bad indices"});
    const qrt_file_table *table = NULL;
    for (size_t i = 0; (table = qrt_file_table_at(file, i)); i++) {
        const qrt_file_tensor *mapping = table->mapping;
        grid_add(&g, "%s", table->name);
        grid_add(&g, "%" PRId64, table->rows->shape[0]);
        grid_add(&g, "%" PRId64, table->dim);
        grid_add(&g, "%s", qrt_dtype_name(table->dtype));
        grid_add(&g, "%s", table->scale_dtype ? qrt_dtype_name(table->scale_dtype) : "-");
        grid_add(&g, "%s",
                 cli_format_bytes(table->rows->bytes + (mapping ? mapping->bytes : 0)).text);
        if (mapping)
            grid_add(&g, "%" PRId64, mapping->shape[0]);
        else
            grid_add(&g, "-");
        grid_add(&g, "%s", table->skip_bad_indices ? "skipped" : "refused");
    }
    grid_finish(&g, results);
}

static void print_tensors(const qrt_file *file, FILE *results)
{
    grid g = grid_start("lllr", (const char *[]){"tensor", "dtype", "shape", "size"});
    const qrt_file_tensor *tensor = NULL;
    for (size_t i = 0; (tensor = qrt_file_tensor_at(file, i)); i++) {
        grid_add(&g, "%s", tensor->name);
        grid_add(&g, "%s", tensor->type);
        grid_add(&g, "%s", format_shape(tensor).text);
        grid_add(&g, "%s", cli_format_bytes(tensor->bytes).text);
    }
    grid_finish(&g, results);
}

static void print_metadata(const qrt_file *file, FILE *results)
{
    enum { LONGEST_VALUE = 200 }; /* Some files keep pictures here. */
    grid g = grid_start("ll", (const char *[]){"metadata", "value"});
    const qrt_file_metadata *pair = NULL;
    for (size_t i = 0; (pair = qrt_file_metadata_at(file, i)); i++) {
        grid_add(&g, "%s", pair->key);
        grid_add(&g, "%.*s%s", LONGEST_VALUE, pair->value,
                 strlen(pair->value) > LONGEST_VALUE ? "..." : "");
    }
    grid_finish(&g, results);
}

static void print_section(size_t count, void (*print)(const qrt_file *, FILE *),
                          const qrt_file *file, FILE *results)
{
    if (count == 0)
        return;
    (void)fputc('\n', results);
    print(file, results);
}

void inspect_command(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'}, {"no-verify", no_argument, NULL, 'n'}, {0}};
    bool verify = true;
    while (next_option(argc, argv, ":h", options, results) != -1)
        verify = false;
    const char *path = file_argument(argc, argv);

    qrt_file *file = NULL;
    cli_check(qrt_file_open(path, &file));
    if (verify)
        cli_check(qrt_file_verify(file));
    const qrt_file_info *info = qrt_file_describe(file);
    cli_print_text(results, path);
    (void)fprintf(results, ": %s, %s", info->container, cli_format_bytes(info->bytes).text);
    if (info->version)
        (void)fprintf(results, ", qrt format version %d, checksums %s", info->version,
                      verify ? "verified" : "not verified");
    (void)fputc('\n', results);
    print_section(info->table_count, print_tables, file, results);
    print_section(info->tensor_count, print_tensors, file, results);
    print_section(info->metadata_count, print_metadata, file, results);
    qrt_file_release(file);
}

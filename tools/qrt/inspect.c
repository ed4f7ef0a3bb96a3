#include "commands.h"
#include "common/grid.h"
#include "common/stores.h"
#include "model_report.h"

#include <inttypes.h>
#include <string.h>

static void print_tables(const qrt_file *file, FILE *results)
{
    grid g =
        grid_start("lrrllrrlr", (const char *[]){"table", "rows", "dim", "dtype", "scales", "size",
                                                 "pruned from", "bad indices", "updates"});
    const qrt_file_table *table = NULL;
    for (size_t i = 0; (table = qrt_file_table_at(file, i)); i++) {
        const qrt_file_tensor *mapping = table->mapping;
        grid_add(&g, "%s", table->name);
        grid_add(&g, "%" PRId64, table->rows->shape[0]);
        grid_add(&g, "%" PRId64, table->dim);
        grid_add(&g, "%s", qrt_dtype_name(table->dtype));
        grid_add(&g, "%s", table->scale_dtype ? qrt_dtype_name(table->scale_dtype) : "-");
        grid_add(&g, "%s",
                 cli_format_bytes(table->rows->bytes + (mapping ? mapping->bytes : 0) +
                                  (table->keys ? table->keys->bytes : 0))
                     .text);
        if (mapping)
            grid_add(&g, "%" PRId64, mapping->shape[0]);
        else
            grid_add(&g, "-");
        if (table->default_row >= 0)
            grid_add(&g, "unknown keys read row %" PRId64, table->default_row);
        else
            grid_add(&g, "%s%s", table->keys ? "unknown keys " : "",
                     table->skip_bad_indices ? "skipped" : "refused");
        grid_add(&g, "%" PRIu64, table->updates);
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
        grid_add(&g, "%s", cli_format_shape(tensor->rank, tensor->shape).text);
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

typedef struct request {
    const char *path, *device, *store;
    int64_t batch;
    bool verify, dot;
} request;

static request parse_request(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"no-verify", no_argument, NULL, 'n'},
                                            {"dot", no_argument, NULL, 'g'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"batch", required_argument, NULL, 'b'},
                                            {"store", required_argument, NULL, 's'},
                                            {0}};
    request r = {.verify = true};
    for (int option; (option = next_option(argc, argv, ":h", options, results)) != -1;) {
        if (option == 'd')
            r.device = optarg;
        else if (option == 's')
            r.store = optarg;
        else if (option == 'b')
            r.batch = cli_parse_int("--batch", optarg, 1, INT32_MAX);
        r.verify &= option != 'n';
        r.dot |= option == 'g';
    }
    r.path = file_argument(argc, argv);
    if (r.dot && !r.verify)
        cli_usage_error("--dot loads the model, so it cannot go with --no-verify");
    if (!r.dot && (r.device || r.batch))
        cli_usage_error("%s needs --dot", r.device ? "--device" : "--batch");
    return r;
}

static void draw_model(const request *r, FILE *results)
{
    qrt_stream *stream = cli_open_stream(NULL, r->device);
    qrt_model *model = NULL;
    cli_check(load_model_from(r->path, r->store, 0, &model));
    print_graphviz(model, stream, r->batch, results);
    qrt_model_release(model);
    qrt_stream_release(stream);
}

static void list_file(const request *r, FILE *results)
{
    qrt_file *file = NULL;
    qrt_model *model = NULL;
    qrt_delta *delta = NULL;
    cli_check(qrt_file_open(r->path, &file));
    const qrt_file_info *info = qrt_file_describe(file);
    if (r->verify)
        cli_check(info->is_model   ? load_model_from(r->path, r->store, 0, &model)
                  : info->is_delta ? qrt_file_read_delta(file, &delta)
                                   : qrt_file_verify(file));
    cli_print_text(results, r->path);
    (void)fprintf(results, ": %s%s, %s",
                  info->is_model   ? "model, "
                  : info->is_delta ? "delta, "
                                   : "",
                  info->container, cli_format_bytes(info->bytes).text);
    if (info->version)
        (void)fprintf(results, ", qrt format version %d, checksums %s", info->version,
                      r->verify ? "verified" : "not verified");
    (void)fputc('\n', results);
    print_section(info->table_count, print_tables, file, results);
    print_section(model || delta ? 0 : info->tensor_count, print_tensors, file, results);
    print_section(info->metadata_count, print_metadata, file, results);
    if (model)
        print_model(model, results);
    if (delta) {
        (void)fputc('\n', results);
        print_delta(delta, results);
    }
    qrt_delta_release(delta);
    qrt_model_release(model);
    qrt_file_release(file);
}

void inspect_command(int argc, char **argv, FILE *results)
{
    const request r = parse_request(argc, argv, results);
    (r.dot ? draw_model : list_file)(&r, results);
}

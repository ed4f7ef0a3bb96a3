#include "selection.h"

#include "common/cli.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED = 12 };

static bool qualifies(const qrt_file_tensor *tensor)
{
    const qrt_dtype dtype = tensor->dtype;
    return tensor->rank == 2 && tensor->bytes > 0 &&
           (dtype == QRT_FLOAT32 || dtype == QRT_FLOAT16 || dtype == QRT_BFLOAT16 ||
            dtype == QRT_FLOAT64);
}

static selection filter(const qrt_file *file, bool qualifying)
{
    const size_t total = qrt_file_describe(file)->tensor_count;
    selection found = {(const qrt_file_tensor **)cli_calloc(total, sizeof(void *)), 0};
    for (size_t i = 0; i < total; i++)
        if (qualifies(qrt_file_tensor_at(file, i)) == qualifying)
            found.tensors[found.count++] = qrt_file_tensor_at(file, i);
    return found;
}

static int largest_first(const void *a, const void *b)
{
    const qrt_file_tensor *x = *(const qrt_file_tensor *const *)a;
    const qrt_file_tensor *y = *(const qrt_file_tensor *const *)b;
    if (x->bytes != y->bytes)
        return x->bytes > y->bytes ? -1 : 1;
    return strcmp(x->name, y->name);
}

static void list_tensors(const qrt_file *file, bool qualifying, size_t most)
{
    const selection found = filter(file, qualifying);
    qsort((void *)found.tensors, found.count, sizeof(void *), largest_first);
    for (size_t i = 0; i < found.count && i < most; i++)
        cli_note("  %s  %s %s", found.tensors[i]->name, found.tensors[i]->type,
                 cli_format_shape(found.tensors[i]->rank, found.tensors[i]->shape).text);
    if (found.count > most)
        cli_note("  and %zu more, which 'qrt inspect' lists", found.count - most);
    free((void *)found.tensors);
}

static const qrt_file_tensor *find_tensor(const qrt_file *file, const char *path, const char *name)
{
    const qrt_file_tensor *tensor = NULL;
    for (size_t i = 0; (tensor = qrt_file_tensor_at(file, i)); i++)
        if (strcmp(tensor->name, name) == 0)
            break;
    if (tensor && qualifies(tensor))
        return tensor;
    if (tensor)
        cli_note(
            "%s: tensor '%s' is %s %s, but a table needs non-empty 2-D floats; the candidates are:",
            path, name, tensor->type, cli_format_shape(tensor->rank, tensor->shape).text);
    else
        cli_note("%s: no tensor is named '%s'; the candidates are:", path, name);
    list_tensors(file, true, MAX_LISTED);
    exit(CLI_FAILURE);
}

static void fail_without_weights(const qrt_file *file, const char *path)
{
    const qrt_file_info *info = qrt_file_describe(file);
    if (info->table_count)
        cli_fail("%s: its tables are quantized already; start from the float weights", path);
    cli_note("%s: a table needs non-empty 2-D weights of float32, float16, bfloat16 or float64, "
             "and the file "
             "has %s",
             path, info->tensor_count ? "only:" : "no tensors");
    list_tensors(file, false, MAX_LISTED);
    exit(CLI_FAILURE);
}

/* The new table is made from the rows alone, and would answer other indices than the old one. */
static void refuse_index_rules(const qrt_file *file, const char *path, selection chosen)
{
    const qrt_file_table *table = NULL;
    for (size_t i = 0; (table = qrt_file_table_at(file, i)); i++)
        for (size_t j = 0; j < chosen.count; j++)
            if (table->rows == chosen.tensors[j] &&
                (table->mapping || table->keys || table->skip_bad_indices))
                cli_fail(
                    "%s: table '%s' would lose its mapping, keys or skip policy; quantize it first "
                    "and add those afterwards",
                    path, table->name);
}

selection select_tensors(const qrt_file *file, const char *path, const char *const *names,
                         size_t name_count)
{
    if (qrt_file_describe(file)->is_model && !name_count)
        cli_fail("%s: this is a model; quantize it with qrt.quantize_model(), or name a float "
                 "table of it with --tensor",
                 path);
    selection chosen = filter(file, true);
    const size_t skipped = qrt_file_describe(file)->tensor_count - chosen.count;
    if (chosen.count == 0)
        fail_without_weights(file, path);
    if (name_count) {
        /* Distinct names that qualify are no more than the tensors that do. */
        chosen.count = 0;
        for (size_t i = 0; i < name_count; i++) {
            const qrt_file_tensor *tensor = find_tensor(file, path, names[i]);
            bool repeated = false;
            for (size_t j = 0; j < chosen.count; j++)
                repeated |= chosen.tensors[j] == tensor;
            if (!repeated)
                chosen.tensors[chosen.count++] = tensor;
        }
    } else if (chosen.count + skipped > 1) {
        cli_note("no --tensor was given, so taking every 2-D float tensor (%zu):", chosen.count);
        list_tensors(file, true, MAX_LISTED);
        if (skipped)
            cli_note("leaving out the others (%zu):", skipped);
        list_tensors(file, false, 3);
    }
    refuse_index_rules(file, path, chosen);
    return chosen;
}

#include "common/cli.h"
#include "models/elements.h"
#include "models/inputs.h"
#include "models/text.h"

#include <qrt/quantize.h>

#include <inttypes.h>
#include <stdlib.h>

void text_list_add(text_list *list, const char *text)
{
    const char **items =
        (const char **)realloc((void *)list->items, (list->count + 1) * sizeof *items);
    if (!items)
        cli_fail("out of memory");
    list->items = items;
    list->items[list->count++] = text;
}

/* Names and paths may both hold '=', so the longest name that fits decides. */
static size_t find_input(const qrt_graph_info *graph, const char *option, const char **path)
{
    size_t found = 0;
    name_list names = {0};
    *path = NULL;
    for (size_t i = 0; i < graph->input_count; i++) {
        const char *name = graph->inputs[i].name;
        const size_t bytes = strlen(name);
        name_list_add(&names, name);
        if (strncmp(option, name, bytes) == 0 && option[bytes] == '=' &&
            (!*path || *path < option + bytes + 1)) {
            found = i;
            *path = option + bytes + 1;
        }
    }
    if (!*path && graph->input_count == 1 && !strchr(option, '='))
        *path = option;
    if (!*path)
        cli_usage_error("--input is '%s'; it must be NAME=FILE, and the model's inputs are: %s",
                        option, names.text);
    return found;
}

const char **find_input_files(const qrt_graph *graph, const text_list *files)
{
    const qrt_graph_info *info = qrt_graph_describe(graph);
    const char **paths = (const char **)cli_calloc(info->input_count, sizeof *paths);
    for (size_t i = 0; i < files->count; i++) {
        const char *path = NULL;
        const size_t input = find_input(info, files->items[i], &path);
        if (paths[input])
            cli_usage_error("input '%s' is given twice", info->inputs[input].name);
        paths[input] = path;
    }
    return paths;
}

static bool is_float(qrt_dtype dtype)
{
    return dtype == QRT_FLOAT32 || dtype == QRT_FLOAT64 || dtype == QRT_FLOAT16 ||
           dtype == QRT_BFLOAT16;
}

/* A cast would wrap them, and a wrapped index may well lie within its table. */
static void refuse_wide_values(const qrt_tensor_info *from, const char *path, const char *name)
{
    for (int64_t i = 0; i < from->count; i++)
        if (element_at(from, i) != (int32_t)element_at(from, i))
            cli_fail("%s: element %" PRId64 " is %" PRId64 ", but input '%s' is int32", path, i,
                     element_at(from, i), name);
}

static qrt_tensor *converted(const qrt_tensor *tensor, const char *path, const qrt_node_info *input)
{
    const qrt_tensor_info *from = qrt_tensor_describe(tensor);
    const qrt_dtype to = input->form->dtype;
    if (from->dtype == to)
        return qrt_tensor_retain(tensor);
    if (!greatest_index(to) || (is_float(from->dtype) && to != QRT_FLOAT32))
        cli_fail("%s: the array is %s, but input '%s' is %s", path, qrt_dtype_name(from->dtype),
                 input->name, qrt_dtype_name(to));
    if (from->dtype == QRT_INT64 && to == QRT_INT32)
        refuse_wide_values(from, path, input->name);
    qrt_stream *stream = cli_open_stream(NULL, "cpu");
    qrt_tensor *result = NULL;
    cli_check(qrt_cast(stream, tensor, to, &result));
    qrt_stream_release(stream);
    return result;
}

static qrt_tensor *read_input(const char *path, const qrt_node_info *input)
{
    qrt_file *file = NULL;
    qrt_tensor *stored = NULL;
    cli_check(qrt_file_open(path, &file));
    const bool has_several = qrt_file_describe(file)->tensor_count > 1;
    cli_check(qrt_file_read_tensor(file, has_several ? input->name : NULL, &stored));
    qrt_file_release(file);
    qrt_tensor *tensor = converted(stored, path, input);
    qrt_tensor_release(stored);
    return tensor;
}

qrt_tensor **read_input_files(const qrt_graph *graph, const char *const *paths)
{
    const qrt_graph_info *info = qrt_graph_describe(graph);
    qrt_tensor **tensors = (qrt_tensor **)cli_calloc(info->input_count, sizeof(void *));
    for (size_t i = 0; i < info->input_count; i++)
        if (paths[i])
            tensors[i] = read_input(paths[i], qrt_graph_node(graph, info->inputs[i].value));
    return tensors;
}

void release_tensors(qrt_tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        qrt_tensor_release(tensors[i]);
    free((void *)tensors);
}

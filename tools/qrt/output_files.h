/* The npy files that hold a model's outputs. */
#ifndef QRT_TOOLS_OUTPUT_FILES_H
#define QRT_TOOLS_OUTPUT_FILES_H

#include <qrt/graph.h>

typedef struct output_files {
    const char *directory;
    char **paths; /* Distinct, and directly in the directory, whatever the outputs are named. */
    size_t count;
} output_files;

output_files name_output_files(const char *directory, const qrt_graph_info *graph);

/* Exits if one of the files is `source`, under any name. */
void refuse_to_replace(const output_files *files, const char *source);

/* Makes the directory if need be. No file is replaced until all are written. */
void write_output_files(const output_files *files, qrt_tensor *const *tensors);

void output_files_release(output_files *files);

#endif

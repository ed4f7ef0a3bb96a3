/* Walks a tensor of weights in runs of rows, so that memory does not grow with the table. */
#ifndef QRT_TOOLS_RUNS_H
#define QRT_TOOLS_RUNS_H

#include <qrt/qrt.h>

typedef struct runs {
    qrt_stream *host; /* For casts: not every device has float64. */
    const qrt_file *file;
    const qrt_file_tensor *tensor;
    int64_t rows_per_run;
    int64_t begin, end;  /* The current run's rows, */
    size_t bytes;        /* their size in the file, */
    qrt_tensor *weights; /* and their values as float32. */
    qrt_tensor *buffers[2];
} runs;

/* How far a table is from its weights. */
typedef struct error_sums {
    double squared_error, squared_weights, max_error;
} error_sums;

runs runs_start(qrt_stream *host, const qrt_file *file, const qrt_file_tensor *tensor);

/* Reads the next run. After the last it frees the buffers and returns false. */
bool runs_next(runs *r);

/* Quantizes the current run and adds its error to `sums`. */
qrt_status runs_quantize(const runs *r, qrt_stream *stream, const qrt_table_params *params,
                         error_sums *sums, qrt_table **out);

#endif

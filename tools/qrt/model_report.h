/* What qrt inspect says of a model. */
#ifndef QRT_TOOLS_MODEL_REPORT_H
#define QRT_TOOLS_MODEL_REPORT_H

#include <qrt/model.h>

#include <stdio.h>

/* Its inputs, outputs and nodes, then the quantization report. */
void print_model(const qrt_model *model, FILE *results);

/* Runs the model once on generated inputs, to see where `stream` places each node. */
void print_graphviz(const qrt_model *model, qrt_stream *stream, int64_t batch, FILE *results);

#endif

/* Makes graphs, and damages model files, from a fuzzer's choices. */
#ifndef QRT_FUZZ_GRAPHS_H
#define QRT_FUZZ_GRAPHS_H

#include "choices.h"

/* Tries to add a few nodes, of which the graph may refuse any. Inputs of indices have names that
 * start with 'i', and inputs of offsets with 'o'. */
void take_graph(choices *c, qrt_stream *stream, qrt_graph *graph);

/* Changes the graph in the manifest of a model file, and repairs the checksum. */
void tamper_with(choices *c, const char *path);

#endif

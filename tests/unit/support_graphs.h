/* Building graphs in a line for each node. One graph is built at a time. */
#ifndef QRT_TESTS_SUPPORT_GRAPHS_H
#define QRT_TESTS_SUPPORT_GRAPHS_H

#include "support.h"

/* Releases the graph before it. The new one has a size "batch". */
qrt_graph *start_graph(void);

/* A group's teardown. */
int release_graph(void **state);

qrt_value add_input(const char *name, qrt_dtype dtype, const char *shape);
qrt_value add_constant(const qrt_tensor *tensor);
qrt_value add_table(const char *name, const qrt_table *table);

#define VALUES(...)                                                                                \
    .inputs = (qrt_value[]){__VA_ARGS__}, .input_count = LENGTH(((qrt_value[]){__VA_ARGS__}))
#define TRY_NODE(...) try_node(QRT_PARAMS(qrt_node_params, .op = __VA_ARGS__))
#define NODE(...) add_node(QRT_PARAMS(qrt_node_params, .op = __VA_ARGS__))
qrt_status try_node(const qrt_node_params *params);
qrt_value add_node(const qrt_node_params *params);

/* Adds a last output, and makes a model. It and its sessions last until the next graph. */
qrt_model *finish_graph(qrt_value output);
qrt_session *session_of(const qrt_model *of, qrt_stream *stream);

/* Runs a model of one output. */
#define CALL(session, ...)                                                                         \
    call_session(session, (qrt_tensor *[]){__VA_ARGS__}, LENGTH(((qrt_tensor *[]){__VA_ARGS__})))
qrt_tensor *call_session(qrt_session *session, qrt_tensor *const *inputs, size_t count);

/* The ops that compute, with spaces between. Valid until the next call. */
const char *ops_of(const qrt_model *of);

/* float32 whole numbers from -2 to 2, whose sums and products are exact in any order. */
qrt_tensor *small_integers(uint64_t *seed, int rank, const int64_t *shape);

/* Runs the graph as it was built, one op at a time on the oracle, without a session. */
qrt_tensor *evaluate_graph(const int64_t *sizes, qrt_tensor *const *inputs, size_t output);

void assert_same_values(qrt_stream *stream, const qrt_tensor *got, const qrt_tensor *wanted);

#endif

/* Joins the inputs of requests and splits the outputs, as a proof lays them out. */
#ifndef QRT_GRAPH_BATCHING_JOINING_H
#define QRT_GRAPH_BATCHING_JOINING_H

#include "graph/batching/proof.h"

typedef struct qrt_member {
    size_t request;
    qrt_tensor *const *inputs;
    int64_t *sizes;
    int64_t samples; /* 0 if it must run alone. */
} qrt_member;

/* The requests of one run. */
typedef struct qrt_joint {
    const qrt_graph *graph;
    const qrt_proof *proof;
    const qrt_member *members;
    size_t count;
} qrt_joint;

/* Fills the member's sizes and samples. A request whose shapes or bags are wrong must run alone,
 * since it could otherwise pass for a part of another. */
void qrt_examine_request(const qrt_graph *graph, const qrt_proof *proof, qrt_member *member);

/* For members that have samples. */
bool qrt_can_join(const qrt_graph *graph, const qrt_proof *proof, const qrt_member *a,
                  const qrt_member *b);

/* True if the members' sequences differ in length. */
bool qrt_is_padded(const qrt_joint *joint);

qrt_status qrt_join_input(const qrt_joint *joint, size_t input, qrt_tensor **out);

/* Gives each member's part of a row-major output: that of member i is `parts[i * stride]`. Release
 * them afterwards, also on failure. */
qrt_status qrt_split_output(const qrt_joint *joint, size_t output, const qrt_tensor *whole,
                            qrt_tensor **parts, size_t stride);

#endif

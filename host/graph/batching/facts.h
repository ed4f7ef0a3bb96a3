/* What the proof knows of each value: how its contents in a joined run relate to those in each
 * request's own run. */
#ifndef QRT_GRAPH_BATCHING_FACTS_H
#define QRT_GRAPH_BATCHING_FACTS_H

#include "graph/batching/proof.h"

typedef enum qrt_relation {
    QRT_SHARED,  /* The value is the same as in each request's own run. */
    QRT_SAMPLED, /* The requests' values, concatenated along an axis. */
    QRT_OFFSETS, /* It is an input of offsets, which go on counting from request to request. */
    QRT_GROUPED, /* It is made by "join_bags" from bags that are joined rightly. */
    QRT_MIXED    /* Nothing is known. */
} qrt_relation;

typedef struct qrt_fact {
    qrt_relation relation;
    /* The layout of a QRT_SAMPLED value, as in qrt_port_layout. */
    int axis;
    qrt_length blocks;
    qrt_value cut_by;
    /* The input that it equals, if any. For a mixed value, the first node that was not proved. */
    qrt_value origin;
    /* Integers that index other values. An element of the run's sample number n is n * step + r,
     * where r lies in [low, high]. The relation then holds for r, not for the element. */
    bool is_bounded;
    qrt_length step, low, high;
} qrt_fact;

typedef struct qrt_prover {
    const qrt_graph *graph;
    const qrt_padding *padding;
    qrt_proof *proof;
    qrt_shapes shapes;
    qrt_lengths *l;
    qrt_length batch, one;
    bool *varies;    /* By size: whether it may differ between joined requests. */
    qrt_fact *facts; /* By value. An absent operand is shared. */
} qrt_prover;

static inline qrt_value qrt_operand(const qrt_node *node, size_t operand)
{
    return operand < node->operand_count ? node->operands[operand] : QRT_NO_VALUE;
}

static inline qrt_fact qrt_not_proved(qrt_value value)
{
    return (qrt_fact){.relation = QRT_MIXED, .origin = value};
}

/* The layout of the input that has this value. */
qrt_port_layout *qrt_input_layout(const qrt_prover *p, qrt_value value);

/* True if `length` is `unit` times a number that the requests agree on. */
bool qrt_is_multiple(const qrt_prover *p, qrt_length length, qrt_length unit, qrt_length *factor);

/* True if the node gives the elements of its operand unchanged, as a vector. */
bool qrt_keeps_vector(const qrt_graph *graph, const qrt_node *node);

bool qrt_names_varying_size(const qrt_prover *p, const qrt_node *node);

/* sequences.c: for after the samples are proved independent. It changes `varies`. */
qrt_status qrt_prove_padding(const qrt_prover *p);

/* Each gives the fact of one node from those of its operands. */

/* axes.c: for any node, given these facts of its operands. It ignores bounds and steps. */
qrt_fact qrt_follow_axes(const qrt_prover *p, qrt_value value, const qrt_fact *const *operands);

/* bags.c: for a node that qrt_reads_bags(). */
qrt_fact qrt_follow_bags(const qrt_prover *p, qrt_value value);

/* positions.c: for any other node. It adds the arithmetic of indices to qrt_follow_axes(). */
qrt_fact qrt_follow_positions(const qrt_prover *p, qrt_value value, const qrt_fact **operands);

bool qrt_reads_bags(const qrt_node *node);

/* Gives the layouts of the inputs that are the bounds, indices or weights of bags. */
void qrt_guess_bag_inputs(const qrt_prover *p);

/* The bounds of a constant. */
qrt_fact qrt_constant_fact(const qrt_prover *p, const qrt_tensor *constant);

#endif

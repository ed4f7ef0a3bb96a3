/* Finds the values of a sequence model whose padded positions cannot reach an output.
 *
 * Outputs read a [batch, length] of tokens through *readers*: a slice or a gather of some
 * positions, a sum that is weighted by a mask, or a "where". Attention adds the keys that those
 * tokens see. Each value has its own *need*: the readers whose tokens it must hold. So a last block
 * computes only the positions that are read, but for its keys and values. A session skips the other
 * tokens, which changes no result. */
#ifndef QRT_GRAPH_PADDING_H
#define QRT_GRAPH_PADDING_H

#include "graph/graph.h"

typedef enum qrt_reader_kind {
    QRT_READS_ALL,
    QRT_READS_SLICE,
    QRT_READS_ROWS,      /* `selector` holds their numbers, counted over all samples. */
    QRT_READS_POSITIONS, /* `selector` is [batch, count, columns] of them. */
    QRT_READS_WEIGHTED,  /* Where `selector` is not zero. */
    QRT_READS_IF_TRUE,
    QRT_READS_IF_FALSE,
    QRT_READS_KEYS /* An attention, unless an earlier one has the same masks. */
} qrt_reader_kind;

/* A bit for each reader. Readers may share one, at the cost of some tokens that are not needed. */
typedef uint64_t qrt_need;

/* The bit of every attention: also the keys that the tokens see, and those that these see. */
#define QRT_NEEDS_KEYS ((qrt_need)1 << 63)

typedef struct qrt_token_use {
    qrt_reader_kind reads;
    qrt_value selector;
    qrt_need reader_bit, need;
    uint32_t need_number; /* If it skips. Values with the same need have the same number. */
    bool has_gaps;        /* Its padding is not needed, and may hold anything. */
    bool skips;   /* Its rows are the tokens in order, and its op is told which to compute. */
    bool is_mask; /* The needed tokens are found from it. */
} qrt_token_use;

typedef struct qrt_padding {
    qrt_value anchor; /* An attention or a layer, whose result has the batch and the length as its
                         first axes. */
    qrt_value first_to_skip; /* It follows every mask. QRT_NO_VALUE if nothing can be skipped. */
    qrt_value kept_by;       /* An output that needs the padding of a masked attention, if any. */
    size_t need_count;
    qrt_token_use of[]; /* By value. */
} qrt_padding;

/* Gives NULL for a graph that reads all of its tokens, or has none. Use free(). */
qrt_status qrt_find_padding(const qrt_graph *graph, qrt_padding **out);

#endif

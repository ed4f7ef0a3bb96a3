/* Proves that a graph gives each request the same bits in a joined run as in a run of its own.
 *
 * It guesses which size counts the samples and how the inputs hold them. Then it follows them from
 * node to node. A wrong guess only makes the proof fail. */
#ifndef QRT_GRAPH_BATCHING_PROOF_H
#define QRT_GRAPH_BATCHING_PROOF_H

#include "graph/model.h"
#include "graph/shapes.h"

#include <qrt/embedding.h>

/* How one input or output of a joined run is made of those of the requests. */
typedef struct qrt_port_layout {
    int axis;
    /* The axis is cut into this many equal blocks, and each holds its part of every request in
     * turn. TorchRec's lengths have a block for each key. */
    int64_t blocks;
    /* The lengths or offsets of bags have a `bounds_kind`. Their indices and weights name that
     * input as `cut_by`: the parts then differ from block to block, as the bags do. */
    bool is_bounds;
    qrt_bounds bounds_kind;
    size_t cut_by;
    bool is_padded; /* An input whose second axis is the sequence, if the proof `pads`. */
} qrt_port_layout;

#define QRT_NOT_CUT SIZE_MAX

typedef enum qrt_size_role {
    QRT_KEPT_SIZE,  /* Requests are joined only if they agree on it. */
    QRT_BATCH_SIZE, /* It counts the samples. Within a request, all such sizes must agree. */
    QRT_ITEM_SIZE   /* It counts the indices of some bags. */
} qrt_size_role;

/* Starts as zeros. */
typedef struct qrt_proof {
    char obstacle[400]; /* Empty if the proof holds. */
    size_t batch;       /* The number of the size that counts samples. */
    bool pads; /* Requests may also differ in one kept size, and are then padded with zeros. */
    size_t sequence; /* The number of the size that is padded. */
    qrt_size_role *size_roles;
    qrt_port_layout *inputs, *outputs;
} qrt_proof;

/* Fails only for lack of memory. Clear the proof afterwards, also on failure. */
qrt_status qrt_prove_independence(const qrt_model *model, qrt_proof *proof);
void qrt_proof_clear(qrt_proof *proof);

#endif

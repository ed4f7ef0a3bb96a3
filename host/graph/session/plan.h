/* How one session runs one model on inputs of given forms. Replanning allocates nothing, except for
 * arenas that must grow, or have been freed. */
#ifndef QRT_GRAPH_SESSION_PLAN_H
#define QRT_GRAPH_SESSION_PLAN_H

#include "graph/model.h"
#include "graph/node.h"
#include "graph/session/saturation.h"
#include "runtime/stream/stream.h"

/* Free bytes of an arena. */
typedef struct qrt_hole {
    size_t begin, end;
    struct qrt_hole *next; /* The next hole, at a higher offset. */
} qrt_hole;

/* A tensor of a run. Its own reference is never dropped, and it holds none to its buffer. */
typedef struct qrt_slot {
    qrt_tensor tensor;
    qrt_device *memory;    /* NULL for the host. */
    struct qrt_slot *root; /* Whose bytes it names: itself, unless it is a view or a part. */
    int64_t from_root;     /* In bytes. */
    /* The fields below are used only in a root. */
    bool is_external; /* An input, a constant or an output: not in an arena. */
    bool is_located;
    qrt_value last_use;
    bool is_alive;
    qrt_hole hole; /* The hole that it leaves when freed. */
} qrt_slot;

/* A copy of a value, for a reader that needs it in another memory or layout. */
typedef struct qrt_copy {
    qrt_slot slot;
    qrt_value reader; /* The first reader, which makes the copy. */
    bool is_current;  /* An earlier run has already copied this constant. */
    struct qrt_copy *next;
} qrt_copy;

typedef enum qrt_side { QRT_ON_HOST, QRT_ON_GPU, QRT_SIDES } qrt_side;

typedef struct qrt_step {
    const qrt_node *node;
    qrt_slot value;
    qrt_result result;
    qrt_tensor **operands;  /* As the node reads them. Each is the start of a slot, or NULL. */
    qrt_copy *spare_copies; /* One for each operand. */
    qrt_copy *copies;       /* The copies made of this value. */
    uint32_t uses;
    bool is_unaligned;    /* It is a view of an unaligned input. */
    bool takes_any_width; /* An input that serves as indices or bounds alone. */
    bool is_assembled;    /* A concatenation whose inputs are written into it. */
    /* A layer runs its `norm` and its `maps`, each of which is `fused_into` it. */
    qrt_value norm, maps[QRT_MAX_FUSED_MAPS], fused_into;
    size_t map_count;
    const qrt_needed_rows *needed; /* In this run. NULL means all rows. */

    qrt_device *pinned, *device;
    uint64_t table_bytes; /* GPU bytes of its tables, except those shared with an earlier step. */
    bool is_spread;       /* A lookup that is left to "auto", with its operands on the host. */
    qrt_reason reason;
    double predicted[QRT_SIDES];
    double crossing;        /* The time to move its value from one side to the other. */
    double best[QRT_SIDES]; /* The best time on each side, with its share of all earlier steps. */
    unsigned read_on;       /* A bit for each side. */
    qrt_side side;
    double seconds;
    qrt_saturation_counter saturation;
} qrt_step;

typedef struct qrt_arena {
    qrt_buffer *buffer;
    qrt_hole *holes; /* The free list, lowest offset first. All bytes from `top` are free too. */
    size_t top, needed;
    qrt_demand demand;
} qrt_arena;

/* The tokens that a request needs, for a model that can skip padding. */
typedef struct qrt_tokens {
    qrt_value first_to_skip; /* QRT_NO_VALUE if this plan cannot skip padding. */
    /* By need_number. It starts a block of `capacity` bytes, which holds the other arrays. */
    qrt_needed_rows *needed;
    size_t capacity;
    qrt_token_range *ranges; /* Those of each need in turn, as with `rows`. */
    int32_t *rows;
    float *biases;
    qrt_value *readers; /* Ends with QRT_NO_VALUE. */
} qrt_tokens;

/* What a plan depends on, beside the forms of the inputs. */
typedef struct qrt_conditions {
    qrt_device *named; /* NULL for "auto". */
    bool allows_inexact, avoids_gpus;
    int threads;
    size_t memory_limit;
    double growth; /* Place the nodes as if the batch were this many times larger. */
} qrt_conditions;

typedef struct qrt_plan {
    qrt_model *model;
    const qrt_graph *graph;
    qrt_context *context;
    qrt_step *steps; /* By value. */
    /* The execution order of the nodes that are not sources. Ends with QRT_NO_VALUE. */
    qrt_value *order;
    int64_t *sizes;
    bool is_valid;
    bool lacks_arena; /* It still describes the latest run, but cannot run again. */
    qrt_conditions conditions;
    uint64_t placement_stamp;
    qrt_device *gpu;                /* The one that "auto" compared with, or NULL. */
    bool uses_gpu;                  /* "auto" has sent nodes there. */
    double seconds_without_drivers; /* Of each run, while "auto" puts the drivers off; else 0. */
    qrt_slot **written; /* For each output, the root that is written straight into it, or NULL. */
    qrt_device **destinations; /* For each output, the memory that the caller wants it in. */
    qrt_tokens tokens;
    qrt_arena arenas[QRT_MAX_DEVICES]; /* By the index of the device. The host's is the CPU's. */
} qrt_plan;

qrt_status qrt_plan_create(const qrt_model *model, qrt_context *context, qrt_plan **out);
void qrt_plan_release(qrt_plan *plan);

/* Points the plan at these inputs, and replans if they, the outputs or the conditions require
 * it. */
qrt_status qrt_plan_update(qrt_plan *plan, qrt_tensor *const *inputs, qrt_tensor *const *outputs,
                           const qrt_conditions *conditions);

/* The stages of planning, in order. */
qrt_status qrt_plan_sizes(qrt_plan *plan);
void qrt_plan_devices(qrt_plan *plan);
qrt_status qrt_plan_operands(qrt_plan *plan);
qrt_status qrt_plan_memory(qrt_plan *plan);
qrt_status qrt_plan_tokens(qrt_plan *plan);

/* A part of qrt_plan_operands(), for one place in the plan's order whose operands are chosen. */
void qrt_plan_fusion(qrt_plan *plan, const qrt_value *in_order);

/* What the layer runs besides itself, in this run. */
void qrt_list_fused_ops(qrt_plan *plan, const qrt_step *layer, qrt_fused_ops *out);

/* Reads the masks, once they have been computed, and fills in `tokens.needed`. */
void qrt_find_needed_rows(qrt_plan *plan);

/* After that, the rows that a value must have. NULL means all. */
const qrt_needed_rows *qrt_needed_rows_of(const qrt_plan *plan, qrt_value value);

/* Zeroes the padded tokens of a float32 [samples][length][columns] on the host. */
void qrt_zero_padding(const qrt_needed_rows *needed, const qrt_form *tensor);

/* Ends a run, and frees the arenas that core/demand.h says should go. */
void qrt_plan_review_memory(qrt_plan *plan, qrt_review review);

void qrt_plan_explain(const qrt_plan *plan, qrt_value value, qrt_placement *out);

/* Where an input of a concatenation lies in it, given the length of those before. */
int64_t qrt_part_of(const qrt_step *whole, const qrt_form *input, int64_t *before, qrt_form *part);

static inline void qrt_slot_point(qrt_slot *slot, qrt_buffer *buffer, int64_t offset)
{
    qrt_tensor_point(&slot->tensor, buffer, offset);
}

/* Points a view or a part to where its root lies in this run. */
static inline void qrt_slot_follow_root(qrt_slot *slot)
{
    if (slot->root != slot)
        qrt_slot_point(slot, slot->root->tensor.buffer,
                       slot->root->tensor.offset + slot->from_root);
}

/* Makes the slot a root of this form, with no bytes yet. */
static inline void qrt_slot_reset(qrt_slot *slot, const qrt_form *form)
{
    slot->tensor.info = *form;
    slot->tensor.info.read_only = false;
    slot->root = slot;
    slot->from_root = 0;
    slot->is_external = slot->is_located = slot->is_alive = false;
    slot->last_use = QRT_NO_VALUE;
}

#endif

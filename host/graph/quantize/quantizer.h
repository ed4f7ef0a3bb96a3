/* What a quantizer knows about each value of the float model. */
#ifndef QRT_GRAPH_QUANTIZE_QUANTIZER_H
#define QRT_GRAPH_QUANTIZE_QUANTIZER_H

#include "graph/model.h"
#include "graph/quantize/channels.h"
#include "graph/quantize/reservoir.h"
#include "graph/quantize/sample.h"

#include <qrt/quantizer.h>
#include <qrt/statistics.h>

#define QRT_DEFAULT_TABLE_BITS 8
#define QRT_DEFAULT_GROUP_SIZE 128
/* In a quantized model's metadata: which batches its ratios come from. */
#define QRT_MEASURED_ON_KEY "qrt.measured_on"

/* Positions among the inputs of "batch_norm". */
enum { QRT_NORM_MEAN = 1, QRT_NORM_VAR, QRT_NORM_WEIGHT };

/* How a value would be equalized. */
typedef struct qrt_balance {
    qrt_tensor *scales;  /* S, or NULL if it would not be. */
    bool folded;         /* Into the producer of a layer's input. */
    qrt_qparams qparams; /* Of the value times S. */
    double gain_db;      /* As predicted for the layer's result. */
} qrt_balance;

/* How a dynamic layer prepares its input: x * scales + shifts, for each channel. */
typedef struct qrt_row_balance {
    qrt_tensor *means; /* The mean of each channel of x. NULL if calibration has too few rows. */
    qrt_tensor *scales, *shifts;
    bool applies, centred;
    double gain_db; /* As predicted for the layer's result. */
} qrt_row_balance;

typedef struct qrt_stratum qrt_stratum;

typedef struct qrt_subject {
    const qrt_node *node;
    qrt_role role;
    const char *why_fixed; /* NULL for a node that keeps its note. */
    uint32_t uses;         /* How often nodes and outputs use it. */
    bool is_output;
    /* The SNR floor applies to it: an output, or the floats behind an index or a mask. */
    bool is_judged;
    bool only_max_pooled; /* Its only user is a max pool. */
    float low, high;      /* Its only user gives the same result for every value beyond these. */

    /* From the rules. */
    qrt_precision precision;
    qrt_equalizing equalize;
    int32_t table_bits; /* 0 if no rule gave them. */
    bool wants_4_bits;
    int32_t group_size;
    bool has_own_observer;
    qrt_observer_params observer_params;

    bool asked_range; /* A rule gives it codes or an observer, so it sees all data, and may clip. */
    bool is_static;   /* A layer that takes codes, unless the floor says otherwise. */

    qrt_value family; /* The last member of its family, if families.c finds it one. */

    /* From calibration. What a batch shows is pending until the whole batch has run. */
    qrt_stratum *strata, *pending;
    qrt_non_finite pending_non_finite;
    bool non_finite;
    bool has_first_row;      /* A model input whose first row has been hashed. */
    uint64_t first_row_hash; /* Tells whether any later row differs. */
    qrt_reservoir reservoir; /* If it is the input of a layer that can be dynamic. */

    /* Worked out once for each conversion. */
    qrt_observer *observer; /* If it may become codes. Merged from the strata, like the next. */
    qrt_channels *channels; /* If it is the input of a static layer, or a source of a family. */
    qrt_value source;       /* The first input of the model that it depends on. */
    bool varies;            /* It depends on an input whose calibration data is not constant. */
    qrt_qparams qparams;    /* The observer's. All zero if it has seen nothing but zeros. */
    bool narrow;            /* Its values lie close together, far from zero. */
    qrt_balance balance;    /* The equalization of a layer's input. */
    qrt_balance spread;     /* The equalization of its own result, as a member of a family. */
    qrt_tensor *codes;      /* The int8 form of a weight, or of a layer's equalized weight. */
    qrt_row_balance row_balance;
    qrt_tensor *row_codes;                /* Like `codes`, for dynamic layers. */
    qrt_tensor *group_codes, *group_bias; /* A 4-bit layer's weights and bias. */

    /* Worked out once. */
    qrt_table *table;
    double table_snr_db;
    bool is_lossy_table;
} qrt_subject;

struct qrt_quantizer {
    qrt_model *model;
    const qrt_graph *graph;
    qrt_session *session;
    qrt_stream *stream; /* The session's. */
    qrt_stream *host;   /* For work on weights, whose results must be in host memory. */
    qrt_quantizer_params params;
    qrt_subject *subjects; /* By value. */
    qrt_value last;
    bool has_convolutions;
    bool asks_for_codes; /* Some rule says int8. */
    /* Samples of all batches, and of those that may be kept out of the statistics, to measure
     * on. */
    qrt_sample sample, held_out;
    size_t held_out_samples;
    double batch_products; /* The layers' multiply-adds in the largest batch. */
    bool holds_out;        /* This conversion measures on held-out batches. */
};

/* Gives every subject its node, role and uses. */
qrt_status qrt_assign_roles(qrt_quantizer *quantizer);

/* `marks` is by value, and starts with QRT_JUDGED at some outputs. Moves that mark from an index or
 * a mask to the floats that it comes from, and marks all that the outputs depend on. */
enum { QRT_JUDGED = 1, QRT_FEEDS_OUTPUT = 2 };
void qrt_mark_judged(const qrt_graph *graph, uint8_t *marks);

qrt_status qrt_apply_rules(qrt_quantizer *quantizer, const qrt_quantizer_params *params);

/* Starts the observers of the values that may become codes. */
qrt_status qrt_place_observers(qrt_quantizer *quantizer);

/* Runs one batch for the watcher's sake, and drops the outputs. */
qrt_status qrt_watch_run(qrt_session *session, qrt_tensor *const *inputs, size_t input_count,
                         qrt_watcher watcher, void *user);

/* Calls the caller's callback, and fails if that asks to stop. */
qrt_status qrt_report_progress(const qrt_quantizer *quantizer, const char *stage, size_t done,
                               size_t total);

/* Sets `varies` for the inputs whose rows, in this batch and those before, are not all equal. */
qrt_status qrt_note_variation(qrt_quantizer *quantizer, qrt_tensor *const *inputs);

/* Sets each subject's `source` and `varies`. Fails if a static layer's input does not vary. */
qrt_status qrt_find_constant_data(qrt_quantizer *quantizer);

/* Whether it is a linear layer, or a convolution that is one for each pixel. */
bool qrt_can_be_dynamic(const qrt_subject *subject);

/* Sets the `balance` of every static layer. */
qrt_status qrt_choose_balances(qrt_quantizer *quantizer);

/* Sets each subject's `family`, once the observers are placed. */
qrt_status qrt_find_families(qrt_quantizer *quantizer);

/* Sets the `spread` of all in each family whose channels differ much. */
qrt_status qrt_propagate_families(qrt_quantizer *quantizer);

/* Sets the subject's `table` and its ratio, unless it has them. */
qrt_status qrt_quantize_table_of(qrt_quantizer *quantizer, qrt_subject *subject, int32_t bits);

/* Sets `is_lossy_table` for small tables that the default bits suit badly. */
qrt_status qrt_find_lossy_tables(qrt_quantizer *quantizer);

/* Whether the caller chose a table's bits. The default bits are the quantizer's own choice. */
static inline bool qrt_has_asked_bits(const qrt_quantizer *quantizer, const qrt_subject *table)
{
    return table->table_bits || quantizer->params.table_bits != QRT_DEFAULT_TABLE_BITS;
}

static inline bool qrt_is_float(const qrt_node *node)
{
    return node->info.form->dtype == QRT_FLOAT32 && !node->info.table;
}

static inline qrt_value qrt_input_of(const qrt_node *node, size_t index)
{
    return index < node->info.input_count ? node->info.inputs[index] : QRT_NO_VALUE;
}

/* Whether other constants can scale each channel of the result. That passes through a ReLU, since
 * scales are positive, but not past a residual. */
static inline bool qrt_scales_freely(const qrt_subject *subject)
{
    return subject->role == QRT_ROLE_NORM ||
           (subject->role == QRT_ROLE_LAYER && !qrt_input_of(subject->node, QRT_DENSE_RESIDUAL));
}

/* For sets of values kept as trees, where a leader is its own parent. */
static inline qrt_value qrt_leader_of(qrt_value *parents, qrt_value v)
{
    while (parents[v] != v) {
        parents[v] = parents[parents[v]];
        v = parents[v];
    }
    return v;
}

static inline float qrt_value_of_code(const qrt_qparams *qparams, int32_t code)
{
    return qparams->scale * (float)(code - qparams->zero_point);
}

/* The axis along which a layer reads, or a producer writes, channels. */
static inline int qrt_channel_axis(const qrt_node *node)
{
    return qrt_class_of(node)->channels_second ? 1 : node->info.form->rank - 1;
}

#endif

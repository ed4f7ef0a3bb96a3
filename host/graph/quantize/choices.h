/* A plan says which nodes work on codes, and with what qparams. */
#ifndef QRT_GRAPH_QUANTIZE_CHOICES_H
#define QRT_GRAPH_QUANTIZE_CHOICES_H

#include "graph/quantize/quantizer.h"

/* Where one attempt departs from the rules. It never quantizes a node that they would not. */
typedef struct qrt_options {
    qrt_precision *precisions; /* By value. NULL, or a zero, leaves the rules' choice. */
    bool equalize;             /* Where the rules say QRT_EQUALIZE_AUTO. */
    bool only_as_asked;        /* Whatever the caller has not chosen stays float. */
} qrt_options;

typedef struct qrt_choice {
    qrt_precision precision;
    bool takes_codes, gives_codes;
    bool dynamic;                     /* A layer with int8 weights and float32 rows. */
    bool has_4_bits;                  /* A dynamic layer whose weights have 4 bits instead. */
    bool has_int16;                   /* Attention whose products are of integers. */
    bool equalized;                   /* A layer whose `balance` applies. */
    int32_t table_bits;               /* 0 for a table that stays as it is. */
    const char *why;                  /* NULL for a node that keeps its note. */
    bool codes_wanted, floats_wanted; /* What the nodes that use it need. */
    const qrt_balance *carried;       /* Its result is the float model's times this S. */
    qrt_qparams qparams;              /* Of its codes, from qrt_plan_qparams(). */
    /* The model's input or table that reaches it with no check of its range on the way, if any. */
    qrt_value unchecked_source;
    bool behind_layer; /* That source reaches it through a layer. */

    /* Intermediate results of the analysis. */
    bool demanded;      /* A node that surely takes codes uses it. */
    bool offers_codes;  /* It could give codes without a conversion before it. */
    bool offers_floats; /* It could give floats without a conversion before it. */
    bool family_has_codes;
} qrt_choice;

/* Gives an array by value, to free(). */
qrt_status qrt_choose_precisions(const qrt_quantizer *quantizer, const qrt_options *options,
                                 qrt_choice **out);

/* Whether some node of the quantized model holds this value as codes. */
static inline bool qrt_has_codes(const qrt_choice *choice)
{
    return choice->gives_codes || choice->codes_wanted;
}

/* Such a convolution becomes a linear layer, between views that put the channels last and back. */
static inline bool qrt_is_dynamic_convolution(const qrt_subject *subject, const qrt_choice *choice)
{
    return choice->dynamic && qrt_node_is(subject->node, "conv2d");
}

/* Whether a layer reads floats, and scales and quantizes them for itself. */
static inline bool qrt_scales_its_input(const qrt_subject *subject, const qrt_choice *choice)
{
    return choice->equalized && !subject->balance.folded;
}

/* Whether the node reads its input at `index` as codes. That is a float32 operand. */
bool qrt_reads_codes(const qrt_subject *subject, const qrt_choice *choice, size_t index);

/* Sets the subjects' `qparams` and `narrow` from their observers. */
qrt_status qrt_read_observers(qrt_quantizer *quantizer);

/* Sets `qparams` for every value that has codes. */
qrt_status qrt_plan_qparams(const qrt_quantizer *quantizer, qrt_choice *plan);

/* The uint8 qparams that span a range. */
qrt_status qrt_span_qparams(qrt_stream *stream, float low, float high, qrt_qparams *out);

#endif

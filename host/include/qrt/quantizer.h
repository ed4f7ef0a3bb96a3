/* Turns a float model into a quantized one: prepare, calibrate, convert. See docs/quantization.md.
 *
 * A quantizer is used by one thread at a time. It never changes the model that it was given. */
#ifndef QRT_QUANTIZER_H
#define QRT_QUANTIZER_H

#include <qrt/model.h>
#include <qrt/observer.h>

QRT_BEGIN_DECLS

typedef struct qrt_quantizer qrt_quantizer;

typedef enum qrt_precision {
    QRT_PRECISION_DEFAULT,
    /* Dynamic linear layers and static convolutions, subject to `min_snr_db`. */
    QRT_PRECISION_AUTO,
    QRT_PRECISION_FLOAT,  /* The node stays as it is. */
    QRT_PRECISION_INT8,   /* Static codes wherever the registry has them. They may clip. */
    QRT_PRECISION_DYNAMIC /* A linear layer has int8 weights and float32 rows. Others stay float. */
} qrt_precision;

typedef enum qrt_equalizing {
    QRT_EQUALIZE_DEFAULT,
    QRT_EQUALIZE_AUTO, /* Where it lowers the error. */
    QRT_EQUALIZE_NEVER,
    QRT_EQUALIZE_ALWAYS
} qrt_equalizing;

/* As `table_bits`: the table stays as it is. */
#define QRT_KEEP_TABLE (-1)

/* As `float_outputs`: a static layer whose result is an output writes codes to dequantize. */
#define QRT_CODED_OUTPUTS (-1)

/* Settings for the nodes that match both `op` and `name`, where NULL matches all. A setting that is
 * zero leaves what earlier rules chose. It is an error if no node matches. */
typedef struct qrt_quantize_rule {
    size_t size;
    const char *op;   /* Such as "linear", or "table". */
    const char *name; /* A shell pattern. */
    qrt_precision precision;
    const qrt_observer_params *observer; /* Observes the node's result: uint8, per tensor. */
    int32_t table_bits;                  /* 8, 4 or 2, for a table or for a lookup's tables. */
    qrt_equalizing equalize;             /* Whether to equalize a layer's input. */
    /* 8 or 4, for a linear layer that is dynamic. Under QRT_PRECISION_AUTO a 4-bit layer may still
     * get more bits, to reach `min_snr_db`. */
    int32_t weight_bits;
    int32_t group_size; /* The 4-bit weights that share a scale: a multiple of 8. Default 128. */
} qrt_quantize_rule;

typedef struct qrt_quantizer_params {
    size_t size;
    int32_t table_bits; /* For float tables that no rule names. Default 8. */
    const qrt_quantize_rule *const *rules;
    size_t rule_count;
    /* Gives the most sensitive nodes more precision until every output has this signal-to-noise
     * ratio. 0 means 20 dB, for the error of the quantizer's own choices alone. */
    double min_snr_db;
    /* The most bytes of input in each of two samples that are kept to measure errors with. One
     * batch is always kept. Default 16 MiB. */
    size_t sample_bytes;
    int8_t float_outputs; /* Outputs are float32, unless this is QRT_CODED_OUTPUTS. */
    /* Called after each batch of each stage, on the caller's thread. False stops with an error. */
    bool (*progress)(void *user, const char *stage, size_t done, size_t total);
    void *user;
} qrt_quantizer_params;

/* Prepares: decides each node's dtype, and which values to observe. Retains the model and the
 * stream, on which all its work runs; NULL means a new one on "auto". `params` may be NULL. */
QRT_API qrt_status qrt_quantizer_create(const qrt_model *model, qrt_stream *stream,
                                        const qrt_quantizer_params *params, qrt_quantizer **out);

QRT_API void qrt_quantizer_release(qrt_quantizer *quantizer);

/* Whether calibration finds a range for this value of the float model's graph. */
QRT_API bool qrt_quantizer_observes(const qrt_quantizer *quantizer, qrt_value value);

/* Runs one batch, given as to qrt_session_call(), through the float model. A batch that fails
 * leaves the quantizer as it was. */
QRT_API qrt_status qrt_quantizer_calibrate(qrt_quantizer *quantizer, qrt_tensor *const *inputs,
                                           size_t input_count);

/* Gives the quantized model. Calibration may go on afterwards, for another. A model of tables,
 * and of layers that rules make dynamic, needs no batch. */
QRT_API qrt_status qrt_quantizer_convert(qrt_quantizer *quantizer, qrt_model **out);

/* All three steps. `batches` holds the model's inputs for each batch in turn. */
QRT_API qrt_status qrt_quantize_model(const qrt_model *model, qrt_stream *stream,
                                      const qrt_quantizer_params *params,
                                      qrt_tensor *const *batches, size_t batch_count,
                                      qrt_model **out);

/* The model in reference form, for debugging: each node that computes on codes becomes dequantize,
 * its float op, and quantize. Every other node stays as it is. */
QRT_API qrt_status qrt_model_reference(const qrt_model *model, qrt_model **out);

/* Fills `order`, which has room for the graph's `node_count` values, with every node: those with
 * the lowest `snr_db` first, and the unmeasured last. qrt_graph_node() gives each one's `note`. */
QRT_API qrt_status qrt_model_report(const qrt_model *model, qrt_value *order);

/* Writes one line on output number `output`: its SNR against the float model, and the node at which
 * its error starts. A line longer than `line_bytes` is truncated. It holds the model's own
 * names. */
QRT_API qrt_status qrt_model_summary(const qrt_model *model, size_t output, char *line,
                                     size_t line_bytes);

QRT_END_DECLS

#endif

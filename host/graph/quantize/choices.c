/* Chooses dtypes in four sweeps. Static layers take codes. A cheap op does so only between a node
 * that has codes and one that wants them, so conversions are few and lie next to the layers. */
#include "graph/quantize/choices.h"

#include <qrt/row_source.h>

typedef struct planner {
    const qrt_quantizer *quantizer;
    const qrt_subject *subjects;
    const qrt_options *options;
    qrt_choice *plan;
} planner;

static bool is_cheap(qrt_role role)
{
    return role >= QRT_ROLE_NORM;
}

static bool follows_inputs(qrt_role role)
{
    return role == QRT_ROLE_MOVER || role == QRT_ROLE_JOIN;
}

static bool touches_non_finite(const planner *p, qrt_value v)
{
    const qrt_node *node = p->subjects[v].node;
    bool found = p->subjects[v].non_finite;
    for (size_t i = 0; i < node->operand_count; i++)
        found |= p->subjects[node->operands[i]].non_finite;
    return found;
}

/* NULL if nothing keeps the node from codes. */
static const char *obstacle(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    const qrt_precision precision = p->plan[v].precision;
    if (precision == QRT_PRECISION_FLOAT)
        return subject->precision == precision ? "a rule keeps it in float"
                                               : "kept in float to meet the floor";
    if (precision == QRT_PRECISION_DYNAMIC)
        return "a rule says dynamic, which only linear layers can be";
    if (touches_non_finite(p, v))
        return "calibration found NaN or infinities in its inputs or its result";
    if (precision == QRT_PRECISION_AUTO && qrt_class_of(subject->node)->is_steep)
        return "it would magnify the error of codes";
    if (subject->role == QRT_ROLE_LOOKUP && !p->quantizer->asks_for_codes)
        return "it writes floats, so that a table with larger values can replace its own";
    return NULL;
}

static void choose_table(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    qrt_choice *choice = &p->plan[v];
    const int32_t bits =
        subject->table_bits ? subject->table_bits : p->quantizer->params.table_bits;
    if (qrt_dtype_in(qrt_table_describe(subject->node->info.table)->dtype, QRT_ROW_CODES))
        choice->why = "it was already quantized";
    else if (qrt_table_source(subject->node->info.table))
        choice->why = "its rows are not in memory";
    else if (bits == QRT_KEEP_TABLE)
        choice->why = "the settings keep it as it is";
    else if (subject->is_lossy_table)
        choice->why = "it is small, and would lose too much at 8 bits";
    else if (choice->precision == QRT_PRECISION_FLOAT && subject->precision != choice->precision)
        choice->why = "kept in float to meet the floor";
    else {
        choice->table_bits = bits;
        choice->why = subject->table_bits ? "a rule gives its bits" : "it has the default bits";
    }
}

static void choose_attention(const planner *p, qrt_value v)
{
    qrt_choice *choice = &p->plan[v];
    choice->has_int16 = choice->precision != QRT_PRECISION_FLOAT;
    choice->why = choice->has_int16 ? "each row is rounded to int16 as it comes" : obstacle(p, v);
}

/* Why the node takes codes whatever its neighbours do, or NULL. */
static const char *anchoring(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    if (subject->role == QRT_ROLE_LAYER)
        return "int8 weights on codes";
    if (subject->role != QRT_ROLE_NORM && subject->role != QRT_ROLE_FUNCTION)
        return NULL;
    if (p->plan[v].precision == QRT_PRECISION_INT8)
        return "a rule says int8";
    /* A batch norm of [N, C] floats is there because their ranges differ. */
    if (subject->role == QRT_ROLE_NORM && subject->node->info.form->rank > 2 &&
        p->quantizer->has_convolutions)
        return "no layer before it can absorb it";
    return NULL;
}

bool qrt_reads_codes(const qrt_subject *subject, const qrt_choice *choice, size_t index)
{
    if (subject->role == QRT_ROLE_LAYER && index == QRT_DENSE_RESIDUAL)
        return choice->gives_codes;
    if (subject->role == QRT_ROLE_FUNCTION || subject->role == QRT_ROLE_JOIN)
        return choice->takes_codes;
    return index == 0 && choice->takes_codes && !qrt_scales_its_input(subject, choice);
}

/* Why the layer quantizes each row as it comes, or NULL. */
static const char *why_dynamic(const qrt_subject *subject, qrt_precision precision)
{
    if (subject->role == QRT_ROLE_RECURRENT && precision != QRT_PRECISION_FLOAT)
        return "int8 weights, and the state quantized at each step";
    if (subject->role != QRT_ROLE_LAYER)
        return NULL;
    if (!qrt_node_is(subject->node, "linear"))
        return precision == QRT_PRECISION_DYNAMIC && subject->precision == QRT_PRECISION_AUTO
                   ? "int8 weights, and a scale for each pixel to meet the floor"
                   : NULL;
    if (precision == QRT_PRECISION_DYNAMIC)
        return "a rule says dynamic: int8 weights, and each row quantized as it comes";
    return precision == QRT_PRECISION_AUTO ? "int8 weights, and each row quantized as it comes"
                                           : NULL;
}

static void place_anchor(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    const qrt_node *node = subject->node;
    qrt_choice *choice = &p->plan[v];
    choice->why = why_dynamic(subject, choice->precision);
    choice->dynamic = choice->why;
    if (choice->dynamic)
        return;
    choice->why = obstacle(p, v);
    if (choice->why)
        return;
    choice->why = anchoring(p, v);
    choice->takes_codes = choice->why;
    choice->equalized = choice->takes_codes && subject->balance.scales &&
                        (p->options->equalize || subject->equalize == QRT_EQUALIZE_ALWAYS);
    if (choice->equalized && subject->balance.folded)
        p->plan[node->operands[0]].carried = &subject->balance;
    for (size_t i = 0; i < node->info.input_count; i++)
        p->plan[node->info.inputs[i]].demanded |= qrt_reads_codes(subject, choice, i);
}

static bool codes_are_free(const planner *p, qrt_value v)
{
    return p->plan[v].offers_codes || p->plan[v].demanded ||
           p->subjects[v].role == QRT_ROLE_CONSTANT;
}

/* A lookup's users are mostly the slices of one group, which all take codes or all take floats. */
static bool floats_are_free(const planner *p, qrt_value v)
{
    return !p->plan[v].offers_codes || p->subjects[v].role == QRT_ROLE_LOOKUP ||
           (p->plan[v].offers_floats && p->subjects[v].uses == 1);
}

static void find_offers(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    const qrt_node *node = subject->node;
    qrt_choice *choice = &p->plan[v];
    if (subject->role == QRT_ROLE_LAYER) {
        const qrt_value residual = qrt_input_of(node, QRT_DENSE_RESIDUAL);
        choice->offers_codes = choice->takes_codes && (!residual || codes_are_free(p, residual));
        choice->offers_floats = !residual;
    } else if (choice->takes_codes) {
        choice->offers_codes = true;
    } else if (!choice->why && (subject->role == QRT_ROLE_LOOKUP || is_cheap(subject->role))) {
        choice->offers_codes = choice->offers_floats = true;
        for (size_t i = 0; is_cheap(subject->role) && i < node->operand_count; i++)
            if (qrt_is_float(p->subjects[node->operands[i]].node)) {
                choice->offers_codes &= codes_are_free(p, node->operands[i]);
                choice->offers_floats &= floats_are_free(p, node->operands[i]);
            }
    }
}

static const char *why_between(const qrt_subject *subject, const qrt_choice *choice)
{
    if (subject->role == QRT_ROLE_LOOKUP)
        return choice->gives_codes ? "its users take codes" : "it has a user that takes floats";
    if (choice->gives_codes)
        return follows_inputs(subject->role) ? "it follows its inputs"
                                             : "it lies between nodes on codes";
    if (!choice->offers_codes)
        return "an input is float, so codes would save no conversion";
    return subject->is_output
               ? "it is an output, so codes would save no conversion"
               : "it has a user that takes floats, so codes would save no conversion";
}

/* With users of both kinds, floats and one quantize lose less than codes and one dequantize. */
static void settle_result(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    qrt_choice *choice = &p->plan[v];
    const bool coded_output = subject->is_output && subject->role == QRT_ROLE_LAYER &&
                              p->quantizer->params.float_outputs == QRT_CODED_OUTPUTS &&
                              !subject->narrow;
    const bool for_output = coded_output && !choice->floats_wanted;
    choice->floats_wanted |= subject->is_output && !coded_output;
    choice->gives_codes = choice->offers_codes && (choice->codes_wanted || for_output) &&
                          !(choice->floats_wanted && choice->offers_floats);
    if (subject->role == QRT_ROLE_NORM && choice->takes_codes &&
        choice->precision == QRT_PRECISION_AUTO && !choice->codes_wanted &&
        !p->plan[subject->node->operands[0]].offers_codes) {
        choice->takes_codes = false;
        choice->why = "it lies between nodes on floats";
    }
    if (is_cheap(subject->role)) {
        choice->gives_codes |= choice->takes_codes;
        choice->takes_codes = choice->gives_codes;
    }
    if (subject->role == QRT_ROLE_LAYER && choice->takes_codes && !choice->gives_codes)
        choice->why = choice->offers_codes
                          ? "int8 weights on codes; it writes floats for a user that takes them"
                          : "int8 weights on codes; it writes floats, like its residual";
    if (!choice->why && (subject->role == QRT_ROLE_LOOKUP || is_cheap(subject->role)))
        choice->why = why_between(subject, choice);
    for (size_t i = 0; i < subject->node->info.input_count; i++) {
        qrt_choice *input = &p->plan[subject->node->info.inputs[i]];
        *(qrt_reads_codes(subject, choice, i) ? &input->codes_wanted : &input->floats_wanted) =
            true;
    }
}

/* A node that only moves codes on their way to a dequantize comes before it. */
static void follow_inputs(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    qrt_choice *choice = &p->plan[v];
    if (!follows_inputs(subject->role) || !choice->offers_codes || choice->gives_codes)
        return;
    const size_t count = subject->role == QRT_ROLE_JOIN ? subject->node->operand_count : 1;
    const qrt_value *inputs = subject->node->operands;
    for (size_t i = 0; i < count; i++)
        if (!p->plan[inputs[i]].gives_codes || p->subjects[inputs[i]].uses > 1)
            return;
    for (size_t i = 0; i < count; i++)
        p->plan[inputs[i]].floats_wanted = false;
    choice->takes_codes = choice->gives_codes = true;
    choice->why = why_between(subject, choice);
}

static void equalize_families(const planner *p)
{
    for (qrt_value v = 1; v <= p->quantizer->last; v++)
        p->plan[p->subjects[v].family].family_has_codes |= qrt_has_codes(&p->plan[v]);
    for (qrt_value v = 1; v <= p->quantizer->last; v++)
        if (p->subjects[v].spread.scales && p->plan[p->subjects[v].family].family_has_codes)
            p->plan[v].carried = &p->subjects[v].spread;
}

static void find_unchecked_source(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    const qrt_node_info *node = &subject->node->info;
    qrt_choice *choice = &p->plan[v];
    if (node->table || qrt_node_is(subject->node, "input"))
        choice->unchecked_source = v;
    for (size_t i = 0; !choice->unchecked_source && i < node->input_count; i++)
        if (!qrt_reads_codes(subject, choice, i)) {
            choice->unchecked_source = p->plan[node->inputs[i]].unchecked_source;
            choice->behind_layer =
                subject->role == QRT_ROLE_LAYER || p->plan[node->inputs[i]].behind_layer;
        }
}

static qrt_precision precision_of(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    const bool is_asked = subject->role == QRT_ROLE_TABLE
                              ? qrt_has_asked_bits(p->quantizer, subject)
                              : subject->precision != QRT_PRECISION_AUTO;
    /* Cheap ops between static layers follow those. */
    const bool follows = subject->role == QRT_ROLE_LOOKUP ||
                         (is_cheap(subject->role) && subject->role != QRT_ROLE_NORM);
    if (p->options->only_as_asked && !is_asked && !follows)
        return QRT_PRECISION_FLOAT;
    const qrt_precision other = p->options->precisions ? p->options->precisions[v] : 0;
    return other ? other : subject->precision;
}

/* A 4-bit layer writes plain floats, and fuses nothing but a residual and a ReLU. */
static void choose_weight_bits(const planner *p, qrt_value v)
{
    const qrt_subject *subject = &p->subjects[v];
    qrt_choice *choice = &p->plan[v];
    if (!subject->wants_4_bits || !choice->dynamic)
        return;
    if (choice->precision != subject->precision)
        choice->why = "int8 weights, and not 4 bits, to meet the floor";
    else if (choice->gives_codes || choice->carried)
        choice->why = "int8 weights, and not 4 bits, since a static layer takes its result";
    else {
        choice->why = "a rule gives it 4-bit weights";
        choice->has_4_bits = true;
    }
}

qrt_status qrt_choose_precisions(const qrt_quantizer *quantizer, const qrt_options *options,
                                 qrt_choice **out)
{
    const qrt_value last = quantizer->last;
    const planner p = {quantizer, quantizer->subjects, options,
                       qrt_calloc(last + 1, sizeof(qrt_choice))};
    *out = p.plan;
    if (!p.plan)
        return QRT_ERR_MEMORY;
    for (qrt_value v = 1; v <= last; v++) {
        const qrt_subject *subject = &p.subjects[v];
        p.plan[v].precision = precision_of(&p, v);
        if (subject->role == QRT_ROLE_FIXED)
            p.plan[v].why = subject->why_fixed;
        else if (subject->role == QRT_ROLE_TABLE)
            choose_table(&p, v);
        else if (subject->role == QRT_ROLE_ATTENTION)
            choose_attention(&p, v);
        else if (subject->role != QRT_ROLE_CONSTANT)
            place_anchor(&p, v);
    }
    for (qrt_value v = 1; v <= last; v++)
        find_offers(&p, v);
    for (qrt_value v = last; v >= 1; v--)
        settle_result(&p, v);
    for (qrt_value v = 1; v <= last; v++)
        follow_inputs(&p, v);
    for (qrt_value v = 1; v <= last; v++)
        find_unchecked_source(&p, v);
    if (options->equalize)
        equalize_families(&p);
    for (qrt_value v = 1; v <= last; v++)
        choose_weight_bits(&p, v);
    return QRT_OK;
}

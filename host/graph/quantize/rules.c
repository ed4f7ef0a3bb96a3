/* From the caller's rules to each node's settings. */
#include "graph/quantize/quantizer.h"

#include <qrt/linear_4bit.h>

#include <string.h>

/* A value's histograms take 32 bytes a bin, which adds up in a large graph. */
#define LARGE_GRAPH_NODES 2048
#define LARGE_GRAPH_BINS 512

static qrt_status check_table_bits(int32_t bits)
{
    if (bits == 0 || bits == 8 || bits == 4 || bits == 2 || bits == QRT_KEEP_TABLE)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "table_bits is %d; it must be 8, 4 or 2, or keep the table",
                    bits);
}

static qrt_status check_weight_bits(const qrt_quantize_rule *rule)
{
    if (rule->weight_bits && rule->weight_bits != 8 && rule->weight_bits != 4)
        return qrt_fail(QRT_ERR_ARGUMENT, "weight_bits is %d; it must be 8 or 4",
                        rule->weight_bits);
    if (rule->group_size < 0 || rule->group_size % 8 || rule->group_size > QRT_MAX_GROUP_SIZE)
        return qrt_fail(QRT_ERR_ARGUMENT, "group_size is %d; it must be a multiple of 8, up to %d",
                        rule->group_size, QRT_MAX_GROUP_SIZE);
    if (rule->weight_bits == 4 && rule->precision == QRT_PRECISION_INT8)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "weight_bits is 4 and the precision int8; only dynamic layers have 4 bits");
    return QRT_OK;
}

/* Gives the params with their defaults filled in. */
static qrt_status settle_observer(const qrt_observer_params *given, qrt_observer_params *out)
{
    qrt_observer *observer;
    qrt_observer_info info;
    QRT_TRY(qrt_observer_create(given, &observer));
    const qrt_status status = qrt_observer_describe(observer, &info);
    if (status == QRT_OK)
        *out = *info.params;
    qrt_observer_release(observer);
    QRT_TRY(status);
    out->size = sizeof *out;
    if (out->kind == QRT_OBSERVER_PER_CHANNEL)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the observer is per channel; a model's values have one scale each");
    return qrt_check_dtype("the observer's dtype", out->dtype, QRT_SET(QRT_UINT8));
}

static bool matches(const qrt_quantize_rule *rule, const qrt_node *node)
{
    /* A product with a table was a linear layer to the user. */
    const bool was_linear = qrt_node_is(node, "table_product") || qrt_node_is(node, "search");
    return (!rule->op || qrt_node_is(node, rule->op) ||
            (was_linear && strcmp(rule->op, "linear") == 0)) &&
           (!rule->name || qrt_name_matches(rule->name, node->info.name));
}

static void apply_to_table(const qrt_quantize_rule *rule, qrt_subject *table)
{
    if (rule->table_bits)
        table->table_bits = rule->table_bits;
    else if (rule->precision == QRT_PRECISION_FLOAT)
        table->table_bits = QRT_KEEP_TABLE;
    else if (rule->precision && table->table_bits == QRT_KEEP_TABLE &&
             table->precision == QRT_PRECISION_FLOAT)
        table->table_bits = 0;
    table->precision = rule->precision ? rule->precision : table->precision;
}

/* Returns how many tables it reached. */
static size_t apply_to_node(qrt_quantizer *quantizer, const qrt_quantize_rule *rule,
                            qrt_subject *subject)
{
    if (subject->role == QRT_ROLE_TABLE) {
        apply_to_table(rule, subject);
        return 1;
    }
    subject->precision = rule->precision ? rule->precision : subject->precision;
    subject->equalize = rule->equalize ? rule->equalize : subject->equalize;
    if (rule->weight_bits && qrt_node_is(subject->node, "linear"))
        subject->wants_4_bits = rule->weight_bits == 4;
    subject->group_size = rule->group_size ? rule->group_size : subject->group_size;
    if (rule->observer) {
        subject->observer_params = *rule->observer;
        subject->has_own_observer = true;
    }
    size_t tables = 0;
    for (size_t i = 0; i < subject->node->info.input_count; i++) {
        qrt_subject *input = &quantizer->subjects[subject->node->info.inputs[i]];
        if (input->role == QRT_ROLE_TABLE) {
            apply_to_table(rule, input);
            tables++;
        }
    }
    return tables;
}

static qrt_status refuse_unmatched(const qrt_quantize_rule *rule, const char *what)
{
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "a rule matches no %s: its op is \"%.64s\" and its name \"%.200s\"; the "
                    "model's report lists the nodes",
                    what, rule->op ? rule->op : "*", rule->name ? rule->name : "*");
}

static qrt_status apply_rule(qrt_quantizer *quantizer, const qrt_quantize_rule *given)
{
    qrt_quantize_rule rule;
    qrt_observer_params observer;
    QRT_TRY(qrt_read_params(given, &rule, sizeof rule));
    QRT_TRY(qrt_check_within("precision", (int)rule.precision, 0, QRT_PRECISION_DYNAMIC));
    QRT_TRY(qrt_check_within("equalize", (int)rule.equalize, 0, QRT_EQUALIZE_ALWAYS));
    QRT_TRY(check_table_bits(rule.table_bits));
    QRT_TRY(check_weight_bits(&rule));
    if (rule.observer) {
        QRT_TRY(settle_observer(rule.observer, &observer));
        rule.observer = &observer;
    }
    size_t nodes = 0, tables = 0, layers = 0;
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        if (subject->node->info.constant || !matches(&rule, subject->node))
            continue;
        nodes++;
        layers += qrt_node_is(subject->node, "linear");
        tables += apply_to_node(quantizer, &rule, subject);
    }
    if (!rule.op && !rule.name)
        return QRT_OK;
    if (!nodes)
        return refuse_unmatched(&rule, "node");
    if (rule.weight_bits && !layers)
        return refuse_unmatched(&rule, "linear layer");
    return rule.table_bits && !tables ? refuse_unmatched(&rule, "table or lookup") : QRT_OK;
}

static qrt_observer_params default_observer(const qrt_quantizer *quantizer,
                                            const qrt_subject *subject)
{
    /* An output's extremes are the scores that its user cares about most. */
    if (subject->is_output || subject->role == QRT_ROLE_CONSTANT)
        return *QRT_PARAMS(qrt_observer_params, .kind = QRT_OBSERVER_MIN_MAX);
    return *QRT_PARAMS(qrt_observer_params, .kind = QRT_OBSERVER_HISTOGRAM,
                       .bins = quantizer->last > LARGE_GRAPH_NODES ? LARGE_GRAPH_BINS : 0);
}

qrt_status qrt_apply_rules(qrt_quantizer *quantizer, const qrt_quantizer_params *params)
{
    QRT_TRY(check_table_bits(params->table_bits));
    if (params->rule_count)
        QRT_REQUIRE(params->rules);
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        subject->precision = QRT_PRECISION_AUTO;
        subject->equalize = QRT_EQUALIZE_AUTO;
        subject->group_size = QRT_DEFAULT_GROUP_SIZE;
        subject->observer_params = default_observer(quantizer, subject);
    }
    for (size_t i = 0; i < params->rule_count; i++) {
        if (!params->rules[i])
            return qrt_fail(QRT_ERR_ARGUMENT, "rule %zu is NULL", i);
        QRT_TRY(apply_rule(quantizer, params->rules[i]));
    }
    for (qrt_value v = 1; v <= quantizer->last; v++)
        quantizer->asks_for_codes |= quantizer->subjects[v].precision == QRT_PRECISION_INT8;
    return QRT_OK;
}

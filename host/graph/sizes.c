#include "graph/sizes.h"

#include <string.h>

/* The maximum terms in one list. It also bounds the parser's recursion and the evaluator's
 * stack. */
#define MAX_TERMS 256

/* A term's kind may also be one of + - * / % */
enum { NUMBER = 'n', SIZE = 's', LEAST = '<', GREATEST = '>' };

typedef struct qrt_size_term {
    char kind;
    int64_t value; /* A number, or which size. */
} term;

typedef struct parser {
    const char *text, *at;
    const json_t *names;
    term terms[MAX_TERMS];
    size_t count, depth;
} parser;

static qrt_status refuse(const parser *p, const char *problem)
{
    return qrt_fail(QRT_ERR_ARGUMENT, "the size \"%.200s\" %s at character %td", p->text, problem,
                    p->at - p->text + 1);
}

static bool accept(parser *p, const char *token)
{
    p->at += strspn(p->at, " ");
    const bool found = strncmp(p->at, token, strlen(token)) == 0;
    p->at += found ? strlen(token) : 0;
    return found;
}

static qrt_status emit(parser *p, char kind, int64_t value)
{
    if (p->count == MAX_TERMS)
        return refuse(p, "is too long");
    p->terms[p->count++] = (term){kind, value};
    return QRT_OK;
}

static qrt_status parse_number(parser *p)
{
    int64_t value = 0;
    for (; *p->at >= '0' && *p->at <= '9'; p->at++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *p->at - '0', &value))
            return refuse(p, "overflows");
    return emit(p, NUMBER, value);
}

static qrt_status parse_name(parser *p)
{
    const size_t length = strspn(p->at, QRT_NAME_CHARACTERS);
    const json_t *number = json_object_getn(p->names, p->at, length);
    if (!number)
        return refuse(p, length ? "has an undeclared name" : "lacks a number or a name");
    p->at += length;
    return emit(p, SIZE, json_integer_value(number));
}

// NOLINTBEGIN(misc-no-recursion): `depth` bounds it.
static qrt_status parse_sum(parser *p);

static qrt_status parse_until(parser *p, const char *token)
{
    QRT_TRY(parse_sum(p));
    return accept(p, token) ? QRT_OK : refuse(p, *token == ',' ? "lacks a comma" : "lacks a )");
}

static qrt_status parse_factor(parser *p)
{
    if (++p->depth > MAX_TERMS)
        return refuse(p, "is too long");
    if (accept(p, "-")) {
        QRT_TRY(emit(p, NUMBER, 0));
        QRT_TRY(parse_factor(p));
        return emit(p, '-', 0);
    }
    if (accept(p, "("))
        return parse_until(p, ")");
    const bool least = accept(p, "min(");
    if (least || accept(p, "max(")) {
        QRT_TRY(parse_until(p, ","));
        QRT_TRY(parse_until(p, ")"));
        return emit(p, least ? LEAST : GREATEST, 0);
    }
    return *p->at >= '0' && *p->at <= '9' ? parse_number(p) : parse_name(p);
}

static qrt_status parse_product(parser *p)
{
    QRT_TRY(parse_factor(p));
    while (accept(p, "*") || accept(p, "//") || accept(p, "%")) {
        const char sign = p->at[-1];
        QRT_TRY(parse_factor(p));
        QRT_TRY(emit(p, sign, 0));
    }
    return QRT_OK;
}

static qrt_status parse_sum(parser *p)
{
    QRT_TRY(parse_product(p));
    while (accept(p, "+") || accept(p, "-")) {
        const char sign = p->at[-1];
        QRT_TRY(parse_product(p));
        QRT_TRY(emit(p, sign, 0));
    }
    return QRT_OK;
}
// NOLINTEND(misc-no-recursion)

static size_t start_of(const qrt_size_list *list, int index)
{
    return index ? list->ends[index - 1] : 0;
}

static qrt_status append(qrt_size_list *list, const term *terms, size_t count)
{
    if (list->count == QRT_MAX_RANK)
        return qrt_fail(QRT_ERR_ARGUMENT, "there are more than %d sizes", QRT_MAX_RANK);
    const size_t start = start_of(list, list->count);
    term *all = qrt_malloc(start + count, sizeof *all);
    if (!all)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < start + count; i++) {
        all[i] = i < start ? list->terms[i] : terms[i - start];
        list->varies |= all[i].kind == SIZE;
    }
    free(list->terms);
    list->terms = all;
    list->ends[list->count++] = (uint16_t)(start + count);
    return QRT_OK;
}

qrt_status qrt_sizes_parse(qrt_size_list *list, const char *text, const json_t *names)
{
    parser p;
    p.text = p.at = text;
    p.names = names;
    for (bool more = text[strspn(text, " ")]; more;) {
        p.count = p.depth = 0;
        QRT_TRY(parse_sum(&p));
        more = accept(&p, ",");
        if (!more && *p.at)
            return refuse(&p, "cannot be read");
        QRT_TRY(append(list, p.terms, p.count));
    }
    return QRT_OK;
}

qrt_status qrt_sizes_add_number(qrt_size_list *list, int64_t number)
{
    return append(list, &(term){NUMBER, number}, 1);
}

qrt_status qrt_sizes_read(qrt_size_list *list, const json_t *value, const json_t *names)
{
    const bool is_array = json_is_array(value);
    for (size_t i = 0; i < (is_array ? json_array_size(value) : 1); i++) {
        const json_t *item = is_array ? json_array_get(value, i) : value;
        const int before = list->count;
        if (json_is_integer(item))
            QRT_TRY(qrt_sizes_add_number(list, json_integer_value(item)));
        else if (json_is_string(item))
            QRT_TRY(qrt_sizes_parse(list, json_string_value(item), names));
        if (list->count != before + 1)
            return qrt_fail(QRT_ERR_ARGUMENT, "a size must be one integer or one expression");
    }
    return QRT_OK;
}

void qrt_sizes_clear(qrt_size_list *list)
{
    free(list->terms);
    *list = (qrt_size_list){0};
}

/* False if it overflows, or divides by less than 1. */
static bool combine(char kind, int64_t a, int64_t b, int64_t *out)
{
    if (kind == '+')
        return !__builtin_add_overflow(a, b, out);
    if (kind == '-')
        return !__builtin_sub_overflow(a, b, out);
    if (kind == '*')
        return !__builtin_mul_overflow(a, b, out);
    if (kind == LEAST || kind == GREATEST) {
        *out = kind == LEAST ? QRT_MIN(a, b) : QRT_MAX(a, b);
        return true;
    }
    if (b < 1)
        return false;
    const bool below = a % b < 0;
    *out = kind == '/' ? a / b - below : a % b + (below ? b : 0);
    return true;
}

/* With a `stride` of 0, every size has the first one's value. */
static bool evaluate_strided(const qrt_size_list *list, int index, const int64_t *sizes,
                             int64_t stride, int64_t *out)
{
    /* The top of the stack is `*out`. */
    int64_t stack[MAX_TERMS];
    size_t depth = 0;
    *out = 0;
    for (size_t i = start_of(list, index); i < list->ends[index]; i++) {
        const term t = list->terms[i];
        if (t.kind == NUMBER || t.kind == SIZE) {
            stack[depth++] = *out;
            *out = t.kind == SIZE ? sizes[t.value * stride] : t.value;
        } else if (!depth || !combine(t.kind, stack[--depth], *out, out)) {
            return false;
        }
    }
    return true;
}

static bool evaluate(const qrt_size_list *list, int index, const int64_t *sizes, int64_t *out)
{
    return evaluate_strided(list, index, sizes, 1, out);
}

bool qrt_sizes_evaluate_at(const qrt_size_list *list, int64_t size, int64_t *value)
{
    return evaluate_strided(list, 0, &size, 0, value);
}

qrt_status qrt_sizes_evaluate(const qrt_size_list *list, const int64_t *sizes, int64_t *values)
{
    for (int i = 0; i < list->count; i++)
        if (!evaluate(list, i, sizes, &values[i]))
            return qrt_fail(QRT_ERR_ARGUMENT, "a size overflows, or is divided by less than 1");
    return QRT_OK;
}

static qrt_length express(qrt_lengths *l, char kind, qrt_length a, qrt_length b)
{
    switch (kind) {
    case '+':
        return qrt_length_add(l, a, b);
    case '-':
        return qrt_length_subtract(l, a, b);
    case '*':
        return qrt_length_multiply(l, a, b);
    case '/':
        return qrt_length_divide(l, a, b);
    case '%':
        return qrt_length_subtract(l, a, qrt_length_multiply(l, b, qrt_length_divide(l, a, b)));
    default:
        return (kind == LEAST ? qrt_length_min : qrt_length_max)(l, a, b);
    }
}

void qrt_sizes_express(const qrt_size_list *list, qrt_lengths *l, qrt_length *lengths)
{
    qrt_length stack[MAX_TERMS];
    for (int index = 0; index < list->count; index++) {
        qrt_length top = 0;
        for (size_t i = start_of(list, index), depth = 0; i < list->ends[index]; i++) {
            const term t = list->terms[i];
            if (t.kind == NUMBER || t.kind == SIZE) {
                stack[depth++] = top;
                top = (t.kind == SIZE ? qrt_length_of_size : qrt_length_number)(l, t.value);
            } else if (depth) {
                top = express(l, t.kind, stack[--depth], top);
            }
        }
        lengths[index] = top;
    }
}

bool qrt_sizes_name(const qrt_size_list *list, size_t size)
{
    for (size_t i = 0; i < start_of(list, list->count); i++)
        if (list->terms[i].kind == SIZE && list->terms[i].value == (int64_t)size)
            return true;
    return false;
}

bool qrt_sizes_are_monotonic_in(const qrt_size_list *list, size_t size)
{
    size_t names = 0, remainders = 0;
    for (size_t i = 0; i < start_of(list, list->count); i++) {
        names += list->terms[i].kind == SIZE;
        remainders += list->terms[i].kind == '%';
    }
    return names == 1 && !remainders && qrt_sizes_name(list, size);
}

bool qrt_sizes_are_known(const qrt_size_list *list, const int64_t *sizes)
{
    for (size_t i = 0; i < start_of(list, list->count); i++)
        if (list->terms[i].kind == SIZE && sizes[list->terms[i].value] == QRT_UNKNOWN_SIZE)
            return false;
    return true;
}

bool qrt_sizes_solve(const qrt_size_list *list, int index, int64_t length, int64_t *sizes)
{
    int64_t *unknown = NULL;
    for (size_t i = start_of(list, index); i < list->ends[index]; i++) {
        int64_t *size = list->terms[i].kind == SIZE ? &sizes[list->terms[i].value] : NULL;
        if (!size || *size != QRT_UNKNOWN_SIZE)
            continue;
        if (unknown && unknown != size)
            return false;
        unknown = size;
    }
    if (!unknown)
        return false;
    if (list->ends[index] == start_of(list, index) + 1) {
        *unknown = length;
        return true;
    }
    /* Solves as if the expression were linear. The last evaluation checks the result. */
    int64_t at[2], found, rise, slope;
    bool solved = true;
    for (*unknown = 0; solved && *unknown < 2; ++*unknown)
        solved = evaluate(list, index, sizes, &at[*unknown]);
    solved = solved && combine('-', at[1], at[0], &slope) && combine('-', length, at[0], &rise) &&
             combine('/', rise, slope, unknown) && *unknown >= 0 &&
             evaluate(list, index, sizes, &found) && found == length;
    if (!solved)
        *unknown = QRT_UNKNOWN_SIZE;
    return solved;
}

#include "ops/lengths.h"

#include <string.h>

/* A sum or a product beyond these becomes an atom. */
#define MAX_TERMS 8
#define MAX_FACTORS 4

typedef enum entry_kind {
    POLYNOMIAL,
    /* The atoms. */
    SIZE,
    UNKNOWN,
    SUM,
    PRODUCT,
    QUOTIENT,
    MINIMUM,
    BROADCAST
} entry_kind;

/* A number times some atoms. They are in descending order, and 0 stands for none. */
typedef struct term {
    int64_t coefficient;
    qrt_length atoms[MAX_FACTORS];
} term;

/* The normal form of a length. It has no padding and its unused fields are zero, so that equal
 * forms have equal bytes. */
typedef struct form {
    uint32_t kind, term_count;
    qrt_length a, b;       /* An atom's operands, or its number. */
    term terms[MAX_TERMS]; /* A polynomial's nonzero terms, in the order of their atoms. */
} form;

typedef struct qrt_length_entry {
    form form;
    bool is_nonnegative;
} entry;

/* Handle 0 is the polynomial without terms, and has no entry. */
static const entry zero = {.is_nonnegative = true};

static const entry *entry_of(const qrt_lengths *l, qrt_length handle)
{
    return handle ? &l->entries[handle - 1] : &zero;
}

/* A copy, since making another length may move the entries. */
static form form_of(const qrt_lengths *l, qrt_length handle)
{
    return entry_of(l, handle)->form;
}

void qrt_lengths_clear(qrt_lengths *l)
{
    free(l->entries);
    json_decref(l->handles);
    *l = (qrt_lengths){0};
}

static bool make_room(qrt_lengths *l)
{
    if (l->count < l->capacity)
        return true;
    const size_t capacity = QRT_MAX(2 * l->capacity, 64);
    entry *entries = qrt_malloc(capacity, sizeof *entries);
    if (!entries)
        return false;
    if (l->count)
        memcpy(entries, l->entries, l->count * sizeof *entries);
    free(l->entries);
    l->entries = entries;
    l->capacity = capacity;
    return true;
}

static qrt_length store(qrt_lengths *l, const form *f, bool is_nonnegative)
{
    const size_t bytes = offsetof(form, terms) + f->term_count * sizeof(term);
    const json_t *known = json_object_getn(l->handles, (const char *)f, bytes);
    if (known)
        return (qrt_length)json_integer_value(known);
    if (!l->handles)
        l->handles = json_object();
    if (!make_room(l) || json_object_setn_new_nocheck(l->handles, (const char *)f, bytes,
                                                      json_integer((json_int_t)l->count + 1))) {
        l->lacks_memory = true;
        return 0;
    }
    l->entries[l->count++] = (entry){*f, is_nonnegative};
    return (qrt_length)l->count;
}

static qrt_length store_polynomial(qrt_lengths *l, const form *p)
{
    bool is_nonnegative = true;
    for (const term *t = p->terms; t < p->terms + p->term_count; t++) {
        is_nonnegative &= t->coefficient > 0;
        for (size_t i = 0; i < MAX_FACTORS; i++)
            is_nonnegative &= entry_of(l, t->atoms[i])->is_nonnegative;
    }
    return p->term_count ? store(l, p, is_nonnegative) : 0;
}

/* The polynomial that is just this atom. */
static qrt_length atom(qrt_lengths *l, entry_kind kind, qrt_length a, qrt_length b,
                       bool is_nonnegative)
{
    const qrt_length handle = store(l, &(form){.kind = kind, .a = a, .b = b}, is_nonnegative);
    return store_polynomial(l, &(form){.term_count = 1, .terms = {{1, {handle}}}});
}

/* As atom(), for a commutative operation whose result is nonnegative if its operands are. */
static qrt_length symmetric_atom(qrt_lengths *l, entry_kind kind, qrt_length a, qrt_length b)
{
    return atom(l, kind, QRT_MIN(a, b), QRT_MAX(a, b),
                qrt_length_is_nonnegative(l, a) && qrt_length_is_nonnegative(l, b));
}

/* The atom that a term is, or else a polynomial. */
static form lone_atom(const qrt_lengths *l, const term *t)
{
    return form_of(l, t->coefficient == 1 && !t->atoms[1] ? t->atoms[0] : 0);
}

static form as_atom(const qrt_lengths *l, qrt_length length)
{
    const form p = form_of(l, length);
    return p.term_count == 1 ? lone_atom(l, p.terms) : zero.form;
}

bool qrt_length_as_number(const qrt_lengths *l, qrt_length length, int64_t *number)
{
    const form *p = &entry_of(l, length)->form;
    *number = p->terms[0].coefficient;
    return p->term_count <= 1 && !p->terms[0].atoms[0];
}

qrt_length qrt_length_number(qrt_lengths *l, int64_t number)
{
    return store_polynomial(l, &(form){.term_count = number != 0, .terms = {{number, {0}}}});
}

qrt_length qrt_length_of_size(qrt_lengths *l, int64_t size)
{
    return atom(l, SIZE, (qrt_length)(l->same_as ? l->same_as[size] : (size_t)size), 0, true);
}

qrt_length qrt_length_unknown(qrt_lengths *l)
{
    return atom(l, UNKNOWN, (qrt_length)l->count, 0, false);
}

bool qrt_length_is(const qrt_lengths *l, qrt_length length, int64_t number)
{
    int64_t value;
    return qrt_length_as_number(l, length, &value) && value == number;
}

bool qrt_length_is_nonnegative(const qrt_lengths *l, qrt_length length)
{
    return entry_of(l, length)->is_nonnegative;
}

/* Deeper lengths than this count as dependent. That bounds the stack and the time. */
#define MAX_DEPTH 12

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
static bool depends(const qrt_lengths *l, qrt_length handle, const bool *sizes, int depth)
{
    const form *f = &entry_of(l, handle)->form;
    if (f->kind == SIZE || f->kind == UNKNOWN || depth == MAX_DEPTH)
        return f->kind != SIZE || sizes[f->a];
    if (f->kind != POLYNOMIAL)
        return depends(l, f->a, sizes, depth + 1) || depends(l, f->b, sizes, depth + 1);
    for (const term *t = f->terms; t < f->terms + f->term_count; t++)
        for (size_t i = 0; i < MAX_FACTORS && t->atoms[i]; i++)
            if (depends(l, t->atoms[i], sizes, depth + 1))
                return true;
    return false;
}

bool qrt_length_depends(const qrt_lengths *l, qrt_length length, const bool *sizes)
{
    return depends(l, length, sizes, 0);
}

void qrt_length_assume_nonnegative(qrt_lengths *l, qrt_length length)
{
    const form *p = &entry_of(l, length)->form;
    if (length)
        l->entries[length - 1].is_nonnegative = true;
    if (as_atom(l, length).kind != POLYNOMIAL)
        l->entries[p->terms[0].atoms[0] - 1].is_nonnegative = true;
}

/* False if the sum does not fit. A constant term comes first. */
static bool add_term(form *p, term t)
{
    term *at = p->terms, *end = p->terms + p->term_count;
    while (at < end && memcmp(at->atoms, t.atoms, sizeof t.atoms) < 0)
        at++;
    if (at < end && !memcmp(at->atoms, t.atoms, sizeof t.atoms)) {
        if (__builtin_add_overflow(at->coefficient, t.coefficient, &t.coefficient))
            return false;
        memmove(at, at + 1, (size_t)(--end - at) * sizeof t);
        *end = (term){0};
        p->term_count--;
    }
    if (!t.coefficient)
        return true;
    if (p->term_count == MAX_TERMS)
        return false;
    memmove(at + 1, at, (size_t)(end - at) * sizeof t);
    *at = t;
    p->term_count++;
    return true;
}

qrt_length qrt_length_add(qrt_lengths *l, qrt_length a, qrt_length b)
{
    form sum = form_of(l, a);
    const form q = form_of(l, b);
    for (size_t i = 0; i < q.term_count; i++)
        if (!add_term(&sum, q.terms[i]))
            return symmetric_atom(l, SUM, a, b);
    return store_polynomial(l, &sum);
}

/* False if the product does not fit. */
static bool multiply_term(term *t, const term *by)
{
    for (size_t k = 0; k < MAX_FACTORS && by->atoms[k]; k++) {
        size_t i = MAX_FACTORS - 1;
        if (t->atoms[i])
            return false;
        for (; i && t->atoms[i - 1] < by->atoms[k]; i--)
            t->atoms[i] = t->atoms[i - 1];
        t->atoms[i] = by->atoms[k];
    }
    return !__builtin_mul_overflow(t->coefficient, by->coefficient, &t->coefficient);
}

qrt_length qrt_length_multiply(qrt_lengths *l, qrt_length a, qrt_length b)
{
    const form p = form_of(l, a), q = form_of(l, b);
    form product = zero.form;
    for (size_t i = 0; i < p.term_count; i++)
        for (size_t k = 0; k < q.term_count; k++) {
            term t = p.terms[i];
            if (!multiply_term(&t, &q.terms[k]) || !add_term(&product, t))
                return symmetric_atom(l, PRODUCT, a, b);
        }
    return store_polynomial(l, &product);
}

qrt_length qrt_length_subtract(qrt_lengths *l, qrt_length a, qrt_length b)
{
    return qrt_length_add(l, a, qrt_length_multiply(l, b, qrt_length_number(l, -1)));
}

/* False if the term lacks one of the divisor's atoms. */
static bool remove_atoms(term *t, const term *divisor)
{
    for (size_t k = 0; k < MAX_FACTORS && divisor->atoms[k]; k++) {
        size_t i = 0;
        while (i < MAX_FACTORS && t->atoms[i] != divisor->atoms[k])
            i++;
        if (i == MAX_FACTORS)
            return false;
        for (; i < MAX_FACTORS; i++)
            t->atoms[i] = i + 1 < MAX_FACTORS ? t->atoms[i + 1] : 0;
    }
    return true;
}

/* Splits `p` into divisor * `whole` + `rest`. No part has more terms than `p`. */
static void divide_terms(const form *p, const term *divisor, form *whole, form *rest)
{
    *whole = *rest = zero.form;
    for (const term *t = p->terms; t < p->terms + p->term_count; t++) {
        term share = *t, left = *t;
        if (remove_atoms(&share, divisor)) {
            const bool below = t->coefficient % divisor->coefficient < 0;
            share.coefficient = t->coefficient / divisor->coefficient - below;
            left.coefficient =
                t->coefficient % divisor->coefficient + (below ? divisor->coefficient : 0);
            add_term(whole, share);
        }
        add_term(rest, left);
    }
}

qrt_length qrt_length_divide(qrt_lengths *l, qrt_length a, qrt_length b)
{
    const form divisor = form_of(l, b), p = form_of(l, a);
    if (divisor.term_count != 1 || divisor.terms[0].coefficient < 1)
        return a == b ? qrt_length_number(l, 1)
                      : atom(l, QUOTIENT, a, b, qrt_length_is_nonnegative(l, a));
    form whole, rest;
    divide_terms(&p, divisor.terms, &whole, &rest);
    qrt_length left = store_polynomial(l, &rest);
    int64_t number;
    if (!left || (qrt_length_as_number(l, left, &number) && !divisor.terms[0].atoms[0]))
        return store_polynomial(l, &whole);
    /* (x // c + y) // b is (x + c * y) // (c * b), which is how PyTorch spells two strides. */
    const form inner = lone_atom(l, &rest.terms[rest.term_count - 1]);
    if (inner.kind == QUOTIENT) {
        rest.terms[--rest.term_count] = (term){0};
        left =
            qrt_length_add(l, inner.a, qrt_length_multiply(l, inner.b, store_polynomial(l, &rest)));
        b = qrt_length_multiply(l, inner.b, b);
    }
    return qrt_length_add(l, store_polynomial(l, &whole),
                          atom(l, QUOTIENT, left, b, qrt_length_is_nonnegative(l, left)));
}

qrt_length qrt_length_min(qrt_lengths *l, qrt_length a, qrt_length b)
{
    if (qrt_length_is(l, b, INT64_MAX) ||
        qrt_length_is_nonnegative(l, qrt_length_subtract(l, b, a)))
        return a;
    if (qrt_length_is(l, a, INT64_MAX) ||
        qrt_length_is_nonnegative(l, qrt_length_subtract(l, a, b)))
        return b;
    return symmetric_atom(l, MINIMUM, a, b);
}

qrt_length qrt_length_max(qrt_lengths *l, qrt_length a, qrt_length b)
{
    const qrt_length greater =
        qrt_length_add(l, a, qrt_length_subtract(l, b, qrt_length_min(l, a, b)));
    if (qrt_length_is_nonnegative(l, a) || qrt_length_is_nonnegative(l, b))
        qrt_length_assume_nonnegative(l, greater);
    return greater;
}

/* True if `a` is the result whenever it broadcasts with `b`. */
static bool absorbs(const qrt_lengths *l, qrt_length a, qrt_length b)
{
    const form own = as_atom(l, a), other = as_atom(l, b);
    int64_t number;
    if (a == b || qrt_length_is(l, b, 1) || (qrt_length_as_number(l, a, &number) && number != 1))
        return true;
    if (own.kind == BROADCAST && (own.a == b || own.b == b))
        return true;
    /* A slice of a table of positions is min(a, rows). If `a` is 1, that is too. */
    return other.kind == MINIMUM && (other.a == a || other.b == a) &&
           qrt_length_as_number(l, other.a == a ? other.b : other.a, &number) && number >= 1;
}

qrt_length qrt_length_broadcast(qrt_lengths *l, qrt_length a, qrt_length b)
{
    if (absorbs(l, a, b))
        return a;
    return absorbs(l, b, a) ? b : symmetric_atom(l, BROADCAST, a, b);
}

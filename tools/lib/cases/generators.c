#include "cases/case.h"

#include <string.h>

/* A file in ops/ defines each. */
#define QRT_OP(name, launcher) extern const case_generator name##_cases;
#include "ops/list.h"

static const case_generator *const generators[] = {
#define QRT_OP(name, launcher) &name##_cases,
#include "ops/list.h"
    NULL};

const case_generator *case_generator_get(size_t index)
{
    const case_generator *const *generator = generators;
    for (; *generator && index; index--)
        generator++;
    return *generator;
}

const case_generator *case_generator_find(const char *op)
{
    for (size_t i = 0; generators[i]; i++)
        if (strcmp(generators[i]->op, op) == 0)
            return generators[i];
    return NULL;
}

static bool find_row(const char *op, const char *backend, qrt_dtype dtype, qrt_registry_row *row)
{
    for (size_t i = 0; qrt_registry_get(i, row); i++)
        if (strcmp(row->op, op) == 0 && (!backend || strcmp(row->backend, backend) == 0) &&
            (!dtype || row->dtype == dtype))
            return true;
    return false;
}

bool registry_has(const char *op, const char *backend, qrt_dtype dtype)
{
    qrt_registry_row row;
    return find_row(op, backend, dtype, &row);
}

bool registry_is_inexact(const char *op, const char *backend, qrt_dtype dtype)
{
    qrt_registry_row row;
    return backend && find_row(op, backend, dtype, &row) && row.inexact;
}

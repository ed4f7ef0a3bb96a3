/* A device's costs, as callers and files give them. */
#ifndef QRT_RUNTIME_PLACEMENT_COSTS_H
#define QRT_RUNTIME_PLACEMENT_COSTS_H

#include <qrt/placement.h>

#include <jansson.h>

/* Takes the costs that are not zero. On failure it may have taken some. */
qrt_status qrt_costs_merge(qrt_costs *into, qrt_costs *given);

/* As qrt_costs_merge(), from a JSON object. `device` is for messages. */
qrt_status qrt_costs_merge_json(qrt_costs *into, json_t *object, const char *device);

/* NULL if memory ran out. */
json_t *qrt_costs_json(qrt_costs costs);

#endif

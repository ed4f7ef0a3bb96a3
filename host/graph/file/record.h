/* One node as a model file lists it. */
#ifndef QRT_GRAPH_FILE_RECORD_H
#define QRT_GRAPH_FILE_RECORD_H

#include "graph/graph.h"

typedef enum qrt_record_type {
    QRT_RECORD_OP,
    QRT_RECORD_INPUT,
    QRT_RECORD_CONSTANT,
    QRT_RECORD_TABLE
} qrt_record_type;

/* Its strings and JSON belong to the file. */
typedef struct qrt_record {
    qrt_record_type type;
    qrt_node_spec spec; /* Without its inputs. Only a constant's qparams have an axis. */
    const json_t *inputs;
    const char *shape;                         /* An input's shape. */
    const char *tensor, *scales, *zero_points; /* These and `order` describe a constant. */
    const json_t *order;
    json_t *source; /* Locates a table whose rows are not in the file. */
    double snr_db;
} qrt_record;

/* Checks all that needs no tensor: the members, the op, and that the inputs come before `value`. */
qrt_status qrt_record_parse(json_t *json, qrt_value value, qrt_record *record);

#endif

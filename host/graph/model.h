/* Models, and running them from within the library. */
#ifndef QRT_GRAPH_MODEL_H
#define QRT_GRAPH_MODEL_H

#include "graph/padding.h"

#include <qrt/session.h>

struct qrt_model {
    qrt_refs refs;
    qrt_graph *graph;
    qrt_padding *padding;   /* NULL without attention. */
    bool takes_any_width[]; /* By value: it serves only as indices or bounds, int32 or int64. */
};

/* Makes a model of the graph exactly as it is. Takes it over, also on failure. */
qrt_status qrt_model_adopt(qrt_graph *graph, qrt_model **out);

/* Finds the sizes from the shapes of the inputs. The others are left QRT_UNKNOWN_SIZE. */
typedef const qrt_form *(*qrt_shape_source)(const void *source, qrt_value input);
void qrt_solve_sizes(const qrt_graph *graph, qrt_shape_source shape_of, const void *source,
                     int64_t *sizes);

/* Counts the swaps. If it differs from `*seen`, updates that and gives a reference to the model;
 * otherwise NULL. */
qrt_model *qrt_live_model_poll(qrt_live_model *live, uint64_t *seen);

/* A callback that sees each value except tables, in order, once it is complete. The tensor has any
 * strides, lies on any device, and is valid during the call alone. The watcher may use the
 * session's stream. */
typedef qrt_status (*qrt_watcher)(void *user, qrt_value value, const qrt_tensor *tensor);

/* A NULL watcher stops watching. */
void qrt_session_watch(qrt_session *session, qrt_watcher watcher, void *user);

#endif

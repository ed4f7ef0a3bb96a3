/* A model is a finished graph. It is immutable, so any number of threads can share one. */
#ifndef QRT_MODEL_H
#define QRT_MODEL_H

#include <qrt/delta.h>
#include <qrt/file.h>
#include <qrt/graph.h>

QRT_BEGIN_DECLS

typedef struct qrt_model qrt_model;

/* Simplifies a copy of the graph as docs/models.md describes: it folds constants and batch norms,
 * fuses ReLUs and residual sums, and groups sibling bags. Weights and tables are shared. */
QRT_API qrt_status qrt_model_create(const qrt_graph *graph, qrt_model **out);

/* Writes one safetensors file; docs/file-formats.md gives its format and limits. Whatever happens,
 * `path` holds either its old contents or the whole new file. */
QRT_API qrt_status qrt_model_save(const qrt_model *model, const char *path);

/* Gives the model exactly as it was saved. Copies it out of the file and verifies its checksums. */
QRT_API qrt_status qrt_model_load(const char *path, qrt_model **out);
QRT_API qrt_status qrt_file_read_model(const qrt_file *file, qrt_model **out);

QRT_API qrt_model *qrt_model_retain(const qrt_model *model);
QRT_API void qrt_model_release(qrt_model *model);

/* Valid as long as the model. */
QRT_API const qrt_graph *qrt_model_graph(const qrt_model *model);

/* Whether input number `input` may be int32 or int64, whichever was declared. True if the input
 * serves only as indices, offsets or lengths. */
QRT_API bool qrt_model_takes_any_width(const qrt_model *model, size_t input);

/* Gives a model in which `table`, of the same dim, replaces the table `name`. All else is shared.
 * The table reaches every use, including products. A model that also holds a constant made from the
 * old rows is refused: see docs/search.md. */
QRT_API qrt_status qrt_model_with_table(const qrt_model *model, const char *name,
                                        const qrt_table *table, qrt_model **out);

/* The model's table of that name, valid as long as the model. NULL if it has none. */
QRT_API const qrt_table *qrt_model_table(const qrt_model *model, const char *name);

/* Applies the delta to the table that it names, and gives the model with the result. */
QRT_API qrt_status qrt_model_apply(const qrt_model *model, const qrt_delta *delta, qrt_model **out);

/* The sum of qrt_table_unknown_keys() over the model's tables. Any thread may ask at any time. */
QRT_API uint64_t qrt_model_unknown_keys(const qrt_model *model);

/* Holds the model that a server answers with. Sessions that follow it take up a new model at their
 * next run, and a run in progress finishes with the old one. Any thread can use it. */
typedef struct qrt_live_model qrt_live_model;

QRT_API qrt_status qrt_live_model_create(const qrt_model *model, qrt_live_model **out);

/* The new model has the same inputs and outputs: names, order, dtypes and ranks. */
QRT_API qrt_status qrt_live_model_swap(qrt_live_model *live, const qrt_model *model);

/* A new reference to the model that it holds now. */
QRT_API qrt_model *qrt_live_model_current(qrt_live_model *live);

/* Swaps in the result of qrt_model_apply(). Calls on several threads lose none of their updates. */
QRT_API qrt_status qrt_live_model_apply(qrt_live_model *live, const qrt_delta *delta);

QRT_API qrt_live_model *qrt_live_model_retain(qrt_live_model *live);
QRT_API void qrt_live_model_release(qrt_live_model *live);

QRT_END_DECLS

#endif

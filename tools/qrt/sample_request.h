/* A request that a model can answer, for `qrt serve` to show. */
#ifndef QRT_TOOLS_SAMPLE_REQUEST_H
#define QRT_TOOLS_SAMPLE_REQUEST_H

#include <qrt/model.h>

/* The JSON body of an inference request, at the model's example sizes. NULL if an input has a dtype
 * that cannot be generated. Use free(). */
char *sample_request(const qrt_model *model);

#endif

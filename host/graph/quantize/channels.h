/* What calibration learns about each channel of a layer's input. */
#ifndef QRT_GRAPH_QUANTIZE_CHANNELS_H
#define QRT_GRAPH_QUANTIZE_CHANNELS_H

#include <qrt/stream.h>
#include <qrt/tensor.h>

typedef struct qrt_channel {
    float least, greatest; /* Widened to hold zero. */
    double sum, squares, nonzeros;
} qrt_channel;

static inline float qrt_channel_size(const qrt_channel *channel)
{
    return -channel->least > channel->greatest ? -channel->least : channel->greatest;
}

typedef struct qrt_channels {
    int axis;
    size_t count;
    double rows; /* How many values each channel has had. */
    qrt_channel items[];
} qrt_channels;

/* Release with free(). */
qrt_status qrt_channels_create(const qrt_tensor_info *form, int axis, qrt_channels **out);

/* Adds what this float32 tensor shows. */
qrt_status qrt_channels_observe(qrt_stream *stream, qrt_channels *channels, const qrt_tensor *x);

void qrt_channels_add(qrt_channels *channels, const qrt_channels *more);
void qrt_channels_reset(qrt_channels *channels);

#endif

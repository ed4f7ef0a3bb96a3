/* Tensors laid out awkwardly in a block of memory, with guard bytes in every gap. */
#ifndef QRT_CONFORM_GUARDED_H
#define QRT_CONFORM_GUARDED_H

#include "cases/case.h"

typedef struct guarded_layout {
    qrt_tensor_info view; /* Its qparams are borrowed. */
    bool writable;
    bool on_device;
    size_t origin; /* Of element [0, ..., 0] in the block. */
    size_t bytes;
    uint8_t *image; /* What the block holds before a run. */
} guarded_layout;

/* Draws strides, alignment and device for a tensor like `like`, and fills the image with guard
 * bytes. A block that is only read ends with its last element, where a sanitizer is watching. */
guarded_layout draw_layout(case_rng *rng, const qrt_tensor_info *like, bool writable);

/* Copy between a block and row-major elements. */
void layout_store(const guarded_layout *layout, uint8_t *block, const void *elements);
void layout_load(const guarded_layout *layout, const uint8_t *block, void *elements);

typedef struct guarded_tensor {
    qrt_tensor *view;
    qrt_tensor *device_block;
    uint8_t *block;
} guarded_tensor;

/* Views a fresh copy of the image. Without a `device`, that is on the host whatever the layout. */
guarded_tensor guarded_create(qrt_stream *stream, const char *device, const guarded_layout *layout);

/* Brings `block` up to date. */
void guarded_fetch(qrt_stream *stream, const guarded_layout *layout, guarded_tensor *tensor);

void guarded_release(guarded_tensor *tensor);

#endif

#include "qconform/guarded.h"

#include "common/cli.h"

#include <stdlib.h>
#include <string.h>

/* Wider than the widest store of any kernel, and a multiple of its alignment. */
#define GUARD_BYTES 512

/* The axes of `like`, innermost first. */
static void memory_order(const qrt_tensor_info *like, int64_t *order)
{
    for (int i = 0; i < like->rank; i++) {
        const int axis = like->rank - 1 - i;
        int at = i;
        for (; at && like->strides[order[at - 1]] > like->strides[axis]; at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
}

static void draw_strides(case_rng *rng, qrt_tensor_info *view)
{
    enum { PERMUTED = 1, ROW_GAPS = 2, ELEMENT_GAPS = 4, REVERSED = 8 };
    static const int kinds[] = {ROW_GAPS,
                                ROW_GAPS,
                                ROW_GAPS,
                                PERMUTED,
                                ELEMENT_GAPS,
                                REVERSED,
                                PERMUTED | ROW_GAPS | ELEMENT_GAPS | REVERSED};
    const int kind = one_in(rng, 2) ? DRAW_FROM(rng, kinds) : 0;
    int64_t order[QRT_MAX_RANK] = {0};
    memory_order(view, order);
    if (kind & PERMUTED)
        shuffle(rng, order, view->rank);
    const int64_t padded = kind & ROW_GAPS ? draw_int(rng, 0, most_of(view->rank - 2, 0)) : -1;
    int64_t stride = kind & ELEMENT_GAPS ? draw_int(rng, 2, 3) : 1;
    for (int i = 0; i < view->rank; i++) {
        view->strides[order[i]] = kind & REVERSED && one_in(rng, 2) ? -stride : stride;
        stride *= most_of(view->shape[order[i]], 1);
        if (i == padded)
            stride += draw_size(rng, 1, least_of(4 * stride, 40));
    }
}

guarded_layout draw_layout(case_rng *rng, const qrt_tensor_info *like, bool writable)
{
    guarded_layout layout = {.view = *like, .writable = writable, .on_device = one_in(rng, 3)};
    qrt_tensor_info *view = &layout.view;
    draw_strides(rng, view);
    const size_t element = dtype_bytes(view->dtype);
    size_t before = 0, after = view->count ? element : 0;
    for (int axis = 0; view->count && axis < view->rank; axis++) {
        const int64_t reach = (view->shape[axis] - 1) * view->strides[axis];
        *(reach < 0 ? &before : &after) += (size_t)llabs(reach) * element;
    }
    size_t shift = one_in(rng, 2) ? element * (size_t)draw_int(rng, 1, 31) : 0;
    if (!layout.on_device && one_in(rng, 8))
        shift += (size_t)draw_int(rng, 0, (int64_t)element - 1);
    layout.origin = GUARD_BYTES + shift + before;
    layout.bytes = layout.origin + after + (writable ? GUARD_BYTES : 0);
    layout.image = cli_calloc(layout.bytes, 1);
    draw_bytes(rng, layout.image, layout.bytes);
    return layout;
}

static void move_elements(const guarded_layout *layout, uint8_t *to, const uint8_t *from,
                          bool to_block)
{
    const qrt_tensor_info *view = &layout->view;
    const size_t element = dtype_bytes(view->dtype);
    const int last = view->rank - 1;
    const int outer_rank = last >= 0 && view->strides[last] == 1 ? last : view->rank;
    const size_t run = outer_rank == last ? (size_t)view->shape[last] * element : element;
    int64_t place[QRT_MAX_RANK] = {0}, offset = 0;
    for (size_t packed = 0, end = tensor_bytes(view); packed < end; packed += run) {
        const size_t spread = layout->origin + (size_t)offset * element;
        memcpy(to + (to_block ? spread : packed), from + (to_block ? packed : spread), run);
        for (int axis = outer_rank - 1; axis >= 0; axis--) {
            offset += view->strides[axis];
            if (++place[axis] < view->shape[axis])
                break;
            offset -= view->strides[axis] * view->shape[axis];
            place[axis] = 0;
        }
    }
}

void layout_store(const guarded_layout *layout, uint8_t *block, const void *elements)
{
    move_elements(layout, block, elements, true);
}

void layout_load(const guarded_layout *layout, const uint8_t *block, void *elements)
{
    move_elements(layout, elements, block, false);
}

guarded_tensor guarded_create(qrt_stream *stream, const char *device, const guarded_layout *layout)
{
    void *block = NULL;
    if (posix_memalign(&block, GUARD_BYTES, layout->bytes))
        cli_fail("out of memory for %zu bytes", layout->bytes);
    guarded_tensor tensor = {.block = memcpy(block, layout->image, layout->bytes)};
    const qrt_tensor_info *view = &layout->view;
    const bool quantized = view->qparams.channels || view->qparams.scale > 0;
    const qrt_tensor_params params = {
        .size = sizeof params,
        .dtype = view->dtype,
        .rank = view->rank,
        .shape = view->shape,
        .strides = view->strides,
        .qparams = quantized ? &view->qparams : NULL,
        .read_only = !layout->writable,
    };
    if (!device || !layout->on_device) {
        cli_check(qrt_tensor_wrap(&params, tensor.block + layout->origin, &tensor.view));
        return tensor;
    }
    qrt_tensor *host_block = NULL;
    void *memory = NULL;
    size_t offset = 0;
    cli_check(qrt_tensor_wrap_vector(QRT_UINT8, block, (int64_t)layout->bytes, &host_block));
    cli_check(qrt_tensor_to(stream, host_block, device, &tensor.device_block));
    qrt_tensor_release(host_block);
    cli_check(qrt_opencl_memory(tensor.device_block, &memory, &offset));
    cli_check(
        qrt_opencl_wrap(stream, device, &params, memory, offset + layout->origin, &tensor.view));
    return tensor;
}

void guarded_fetch(qrt_stream *stream, const guarded_layout *layout, guarded_tensor *tensor)
{
    if (tensor->device_block)
        cli_check(qrt_tensor_read(stream, tensor->device_block, tensor->block, layout->bytes));
}

void guarded_release(guarded_tensor *tensor)
{
    qrt_tensor_release(tensor->view);
    qrt_tensor_release(tensor->device_block);
    free(tensor->block);
}

#include "core/slabs.h"

#include <string.h>
#include <sys/mman.h>

#define SLAB_BYTES ((size_t)16 << 20)
/* Smaller pieces would make a small model take a whole huge page. */
#define MIN_PIECE_BYTES ((size_t)256 << 10)
#define MAX_PIECE_BYTES (SLAB_BYTES / 4)

struct qrt_slab {
    qrt_refs refs;
    char *data;
    size_t used;
};

static qrt_status open_slab(qrt_slab **open)
{
    char *data = qrt_data_alloc(SLAB_BYTES);
    qrt_slab *slab = data ? qrt_malloc(1, sizeof *slab) : NULL;
    if (!slab) {
        qrt_data_free(data, SLAB_BYTES);
        return QRT_ERR_MEMORY;
    }
    *slab = (qrt_slab){.refs = 1, .data = data};
    qrt_slab_release(*open);
    *open = slab;
    return QRT_OK;
}

qrt_status qrt_piece_alloc(qrt_slab **open, size_t bytes, qrt_piece *out)
{
    *out = (qrt_piece){.bytes = bytes};
    if (bytes < MIN_PIECE_BYTES || bytes > MAX_PIECE_BYTES) {
        out->data = qrt_data_alloc(bytes);
    } else {
        out->bytes = qrt_round_up(bytes, QRT_PAGE_GRAIN);
        if (!*open || (*open)->used + out->bytes > SLAB_BYTES)
            QRT_TRY(open_slab(open));
        out->slab = *open;
        out->data = out->slab->data + out->slab->used;
        out->slab->used += out->bytes;
        qrt_refs_add(&out->slab->refs);
    }
    if (!out->data)
        return QRT_ERR_MEMORY;
    memset(out->data, 0, bytes);
    return QRT_OK;
}

void qrt_piece_free(qrt_piece piece)
{
    /* Its pages go back at once, so that a neighbour that lives on does not keep them. */
    if (piece.slab)
        madvise(piece.data, piece.bytes, MADV_DONTNEED);
    else
        qrt_data_free(piece.data, piece.bytes);
    qrt_slab_release(piece.slab);
}

void qrt_slab_release(qrt_slab *slab)
{
    if (!slab || !qrt_refs_drop(&slab->refs))
        return;
    qrt_data_free(slab->data, SLAB_BYTES);
    free(slab);
}

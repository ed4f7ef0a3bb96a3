#include "io/entry_read.h"

#include "core/dtype.h"
#include "io/checksum.h"

static qrt_status read_stored(const qrt_entry *entry, uint64_t begin, void *to, size_t bytes)
{
    return qrt_source_read(entry->source, entry->data_start + entry->offset + begin, to, bytes);
}

static size_t block_bytes(const qrt_entry *entry, uint64_t start)
{
    return QRT_MIN(QRT_BLOCK_BYTES, entry->tensor.bytes - start);
}

qrt_status qrt_fail_checksum(const qrt_entry *entry, uint64_t start, size_t bytes)
{
    return qrt_fail(QRT_ERR_FORMAT,
                    "the file is damaged: bytes %" PRIu64 " to %" PRIu64
                    " of tensor \"%.200s\" fail their checksum",
                    start, start + bytes - 1, entry->tensor.name);
}

static qrt_status verify_block(const qrt_entry *entry, uint64_t start, const void *block)
{
    const size_t bytes = block_bytes(entry, start);
    if (memcmp(qrt_checksum_of(XXH3_64bits(block, bytes)).digits,
               entry->checksums + qrt_checksum_position(start), QRT_CHECKSUM_DIGITS) == 0)
        return QRT_OK;
    return qrt_fail_checksum(entry, start, bytes);
}

qrt_status qrt_entry_verify_memory(const qrt_entry *entry, const uint8_t *data)
{
    for (uint64_t at = 0; at < entry->tensor.bytes; at += QRT_BLOCK_BYTES)
        QRT_TRY(verify_block(entry, at, data + at));
    return QRT_OK;
}

static qrt_status read_block(const qrt_entry *entry, uint64_t start, void *to)
{
    QRT_TRY(read_stored(entry, start, to, block_bytes(entry, start)));
    return verify_block(entry, start, to);
}

static qrt_status read_part_of_block(const qrt_entry *entry, uint64_t start, size_t skipped,
                                     void *to, size_t bytes)
{
    uint8_t *block = qrt_malloc(block_bytes(entry, start), 1);
    const qrt_status status = block ? read_block(entry, start, block) : QRT_ERR_MEMORY;
    if (status == QRT_OK)
        memcpy(to, block + skipped, bytes);
    free(block);
    return status;
}

static qrt_status read_verified(const qrt_entry *entry, uint64_t begin, uint8_t *to, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const size_t skipped = (begin + done) % QRT_BLOCK_BYTES;
        const uint64_t start = begin + done - skipped;
        const size_t wanted = QRT_MIN(block_bytes(entry, start) - skipped, bytes - done);
        QRT_TRY(wanted == block_bytes(entry, start)
                    ? read_block(entry, start, to + done)
                    : read_part_of_block(entry, start, skipped, to + done, wanted));
        done += wanted;
    }
    return QRT_OK;
}

qrt_status qrt_entry_verify(const qrt_entry *entry)
{
    if (!entry->checksums || !entry->tensor.bytes)
        return QRT_OK;
    void *block = qrt_malloc(block_bytes(entry, 0), 1);
    qrt_status status = block ? QRT_OK : QRT_ERR_MEMORY;
    for (uint64_t at = 0; status == QRT_OK && at < entry->tensor.bytes; at += QRT_BLOCK_BYTES)
        status = read_block(entry, at, block);
    free(block);
    return status;
}

/* A column-major tensor is transposed a tile at a time. A "column" runs along the first axis. */
enum {
    TILE_COLUMNS = 32,
    TILE_COLUMN_BYTES = 16384,
    /* Reading this much that is not wanted costs less than a system call. It also keeps a tile's
     * columns out of each other's cache sets. */
    TILE_SLACK_BYTES = 2048 + 64,
    TILE_PITCH = TILE_COLUMN_BYTES + TILE_SLACK_BYTES
};

typedef struct tile {
    uint8_t *data;
    size_t element, row_bytes;
    size_t first_row, rows, first_column, columns;
    size_t pitch;
} tile;

/* Where the stored column lies in a row-major row. */
static size_t place_of_column(const qrt_file_tensor *tensor, size_t column)
{
    size_t place = 0;
    for (int axis = 1; axis < tensor->rank; axis++) {
        const size_t length = (size_t)tensor->shape[axis];
        place = place * length + column % length;
        column /= length;
    }
    return place;
}

static qrt_status fill_tile(const qrt_entry *entry, tile *t)
{
    const size_t stored_pitch = (size_t)entry->tensor.shape[0] * t->element;
    const size_t wanted = t->rows * t->element;
    const uint64_t start = t->first_column * stored_pitch + t->first_row * t->element;
    t->pitch = stored_pitch - wanted <= TILE_SLACK_BYTES ? stored_pitch : TILE_PITCH;
    if (t->pitch == stored_pitch)
        return read_stored(entry, start, t->data, (t->columns - 1) * stored_pitch + wanted);
    for (size_t c = 0; c < t->columns; c++)
        QRT_TRY(read_stored(entry, start + c * stored_pitch, t->data + c * t->pitch, wanted));
    return QRT_OK;
}

static inline __attribute__((always_inline)) void scatter(tile t, const size_t *places, uint8_t *to,
                                                          size_t element)
{
    for (size_t r = 0; r < t.rows; r++, to += t.row_bytes)
        for (size_t c = 0; c < t.columns; c++)
            memcpy(to + places[c] * element, t.data + c * t.pitch + r * element, element);
}

static qrt_status transpose_tile(const qrt_entry *entry, tile t, uint8_t *to)
{
    QRT_TRY(fill_tile(entry, &t));
    size_t places[TILE_COLUMNS];
    for (size_t c = 0; c < t.columns; c++)
        places[c] = place_of_column(&entry->tensor, t.first_column + c);
    if (t.element == 1)
        scatter(t, places, to, 1);
    else if (t.element == 2)
        scatter(t, places, to, 2);
    else if (t.element == 4)
        scatter(t, places, to, 4);
    else
        scatter(t, places, to, 8);
    return QRT_OK;
}

static qrt_status read_column_major(const qrt_entry *entry, size_t element, uint64_t begin,
                                    uint8_t *to, size_t bytes)
{
    tile t = {.data = qrt_malloc(TILE_COLUMNS, TILE_PITCH),
              .element = element,
              .row_bytes = entry->tensor.bytes / (size_t)entry->tensor.shape[0]};
    const size_t rows = bytes / t.row_bytes, columns = t.row_bytes / element;
    qrt_status status = t.data ? QRT_OK : QRT_ERR_MEMORY;
    for (size_t row = 0; status == QRT_OK && row < rows; row += t.rows) {
        t.first_row = begin / t.row_bytes + row;
        t.rows = QRT_MIN(rows - row, TILE_COLUMN_BYTES / element);
        for (size_t column = 0; status == QRT_OK && column < columns; column += TILE_COLUMNS) {
            t.first_column = column;
            t.columns = QRT_MIN(columns - column, (size_t)TILE_COLUMNS);
            status = transpose_tile(entry, t, to + row * t.row_bytes);
        }
    }
    free(t.data);
    return status;
}

static inline __attribute__((always_inline)) void swap_each(uint8_t *data, size_t bytes,
                                                            size_t element)
{
    for (size_t i = 0; i < bytes; i += element) {
        uint64_t word = 0;
        memcpy(&word, data + i, element);
        word = __builtin_bswap64(word) >> (64 - 8 * element);
        memcpy(data + i, &word, element);
    }
}

qrt_status qrt_entry_read(const qrt_entry *entry, uint64_t begin, void *to, size_t bytes)
{
    if (bytes == 0)
        return QRT_OK;
    if (entry->checksums)
        return read_verified(entry, begin, to, bytes);
    const size_t element = qrt_dtype_bytes(entry->tensor.dtype);
    QRT_TRY(entry->column_major ? read_column_major(entry, element, begin, to, bytes)
                                : read_stored(entry, begin, to, bytes));
    if (entry->big_endian && element == 2)
        swap_each(to, bytes, 2);
    else if (entry->big_endian && element == 4)
        swap_each(to, bytes, 4);
    else if (entry->big_endian && element == 8)
        swap_each(to, bytes, 8);
    return QRT_OK;
}

#include "io/mapped_table.h"

#include "core/table.h"
#include "io/entry_read.h"

#include <sys/mman.h>
#include <unistd.h>

qrt_status qrt_map_rows(const qrt_file_table *stored, qrt_table **out)
{
    const qrt_entry *entry = qrt_entry_of(stored->rows);
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t lead = (entry->data_start + entry->offset) % page;
    const uint64_t first = entry->data_start + entry->offset - lead;
    const size_t end = lead + entry->tensor.bytes;

    qrt_pages pages = {.bytes = end + QRT_ROW_SLACK +
                                qrt_row_bytes(stored->dtype, stored->scale_dtype, stored->dim)};
    pages.start = mmap(NULL, pages.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages.start == MAP_FAILED)
        return qrt_fail(QRT_ERR_MEMORY, "out of memory: could not map %zu bytes", pages.bytes);
    uint8_t *start = pages.start;
    const qrt_table_info form = {.rows = stored->rows->shape[0],
                                 .dim = stored->dim,
                                 .dtype = stored->dtype,
                                 .scale_dtype = stored->scale_dtype};
    QRT_TRY(qrt_table_over_pages(&form, pages, start + lead, out));

    /* Zeros must follow the rows, so their last page is a copy. Reading it first also finds a file
     * that has shrunk since it was opened. */
    const size_t shared = end ? (end - 1) / page * page : 0;
    if (mprotect(start + shared, pages.bytes - shared, PROT_READ | PROT_WRITE) != 0)
        return qrt_fail_memory();
    QRT_TRY(qrt_source_read(entry->source, first + shared, start + shared, end - shared));
    if (shared && mmap(start, shared, PROT_READ, MAP_PRIVATE | MAP_FIXED, entry->source->descriptor,
                       (off_t)first) == MAP_FAILED)
        return qrt_fail_system("map the file");
    return qrt_entry_verify_memory(entry, start + lead);
}

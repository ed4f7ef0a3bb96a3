/* The arguments of the search kernels in scan.cl and best_hits.cl. The host and OpenCL compile
 * this. */
#ifndef QRT_CL_KERNELS_SCAN_LAYOUT_H
#define QRT_CL_KERNELS_SCAN_LAYOUT_H

/* A work-group scores one block of rows, a row for each work-item, and stores one of these. */
#define QRT_SCAN_SCORES 0    /* Every score, with its bias. */
#define QRT_SCAN_BLOCK_HIT 1 /* One hit, with the block's best score and the block's number. */
#define QRT_SCAN_ROW_HITS 2  /* A hit for each row that is not excluded. */

/* The bytes of each row that pass through local memory at a time. */
#define QRT_SCAN_CHUNK 64

/* A coded query starts with its step, unit, scaled sum and what the middle code takes off a row's
 * sum. Then come its floats, or a word of high digits and one of low for each four codes. */
#define QRT_QUERY_HEADER_WORDS 4

/* A work-group sorts this many hits for each work-item, and a merge joins this many runs. */
#define QRT_SORT_HITS 4
#define QRT_MERGE_RUNS 8

/* Offsets count bytes. Each array has an entry for each of the launch's queries. */
typedef struct qrt_cl_scan_call {
    uint64_t input_at, bias_at, out_at;
    uint64_t exclude_at, lengths_at;         /* In the inputs' buffers. */
    uint64_t blocks_at, excluded_at;         /* In scratch, after the coded queries. */
    uint32_t mode, query_count, coded_words; /* `coded_words` is the size of one query. */
    uint32_t dim, code_bytes, stride, params_at, index_count;
    uint32_t half_params, is_mapped, is_keyed, has_bias;
    uint32_t blocks, blocks_are_listed; /* Those scored for each query: listed, or the first. */
    uint32_t exclusion_width, wide_exclude, has_lengths, wide_lengths;
    uint32_t fineness; /* The resolution of a quantized query: see docs/search.md. */
    uint32_t unused;   /* Keeps the size a multiple of 8 on every ABI. */
} qrt_cl_scan_call;

/* Turns sorted runs of hits into fewer. Every query has `runs` of `length` hits before. */
typedef struct qrt_cl_sort_call {
    uint64_t from_at, to_at; /* In hits. */
    uint64_t length, new_length;
    uint32_t query_count, runs, new_runs, joined;
} qrt_cl_sort_call;

#endif

/* Keeps CLBlast's products right.
 *
 * Large products go to its "indirect" kernel, whose parameters come from a table of devices. Before
 * 1.6.3 that kernel gives wrong results, and no error, with GEMMK=1 and MWG unequal to NWG, as the
 * table has for Intel's Arc A770 and most of NVIDIA's Turing cards. The C API cannot read the
 * parameters or the library's version. So they are replaced if the header is that old, and each
 * device checks them on one product before its first large one. */
#include "backends/opencl/layers.h"

#include <clblast_c.h>

#define HEADER_VERSION                                                                             \
    (CLBLAST_VERSION_MAJOR * 10000 + CLBLAST_VERSION_MINOR * 100 + CLBLAST_VERSION_PATCH)
#define FIRST_SOUND_VERSION 10603
/* No tile is larger. With sides of one more than a multiple, any tile leaves a ragged edge. */
#define SIDE_STEP 128
#define LONGEST_SIDE 4097

/* Work-groups of 16 x 8 make square tiles of 64 x 64, with 8 KiB of local memory. */
static qrt_status override_parameters(qrt_cl_device *device)
{
    const char *names[] = {"GEMMK", "KREG",  "MWG", "NWG", "KWG", "KWI", "MDIMC", "NDIMC",
                           "MDIMA", "NDIMB", "VWM", "VWN", "SA",  "SB",  "STRM",  "STRN"};
    const size_t values[QRT_COUNTOF(names)] = {0,  1,  64, 64, 16, 2, 16, 8,
                                               16, 16, 4,  4,  1,  1, 0,  0};
    return qrt_cl_override_gemm(device, QRT_COUNTOF(names), names, values);
}

qrt_status qrt_cl_prepare_clblast(qrt_cl_device *device)
{
    if (HEADER_VERSION >= FIRST_SOUND_VERSION || device->clblast_is_prepared)
        return QRT_OK;
    QRT_TRY(override_parameters(device));
    device->clblast_is_prepared = true;
    return QRT_OK;
}

/* The smallest such product that reaches the indirect kernel, which is the one that needs working
 * memory. Both factors are views of one matrix, and the result follows the working memory. */
static qrt_status choose_product(qrt_queue *queue, qrt_cl_product *p, size_t *working)
{
    *working = 0;
    for (size_t side = SIDE_STEP + 1; !*working && side <= LONGEST_SIDE; side += SIDE_STEP) {
        const size_t wide = side + SIDE_STEP;
        *p = (qrt_cl_product){side, wide, side, {NULL, 1, wide}, {NULL, 0, wide}, {NULL, 1, wide}};
        QRT_TRY(qrt_cl_product_bytes(queue, p, working));
    }
    p->c.at = *working / sizeof(float) + 1;
    return QRT_OK;
}

/* Freivalds' check: compares c * v with a * (b * v) for a random v, in far less time than a product
 * takes. All are integers that doubles hold exactly. `v` has room for b * v after it. */
static bool is_product(const qrt_cl_product *p, const float *factors, const float *c, double *v)
{
    double *bv = v + p->columns;
    uint64_t state = 2;
    for (size_t j = 0; j < p->columns; j++)
        v[j] = 1 + qrt_cl_random_word(&state) % 65536;
    for (size_t k = 0; k < p->depth; k++)
        for (size_t j = 0; j < p->columns; j++)
            bv[k] += factors[p->b.at + k * p->b.pitch + j] * v[j];
    for (size_t i = 0; i < p->rows; i++) {
        double difference = 0;
        for (size_t j = 0; j < p->columns; j++)
            difference += c[p->c.at + i * p->c.pitch + j] * v[j];
        for (size_t k = 0; k < p->depth; k++)
            difference -= factors[p->a.at + i * p->a.pitch + k] * bv[k];
        if (difference != 0)
            return false;
    }
    return true;
}

/* `results` starts as zeros, on the device too. */
static qrt_status multiply(qrt_queue *queue, qrt_cl_product p, float *factors, float *results)
{
    qrt_cl_device *device = qrt_cl_device_of(queue);
    const size_t count = p.rows * p.columns, result_bytes = (p.c.at + count) * sizeof(float);
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++)
        factors[i] = (float)(qrt_cl_random_word(&state) % 8);
    qrt_status status = qrt_cl_alloc(device, count * sizeof(float), factors, &p.a.memory);
    p.b.memory = p.a.memory;
    if (status == QRT_OK)
        status = qrt_cl_alloc(device, result_bytes, results, &p.c.memory);
    if (status == QRT_OK)
        status = qrt_cl_multiply(queue, &p, p.c.memory);
    if (status == QRT_OK)
        status = qrt_cl_read((qrt_cl_queue *)queue, p.c.memory, result_bytes, results);
    qrt_cl_free(p.a.memory);
    qrt_cl_free(p.c.memory);
    return status;
}

static qrt_status try_product(qrt_queue *queue, bool *is_right)
{
    qrt_cl_product p;
    size_t working;
    QRT_TRY(choose_product(queue, &p, &working));
    const size_t count = p.rows * p.columns;
    float *factors = qrt_calloc(count + p.c.at + count, sizeof *factors);
    double *v = qrt_calloc(p.columns + p.depth, sizeof *v);
    const qrt_status status =
        factors && v ? multiply(queue, p, factors, factors + count) : QRT_ERR_MEMORY;
    *is_right = status == QRT_OK && is_product(&p, factors, factors + count, v);
    free(factors);
    free(v);
    return status;
}

static qrt_status run_trials(qrt_queue *queue)
{
    qrt_cl_device *device = qrt_cl_device_of(queue);
    bool is_right;
    QRT_TRY(try_product(queue, &is_right));
    if (!is_right) {
        QRT_TRY(override_parameters(device));
        QRT_TRY(try_product(queue, &is_right));
    }
    device->clblast_verdict = is_right ? QRT_CL_RIGHT : QRT_CL_WRONG;
    return QRT_OK;
}

qrt_status qrt_cl_prove_clblast(qrt_queue *queue)
{
    qrt_cl_device *device = qrt_cl_device_of(queue);
    if (device->clblast_verdict == QRT_CL_UNTRIED) {
        qrt_device_begin_preparing(&device->base);
        const qrt_status status =
            device->clblast_verdict == QRT_CL_UNTRIED ? run_trials(queue) : QRT_OK;
        qrt_device_end_preparing(&device->base);
        QRT_TRY(status);
    }
    if (device->clblast_verdict == QRT_CL_RIGHT)
        return QRT_OK;
    return qrt_cl_lack_kernel(
        queue,
        qrt_fail(QRT_ERR_UNSUPPORTED, "CLBlast gives wrong float products on %s", device->name));
}

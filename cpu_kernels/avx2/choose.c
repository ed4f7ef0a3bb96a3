/* Chooses among the x86 GEMM and convolution methods, by their estimated times. */
#include "cpu_kernels/avx2/winograd.h"

/* Bundled rows seldom beat a method that costs less than this, so no weights are kept for them. */
#define MIN_RIVALLED_COST 1.5

qrt_dense_choice qrt_dense_choose_avx2(const qrt_dense_args *a)
{
    const qrt_dense_method *const direct = &qrt_dense_direct.method;
    const blocked_method *winograd = qrt_dense_winograd_for(a);
    if (!winograd && !qrt_dense_suits_bundles(a))
        return (qrt_dense_choice){direct, NULL};
    const qrt_dense_method *method = winograd ? &winograd->method : &qrt_dense_bundles.method;
    const double cost = winograd ? qrt_dense_winograd_cost(a) : qrt_dense_bundles_cost(a);
    if (cost >= DIRECT_COST)
        return (qrt_dense_choice){direct, NULL};
    /* The direct method is made ready too, since a linear layer may later get a small batch. */
    if (cost < MIN_RIVALLED_COST || !qrt_dense_suits_bundled_rows(a))
        return (qrt_dense_choice){method, a->height.out == 1 ? direct : NULL};
    return qrt_dense_bundled_rows_cost(a) < cost ? (qrt_dense_choice){direct, method}
                                                 : (qrt_dense_choice){method, direct};
}

/* Winograd multiplies int16, at half the rate of int8, so on VNNI only F(4x4) is a gain. */
qrt_dense_choice qrt_dense_choose_vnni(const qrt_dense_args *a)
{
    const blocked_method *winograd = qrt_dense_winograd_for(a);
    if (winograd && output_tile_side(a) == 4)
        return (qrt_dense_choice){&winograd->method, NULL};
    return qrt_dense_choose_gemm(a);
}

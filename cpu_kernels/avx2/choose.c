/* Chooses among the x86 methods for a matrix product, by their estimated times. */
#include "cpu_kernels/avx2/winograd.h"

/* Bundled rows seldom beat a method that costs less than this, so no weights are kept for them. */
#define LEAST_RIVALLED_COST 1.5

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
    /* A linear layer that has met many rows will meet few. */
    if (cost < LEAST_RIVALLED_COST || !qrt_dense_suits_light(a))
        return (qrt_dense_choice){method, a->height.out == 1 ? direct : NULL};
    return qrt_dense_light_cost(a) < cost ? (qrt_dense_choice){direct, method}
                                          : (qrt_dense_choice){method, direct};
}

/* Winograd multiplies int16, at half the rate of bytes, which only the large tile repays. */
qrt_dense_choice qrt_dense_choose_vnni(const qrt_dense_args *a)
{
    const blocked_method *winograd = qrt_dense_winograd_for(a);
    if (winograd && side_of(a) == 4)
        return (qrt_dense_choice){&winograd->method, NULL};
    return qrt_dense_choose_gemm(a);
}

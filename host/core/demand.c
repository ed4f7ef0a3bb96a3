#include "core/demand.h"

bool qrt_demand_review(qrt_demand *demand, size_t held, qrt_review review)
{
    const size_t needed = demand->needed;
    demand->needed = 0;
    demand->patience -= demand->patience > 0;
    /* A much larger block is left from an earlier request, and is not the warm-up's. */
    if (review == QRT_AFTER_WARM_UP)
        demand->reserved = QRT_MAX(demand->reserved, needed < held / 2 ? needed : held);
    if (qrt_demand_allows(demand, held))
        return false;
    if (review == QRT_AT_TRIM)
        demand->patience = 0;
    if (review == QRT_AT_TRIM || needed < held / 2)
        return !demand->patience;
    const bool recurs = demand->patience && needed / 2 <= demand->latest_large;
    demand->latest_large = needed;
    demand->patience = QRT_PATIENCE;
    return !recurs;
}

#ifndef QRT_LIMITS_MULTIPLY_H
#define QRT_LIMITS_MULTIPLY_H

#include "limits/qrt_limits.h"

#include <stdbool.h>

bool can_multiply(void);
void multiply_in_registers(size_t products, qrt_limits_products kind);

#endif

/* Runs arithmetic in the default floating-point mode, whatever the caller has set. */
#ifndef QRT_CORE_FLOAT_MODE_H
#define QRT_CORE_FLOAT_MODE_H

#ifdef __x86_64__
#include <xmmintrin.h>

typedef unsigned qrt_float_mode;

#define QRT_MXCSR_DEFAULT 0x1F80u
#define QRT_MXCSR_FLAGS 0x3Fu

static inline qrt_float_mode qrt_float_mode_enter(void)
{
    const unsigned saved = _mm_getcsr();
    if ((saved & ~QRT_MXCSR_FLAGS) != QRT_MXCSR_DEFAULT)
        _mm_setcsr(QRT_MXCSR_DEFAULT);
    return saved;
}

static inline void qrt_float_mode_leave(const qrt_float_mode *saved)
{
    if ((*saved & ~QRT_MXCSR_FLAGS) != QRT_MXCSR_DEFAULT)
        _mm_setcsr(*saved);
}
#else
#include <fenv.h>

typedef fenv_t qrt_float_mode;

static inline qrt_float_mode qrt_float_mode_enter(void)
{
    fenv_t saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void qrt_float_mode_leave(const qrt_float_mode *saved)
{
    fesetenv(saved);
}
#endif

/* Holds the default mode until the end of the enclosing block. */
#define QRT_DEFAULT_FLOAT_MODE                                                                     \
    __attribute__((cleanup(qrt_float_mode_leave), unused)) const qrt_float_mode callers_mode =     \
        qrt_float_mode_enter()

#endif

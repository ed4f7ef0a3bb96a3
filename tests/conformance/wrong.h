/* The faults that wrong_cpu.c and wrong_opencl.c build into the library. */
#ifndef QRT_TESTS_CONFORMANCE_WRONG_H
#define QRT_TESTS_CONFORMANCE_WRONG_H

typedef enum fault {
    NO_FAULT,
    FLIPS_A_BIT,
    WRITES_PAST_THE_END,
    WRITES_BEFORE_THE_START,
    CHANGES_ITS_INPUT,
    LEAVES_AN_ELEMENT_OUT,
    IGNORES_BAD_DATA,
    LOSES_SKIPPED_INDICES,
    REGISTERS_A_NEW_OP,
    CLBLAST_LOSES_BITS,
    OPENCL_ROUNDS_TWICE,
    OPENCL_WRITES_PAST_THE_END
} fault;

extern fault active_fault;

#endif

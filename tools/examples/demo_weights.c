/* Writes seeded, bell-shaped float32 weights as an npy file, for trying qrt with no download.
 * Usage: demo_weights OUT.npy */
#include <stdint.h>
#include <stdio.h>

enum { ROWS = 50000, DIM = 128 };

/* The sum of two uniform values from each of two steps of a linear congruential generator. */
static float next_weight(uint64_t *state)
{
    uint64_t sum = 0;
    for (int step = 0; step < 2; step++) {
        *state = *state * 6364136223846793005U + 1442695040888963407U;
        sum += (*state >> 48) + (*state >> 32 & 0xFFFF);
    }
    return ((float)sum / 0xFFFF - 2) * 0.1F;
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] == '-') {
        (void)fputs("usage: demo_weights OUT.npy\n", stderr);
        return 2;
    }
    FILE *file = fopen(argv[1], "wb");
    if (!file) {
        perror(argv[1]);
        return 1;
    }
    /* The magic, version 1.0, then the length of a header that ends at byte 128. */
    char header[118];
    (void)snprintf(header, sizeof header,
                   "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d)}", ROWS, DIM);
    (void)fprintf(file, "\x93NUMPY%c%c%c%c%-117s\n", 1, 0, (int)sizeof header, 0, header);

    uint64_t state = 1;
    for (int row = 0; row < ROWS; row++) {
        float weights[DIM];
        for (int i = 0; i < DIM; i++)
            weights[i] = next_weight(&state);
        (void)fwrite(weights, sizeof weights, 1, file);
    }
    if (ferror(file) | fclose(file)) {
        perror(argv[1]);
        return 1;
    }
    return 0;
}

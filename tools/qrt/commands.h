/* Each command takes the arguments from its own name on, and exits if it fails. */
#ifndef QRT_TOOLS_COMMANDS_H
#define QRT_TOOLS_COMMANDS_H

#include "common/cli.h"

#include <qrt/delta.h>

void devices_command(int argc, char **argv, FILE *results);
void quantize_command(int argc, char **argv, FILE *results);
void convert_command(int argc, char **argv, FILE *results);
void inspect_command(int argc, char **argv, FILE *results);
void push_command(int argc, char **argv, FILE *results);
void run_command(int argc, char **argv, FILE *results);
void serve_command(int argc, char **argv, FILE *results);
void diff_command(int argc, char **argv, FILE *results);
void apply_command(int argc, char **argv, FILE *results);

void print_delta(const qrt_delta *delta, FILE *results);

/* The next of the command's options. It answers -h and --help itself, and exits. */
int next_option(int argc, char **argv, const char *short_options, const struct option *options,
                FILE *results);

/* After the options: the one file that the command takes, or a usage error. */
const char *file_argument(int argc, char **argv);

#endif

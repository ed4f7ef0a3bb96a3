#include "commands.h"

#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: qrt devices\n"
    "       qrt quantize IN -o OUT [options]\n"
    "       qrt convert MODEL -o OUT [--calibration DATA.npz] [--table-bits 8|4|2]\n"
    "       qrt inspect FILE [--no-verify | --dot [--device D] [--batch N]] [--store URL]\n"
    "       qrt run MODEL --input NAME=FILE.npy... -o DIR [--device D] [--store URL]\n"
    "       qrt diff OLD NEW -o DELTA [--table NAME] [--name NAME]\n"
    "       qrt apply FILE DELTA... -o OUT\n"
    "       qrt push FILE redis://HOST:PORT [--table T] [--name N] [--deadline SECONDS]\n"
    "       qrt serve MODEL [options]\n"
    "       qrt --help | --version\n"
    "\n"
    "devices   Lists the devices that can run ops.\n"
    "quantize  Makes a table file from the weights in a safetensors file, the index\n"
    "          of a sharded one, or an npy file.\n"
    "convert   Makes a quantized model file from an ONNX or .pt2 file, and prints\n"
    "          its accuracy on DATA, which has an array for each input.\n"
    "inspect   Lists what a file of weights, a table file, a delta or a model holds,\n"
    "          and verifies checksums. With --dot it writes a model as Graphviz instead.\n"
    "run       Runs a model on npy files, and writes DIR/NAME.npy for each output.\n"
    "diff      Writes the delta between two versions of a table. --table picks it from\n"
    "          files of several, and --name says what the served model calls it.\n"
    "apply     Writes a table file or a model with the deltas applied, in order.\n"
    "push      Uploads a file's tables, or only T, to Valkey or Redis, or applies a\n"
    "          delta there. N renames the table. Run it again to resume. It takes a\n"
    "          password from the URL, or from QRT_VALKEY_PASSWORD.\n"
    "serve     Serves a model over HTTP and gRPC on 127.0.0.1, with NVIDIA's Triton.\n"
    "\n"
    "Options of quantize:\n"
    "  -o, --output OUT       the table file to write\n"
    "  --tensor NAME          a tensor to quantize; may be repeated\n"
    "                         (default: every 2-D float tensor)\n"
    "  --bits 8|4|2           bits for each value (default: 8)\n"
    "  --method mse|minmax    how each row's scale and bias are chosen\n"
    "                         (default: mse, for the least squared error)\n"
    "  --scales f16|f32|auto  their type (default: auto, which is f32 at 8 bits and\n"
    "                         f16 below, unless that would harm a row)\n"
    "  --device D             where to compute; the file is the same (default: auto)\n"
    "\n"
    "Options of serve:\n"
    "  --name NAME            in URLs (default: the file's, without its extension)\n"
    "  --port N, --grpc-port N, --metrics-port N\n"
    "                         0 is any free port (default: 8000 to 8002, if free)\n"
    "  --device D             where to compute (default: auto)\n"
    "  --threads N            that share a run on the CPU (default: all cores)\n"
    "  --instances N          runs at a time (default: 1)\n"
    "  --memory-limit BYTES   for the values of one run (default: half of memory)\n"
    "  --deltas DIR           apply the delta files that appear there\n"
    "  --store URL            for the tables that the model refers to by name\n"
    "  --cache-bytes N        of the cache for those, or else for the file's own\n"
    "                         tables, which then stay on disk\n"
    "  --triton PATH          the tritonserver program (default: search for it)\n"
    "  --verbose              show Triton's log\n"
    "\n"
    "Exit status: 0 for success, 1 for a failure, 2 for wrong usage.\n";

static const struct {
    const char *name;
    void (*run)(int argc, char **argv, FILE *results);
} commands[] = {
    {"devices", devices_command}, {"quantize", quantize_command}, {"convert", convert_command},
    {"inspect", inspect_command}, {"run", run_command},           {"serve", serve_command},
    {"diff", diff_command},       {"apply", apply_command},       {"push", push_command},
};

int next_option(int argc, char **argv, const char *short_options, const struct option *options,
                FILE *results)
{
    const int option = cli_next_option(argc, argv, short_options, options);
    if (option != 'h')
        return option;
    (void)fputs(help, results);
    exit(cli_finish(CLI_SUCCESS));
}

const char *file_argument(int argc, char **argv)
{
    if (optind == argc)
        cli_usage_error("%s needs a file to read", argv[0]);
    if (optind + 1 < argc)
        cli_usage_error("%s reads one file, so '%s' is one too many", argv[0], argv[optind + 1]);
    return argv[optind];
}

int main(int argc, char **argv)
{
    FILE *results = cli_start("qrt");
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}};
    if (next_option(argc, argv, "+:h", options, results) == 'V') {
        (void)fprintf(results, "qrt %s\n", qrt_version());
        return cli_finish(CLI_SUCCESS);
    }
    const int first = optind;
    if (first >= argc)
        cli_usage_error(
            "name a command: devices, quantize, convert, inspect, run, diff, apply, serve or push");
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(argv[first], commands[i].name) == 0) {
            optind = 0; /* Restarts getopt_long(). */
            commands[i].run(argc - first, argv + first, results);
            return cli_finish(CLI_SUCCESS);
        }
    cli_usage_error("unknown command '%s'; use devices, quantize, convert, inspect, run, diff, "
                    "apply, serve or push",
                    argv[first]);
}

/* qrt convert: reads its options, and hands over to the Python package, which has the importers. */
#include "commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOW_TO_INSTALL                                                                             \
    "install it with \"pip install '.[onnx]'\" in qrt's source folder, or set QRT_PYTHON to a "    \
    "Python that has it"

/* The first entry of sys.path would be the current directory, which may hold anything. */
static const char program[] = "import sys\n"
                              "sys.path[:] = filter(None, sys.path)\n"
                              "try:\n"
                              "    from qrt._convert import main\n"
                              "except ImportError as error:\n"
                              "    sys.exit('qrt: convert needs the qrt package in %s (%s); %s'\n"
                              "             % (sys.executable, error, sys.argv[1]))\n"
                              "sys.exit(main(*sys.argv[2:]))\n";

void convert_command(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"calibration", required_argument, NULL, 'c'},
                                            {"table-bits", required_argument, NULL, 'b'},
                                            {0}};
    static const char *const widths[] = {"8", "4", "2", NULL};
    const char *output = NULL, *calibration = NULL, *bits = widths[0];
    for (int option; (option = next_option(argc, argv, ":ho:", options, results)) != -1;)
        if (option == 'o')
            output = optarg;
        else if (option == 'c')
            calibration = optarg;
        else
            bits = widths[cli_parse_choice("--table-bits", optarg, widths)];
    const char *model = file_argument(argc, argv);
    if (!output || !output[0])
        cli_usage_error("convert needs -o OUT, the model file to write");
    if (calibration && !calibration[0])
        cli_usage_error("--calibration needs the name of an npz file");
    if (cli_is_same_file(output, model) || (calibration && cli_is_same_file(output, calibration)))
        cli_usage_error("%s is an input, so the output cannot replace it", output);

    const char *python = getenv("QRT_PYTHON");
    python = python && python[0] ? python : "python3";
    if (dup2(fileno(results), STDOUT_FILENO) >= 0)
        execlp(python, python, "-c", program, HOW_TO_INSTALL, model, output,
               calibration ? calibration : "", bits, (char *)NULL);
    cli_fail("convert needs Python and the qrt package, but cannot run %s (%s); " HOW_TO_INSTALL,
             python, strerror(errno));
}

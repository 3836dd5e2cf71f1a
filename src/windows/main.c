/* gputally.exe: the verbs that need no daemon. */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <windows.h>

#include "sched/condor/cli.h"
#include "util/array.h"
#include "util/log.h"
#include "util/text.h"
#include "windows/platform.h"

static int monitor(struct cli *cli, int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], "--device-level"))
        return condor_device_level();
    return cli_usage(cli, "on Windows, the monitor needs --device-level and nothing else");
}

static int verb_condor(struct cli *cli, int argc, char **argv)
{
    static const struct verb parts[] = {
        {"discover", .run = condor_discover}, {"monitor", .run = monitor}, {0}};

    if (argc > 1 && text_equal(argv[1], "hook"))
        return cli_usage(cli, "the hooks need gputallyd, which runs only on Linux");
    return cli_run_part(cli, parts, argc, argv);
}

static const struct windows_verb {
    const char *name;
    int (*run)(struct cli *cli, int argc, char **argv);
    const char *summary;
    struct help_page help;
} verbs[] = {
    {"status",
     verb_status,
     "the GPUs now (the default)",
     {"gputally status", "Usage: gputally status [--json | --csv]\n\n"
                         "Asks the driver for each GPU's load, memory and processes.\n\n"
                         "Example: gputally status --json\n"}},
    {"condor",
     verb_condor,
     "HTCondor's GPU discovery and monitor",
     {"gputally condor",
      "Usage: gputally condor discover [FLAGS] | monitor --device-level\n\n"
      "HTCondor runs these; `gputally setup condor` prints the settings. They stand in for\n"
      "condor_gpu_discovery and condor_gpu_utilization. `discover -help` lists the flags.\n\n"
      "Example: gputally condor discover -properties\n"}},
    {"setup",
     verb_setup,
     "print HTCondor's settings for this installation",
     {"gputally setup",
      "Usage: gputally setup condor\n\n"
      "Prints the settings, with this program's path.\n\n"
      "Example, in cmd.exe: gputally setup condor > C:\\condor\\config\\99-gputally.conf\n"}},
    {"doctor",
     verb_doctor,
     "why there are no numbers",
     {"gputally doctor",
      "Usage: gputally doctor [--json]\n\n"
      "Checks the driver and each GPU, and gives a fix for each fault. It exits with 1 if\n"
      "there is one.\n\n"
      "Example: gputally doctor\n"}},
};

static void print_usage(FILE *out)
{
    fputs("Usage: gputally [VERB] [OPTIONS]\n\n", out);
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        fprintf(out, "  %-11s%s\n", verbs[i].name, verbs[i].summary);
    fputs("\n`gputally VERB --help` describes each. The other verbs need Linux.\n", out);
}

static int dispatch(const struct windows_verb *verb, int argc, char **argv)
{
    static struct cli cli;

    cli.verb = verb->name;
    cli.help = verb->help;

    int status = verb->run(&cli, argc, argv);
    if (status == EXIT_OK && (fflush(stdout) != 0 || ferror(stdout)))
        return cli_fail("cannot write the output: %s", strerror(errno));
    return status;
}

int main(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : "";

    /* Under a service, nobody can dismiss a dialog, and the process would wait on it for ever. */
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    /* Nor may what the driver loads in its turn come from the working directory. */
    SetDllDirectoryW(L"");
    if (text_equal(word, WORKER_FLAG))
        return worker_main(argc, argv);
    _setmode(_fileno(stdout), _O_BINARY);
    log_setup("gputally", LOG_LEVEL_INFO);
    if (text_equal(word, "--version"))
        return puts("gputally " GPUTALLY_VERSION) < 0;
    if (text_in_list("--help -h /? help", word)) {
        print_usage(stdout);
        return EXIT_OK;
    }
    if (argc == 1 || word[0] == '-')
        return dispatch(verbs, argc, argv);
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (text_equal(verbs[i].name, word))
            return dispatch(&verbs[i], argc - 1, argv + 1);
    cli_fail("there is no verb '%s' on Windows", word);
    print_usage(stderr);
    return EXIT_USAGE;
}

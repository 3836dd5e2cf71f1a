/* gputally setup condor, with this program's path as HTCondor on Windows must be given it. */
#include <stdio.h>
#include <windows.h>

#include "cli/cli.h"
#include "sched/condor/cli.h"
#include "util/text.h"
#include "windows/platform.h"

/* HTCondor reads its settings in the machine's code page, and expands what follows a $. */
static bool is_plain(const wchar_t *path)
{
    for (; *path; path++)
        if (*path < L' ' || *path > L'~' || *path == L'$')
            return false;
    return true;
}

static int find_program(char *program, size_t size, struct error *err)
{
    wchar_t path[PLATFORM_PATH], brief[PLATFORM_PATH] = L"";

    if (platform_own_path(path, err) < 0)
        return -1;
    platform_utf8(program, size, path);
    if (is_plain(path))
        return 0;
    if (!GetShortPathNameW(path, brief, PLATFORM_PATH) || !*brief || !is_plain(brief))
        return error_set(err,
                         "'%s' has a letter or a sign that HTCondor's settings cannot carry; move "
                         "it to C:\\Program Files\\gputally",
                         program);
    platform_utf8(program, size, brief);
    return 0;
}

/* In HTCondor's newer syntax for arguments: the line in double quotes, and a word in single ones.
 */
static void print_inventory(const char *program)
{
    fputs("MACHINE_RESOURCE_INVENTORY_GPUs = \"'", stdout);
    for (; *program; program++)
        printf(*program == '\'' ? "'%c" : "%c", *program);
    puts("' " CONDOR_DISCOVERY_WORDS " $(GPU_DISCOVERY_EXTRA)\"");
}

int verb_setup(struct cli *cli, int argc, char **argv)
{
    char program[3 * PLATFORM_PATH];
    struct error err;

    cli_no_options(cli, argc, argv);
    if (optind != argc - 1 || !text_equal(argv[optind], "condor"))
        return cli_usage(cli, "on Windows, the only scheduler is condor");
    if (find_program(program, sizeof(program), &err) < 0)
        return cli_fail("%s", err.text);
    puts("# gputally " GPUTALLY_VERSION " for HTCondor on Windows. Put this in the last file of\n"
         "# LOCAL_CONFIG_DIR, in place of `use feature:GPUs`, and restart the startd.\n"
         "# Slots and jobs get each device's use, not each job's own.\n");
    print_inventory(program);
    printf(CONDOR_GPU_ENVIRONMENT
           "\n# HTCondor's own condition never starts a monitor on Windows.\n"
           "use feature:GPUsMonitor\n"
           "STARTD_CRON_GPUs_MONITOR_EXECUTABLE = %s\n"
           "STARTD_CRON_GPUs_MONITOR_ARGS = condor monitor --device-level\n"
           "STARTD_CRON_GPUs_MONITOR_CONDITION = TotalGPUs > 0\n",
           program);
    return EXIT_OK;
}

/* gputally-condor-monitor, for HTCondor's GPU_MONITOR, which names a program and no arguments. */
#include "sched/condor/cli.h"
#include "util/log.h"

int main(int argc, char **argv)
{
    (void)argv;
    log_setup("gputally", LOG_LEVEL_INFO);
    if (argc == 1)
        return condor_device_level();
    log_error("this takes no arguments: it is `gputally condor monitor --device-level`");
    return EXIT_USAGE;
}

/* gputally condor: the programs that HTCondor runs. */
#include "sched/condor/cli.h"

#include "util/text.h"

static int monitor(struct cli *cli, int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], "--device-level"))
        return condor_device_level();
    return condor_monitor(cli, argc, argv);
}

static int verb_condor(struct cli *cli, int argc, char **argv)
{
    static const struct verb parts[] = {{"discover", .run = condor_discover},
                                        {"monitor", .run = monitor},
                                        {"hook", .run = condor_hook},
                                        {0}};

    return cli_run_part(cli, parts, argc, argv);
}

static char *list_names(const struct config *config, enum section_kind kind, struct error *err)
{
    (void)config;
    if (kind != SECTION_ACCOUNT)
        return strdup("");
    error_set(err, "a job can name any accounting group");
    return NULL;
}

const struct scheduler_cli condor_cli = {
    .name = "condor",
    .verb = {"condor", verb_condor, false},
    .setup = condor_setup,
    .doctor = condor_doctor,
    .names = list_names,
};

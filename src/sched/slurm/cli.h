/* The parts of slurm_cli. */
#ifndef GPUTALLY_SCHED_SLURM_CLI_H
#define GPUTALLY_SCHED_SLURM_CLI_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "cli/schedulers.h"
#include "util/clock.h"
#include "util/config.h"
#include "util/error.h"

/* The slurm.conf settings that run the hook, beside whatever the site runs already. */
int slurm_setup(const struct setup_request *request, FILE *out, struct error *err);
int slurm_apply(const struct setup_request *request, struct changes *changes, struct error *err);
char *slurm_names(const struct config *config, enum section_kind kind, struct error *err);
doctor_check slurm_doctor, slurm_doctor_hub;
int slurm_hook_mail(struct cli *cli, int argc, char **argv);
int slurm_hook_srun(struct cli *cli, int argc, char **argv);
extern const struct chain_submitter slurm_chain;

/* ---- The Prolog and Epilog that a site's slurm.conf has now. */

#define SLURM_MAX_SCRIPTS  16 /* Prolog lines, and as many Epilog lines */
#define SLURM_SCRIPT_SIZE  1024
#define SLURM_SCRIPT_BYTES 65536 /* how much of a script is searched for the hook */

enum slurm_stage {
    STAGE_PROLOG,
    STAGE_EPILOG,
    STAGE_COUNT,
};

struct slurm_scripts {
    size_t count;
    char pattern[SLURM_MAX_SCRIPTS][SLURM_SCRIPT_SIZE]; /* as written: a path or a glob */
};

struct slurm_site {
    char conf[PATH_MAX]; /* empty if none was found */
    struct slurm_scripts scripts[STAGE_COUNT];
    bool several_lines; /* this Slurm is known to run every such line, not only the last */
    char flags[CONFIG_TEXT_SIZE];
    char places[2048]; /* FILE:LINE of each of these settings */
};

struct slurm_hooks {
    bool configured; /* a slurm.conf was found; without one, the rest is empty */
    char conf[PATH_MAX];
    bool in_prolog, in_epilog; /* directly, or through a script that calls it */
    bool alloc;                /* PrologFlags has Alloc, or a flag that implies it */
};

/* "Prolog" or "Epilog". */
const char *slurm_scripts_key(enum slurm_stage stage);

/* Finds the settings that are in effect. It is no failure if there is no slurm.conf. */
int slurm_scripts_read(const struct config *config, struct slurm_site *site, struct error *err);

/* Whether the file is this program, or another copy of it. */
bool slurm_scripts_is_program(const char *path);

/* Whether one of the pattern's files is the program, or a script that calls its hook. */
bool slurm_scripts_call_hook(const struct slurm_site *site, const char *pattern);

/* Whether these PrologFlags have Alloc, or a flag that implies it. */
bool slurm_scripts_run_at_allocation(const char *flags);

/* Whether this machine's slurm.conf runs the hook. It reads the scripts too, so it can block on a
 * hung file system. Fails only if there is a slurm.conf that cannot be read. */
int slurm_hooks_check(const struct config *config, struct slurm_hooks *hooks, struct error *err);

/* ---- A file that a job's owner named, used with no more rights than that owner has. It must be a
 * regular file, and exist. Each call returns by the clock_boot() `deadline`, but may leave a child
 * stuck in the kernel with the caller's descriptors 0, 1 and 2. */

struct slurm_user_file {
    uid_t uid;
    gid_t gid;
    const char *user; /* for finding the other groups; may be empty */
    const char *path;
};

/* One write. */
int slurm_append(const struct slurm_user_file *file, const char *text, usec_t deadline,
                 struct error *err);

/* As readback_file(), or readback_stream() for a path under /proc. -1 if it has taken too long. */
int slurm_read_back(const struct slurm_user_file *file, const char *line, bool is_stream,
                    usec_t deadline);

/* Why Slurm cut the job short, by the line that it then leaves in the script's standard error.
 * END_COMPLETED if there is none, and END_UNKNOWN if the file cannot be read. */
enum end_reason slurm_read_end(const struct slurm_user_file *file, const char *id, usec_t deadline);

#endif

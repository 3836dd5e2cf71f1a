/* The Prolog, Epilog and PrologFlags that a site should have. setup.c works them out and prints
 * them, and setup_apply.c writes them. */
#ifndef GPUTALLY_SCHED_SLURM_SETUP_H
#define GPUTALLY_SCHED_SLURM_SETUP_H

#include "sched/slurm/cli.h"

#define SLURM_HEADING SCRIPT_HEADING("slurm")
/* Before the pattern that a wrapper runs: in the wrapper, and behind its line in slurm.conf. */
#define SLURM_KEEPS "# Keeps: "

struct stage_plan {
    struct slurm_scripts lines;   /* the site's own, which stay in slurm.conf */
    char kept[SLURM_SCRIPT_SIZE]; /* the site's own, which the wrapper runs; or empty */
};

struct slurm_plan {
    struct slurm_site site;
    struct stage_plan stages[STAGE_COUNT];
    /* Our lines: a wrapper, or with no text the program. Empty if the site's call the hook already.
     */
    struct script hooks[STAGE_COUNT];
    char folder[PATH_MAX];
};

/* NULL if it fails. */
struct slurm_plan *slurm_plan_make(const struct setup_request *request, struct error *err);
void slurm_plan_free(struct slurm_plan *plan);

/* "Prolog=VALUE", as slurm.conf needs it, with no end of line. */
void slurm_plan_put_setting(FILE *out, enum slurm_stage stage, const char *value);

#endif

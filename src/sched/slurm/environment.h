/* From Slurm's numbers and variables to the facts of a job. */
#ifndef GPUTALLY_SCHED_SLURM_ENVIRONMENT_H
#define GPUTALLY_SCHED_SLURM_ENVIRONMENT_H

#include "sched/facts.h"
#include "util/config.h"

/* ---- Slurm names a node's GPUs by their position in slurmd's own list. This turns them into
 * cards. */

#define SLURM_MAX_GPUS 256 /* on one node */

struct slurm_gpus {
    bool has[SLURM_MAX_GPUS];
};

struct slurm_numbering {
    bool by_file;
    int files; /* in gres.conf for this node; 0 if it gives no usable list */
    int minor[SLURM_MAX_GPUS];
    bool instance[SLURM_MAX_GPUS]; /* of MIG; its minor is then that of a capability */
};

/* Adds the numbers of a list like "0,2-3". Fails if it is malformed or passes the limit. */
int slurm_gpus_add(struct slurm_gpus *gpus, const char *list);

/* What can be said without reading Slurm's files. */
void slurm_numbering_init(struct slurm_numbering *numbering, const struct config *config);

/* Reads slurm.conf, cgroup.conf and gres.conf. One that cannot be read counts as empty. */
void slurm_numbering_read(struct slurm_numbering *numbering, const struct config *config,
                          const char *node);

/* Sets gpus, gpus_known and other_gpus. */
void slurm_numbering_apply(const struct slurm_numbering *numbering, const struct slurm_gpus *gpus,
                           struct job_facts *facts);

/* ---- What slurmd tells its Prolog and Epilog. Users cannot set the variables that are read here.
 */

enum slurm_context {
    CONTEXT_NONE, /* not started by Slurm */
    CONTEXT_PROLOG,
    CONTEXT_EPILOG,
    CONTEXT_OTHER, /* a script of the controller, of srun or of a task */
};

enum slurm_context slurm_environment_context(void);

/* Whether the job has a GPU, or a share of one, on this node. */
bool slurm_environment_has_gpus(void);

/* Reads no file and looks up no name. Fails if there is no job id. */
int slurm_environment_facts(const struct slurm_numbering *numbering, struct job_facts *facts,
                            struct error *err);

/* The job's group, or UNKNOWN. */
int64_t slurm_environment_gid(void);

#endif

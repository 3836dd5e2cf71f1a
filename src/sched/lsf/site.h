/* What a site's OpenLava or LSF files say about GPUs. */
#ifndef GPUTALLY_SCHED_LSF_SITE_H
#define GPUTALLY_SCHED_LSF_SITE_H

#include <limits.h>
#include <stdbool.h>

#include "util/array.h"
#include "util/clock.h"
#include "util/error.h"

#define LSF_VALUE_SIZE 1024

struct lsf_queue {
    char name[64];
    char res_req[LSF_VALUE_SIZE], starter[LSF_VALUE_SIZE], requeue[LSF_VALUE_SIZE];
};

/* A path is empty where there is no such file. */
struct lsf_site {
    char conf[PATH_MAX], shared[PATH_MAX], cluster[PATH_MAX], queue_file[PATH_MAX];
    char server_dir[PATH_MAX], bin_dir[PATH_MAX];
    char dropped[64];   /* the first resource whose row does not fit its heading: lim ignores it */
    char lookalike[64]; /* the first other numeric resource with "gpu" in its name */
    bool runs_every_elim; /* as IBM's does; OpenLava runs only the one called "elim" */
    bool native;          /* LSF assigns GPUs itself */
    usec_t poll;          /* how often lim takes a report from its elim */

    /* Of our resource. */
    const char *resource;
    bool declared, dynamic, increasing, released;
    char location[LSF_VALUE_SIZE]; /* empty if it is not mapped to hosts */
    bool per_job;                  /* else it counts for each slot */

    ARRAY(struct lsf_queue) queues;
};

/* From $LSF_ENVDIR/lsf.conf, or /etc/lsf.conf. It is no failure that there is none. Free the site
 * with lsf_site_free() whether or not this fails. */
int lsf_site_read(struct lsf_site *site, const char *resource, struct error *err);
void lsf_site_free(struct lsf_site *site);

#endif

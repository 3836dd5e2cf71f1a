/* The parts of lsf_cli. */
#ifndef GPUTALLY_SCHED_LSF_CLI_H
#define GPUTALLY_SCHED_LSF_CLI_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "cli/schedulers.h"
#include "util/error.h"

#define LSF_SCRIPT_HEADING SCRIPT_HEADING("lsf")

int lsf_elim(struct cli *cli, int argc, char **argv);
/* The settings and the two scripts with which OpenLava or LSF hands out GPUs through leases. */
int lsf_setup(const struct setup_request *request, FILE *out, struct error *err);
doctor_check lsf_doctor;
struct lsf_site;
/* Its second half, for a site whose files have no fault. */
void lsf_doctor_live(const struct doctor *doctor, const struct lsf_site *site);
/* Whether that JOB_STARTER sources our script. */
bool lsf_is_our_starter(const char *starter);
extern const struct chain_submitter lsf_chain;

/* ---- The elim protocol: "COUNT NAME VALUE [NAME VALUE...]". lim reads words, not lines, and hangs
 * on a report that is cut short, so only whole reports pass from a site's elim into ours. No I/O.
 */

#define LSF_MOST_INDICES 128
#define LSF_WORD_SIZE    128      /* OpenLava 2.2 overruns a buffer with more */
#define LSF_REPORT_SIZE  PIPE_BUF /* what one write() delivers whole */

struct lsf_index {
    char name[LSF_WORD_SIZE], value[LSF_WORD_SIZE];
};

/* A zeroed one is empty and valid. */
struct lsf_indices {
    struct lsf_index latest[LSF_MOST_INDICES];
    size_t count;

    /* The report that is being read. */
    struct lsf_index partial[LSF_MOST_INDICES];
    size_t words_wanted, words_read;
    char word[LSF_WORD_SIZE];
    size_t word_length;
};

/* Takes the next bytes of a site's elim. Fails where lim would call them a protocol error. */
int lsf_indices_feed(struct lsf_indices *indices, const char *bytes, size_t length,
                     struct error *err);

/* For when that elim has gone. lim keeps a value that is no longer reported, so each becomes "-".
 */
void lsf_indices_void(struct lsf_indices *indices);

/* Our resource, and as many of the site's as fit. Returns the length of the line. */
size_t lsf_indices_report(const struct lsf_indices *indices, const char *resource, int64_t gpus,
                          char line[LSF_REPORT_SIZE]);

#endif

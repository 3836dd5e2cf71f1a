/* What users are told. A file NAME.txt in [policy] texts_dir replaces the text of that name. */
#ifndef GPUTALLY_POLICY_TEXTS_H
#define GPUTALLY_POLICY_TEXTS_H

#include "core/job.h"
#include "util/error.h"

#define TEXT_FILE_LIMIT 4096

enum text_name {
    TEXT_DEADLINE,
    TEXT_IDLE,
    TEXT_OUTSIDER,
    TEXT_PARTLY_USED,
    TEXT_CPU_BUSY,
    TEXT_UNKNOWN,
    TEXT_LOW_USE,
    TEXT_STALLED,
    TEXT_WASTEFUL_OUTSIDER,
    TEXT_CHECKPOINT,
    TEXT_STOPPED,
    TEXT_HELD,
    /* These have many lines, of which the first is the subject. */
    TEXT_MAIL,
    TEXT_DIGEST,
    TEXT_DIGEST_USER,
    TEXTS,
};

struct texts {
    char *own[TEXTS];     /* the site's; or NULL */
    struct error problem; /* with a file, in whose place the usual text stands; else empty */
};

void texts_load(struct texts *texts, const char *folder);
void texts_free(struct texts *texts);

const char *texts_name(enum text_name name);
const char *texts_pattern(const struct texts *texts, enum text_name name);
/* What may stand in braces in it, with spaces between. */
const char *texts_fields(enum text_name name);

/* The text, to be freed; or NULL when memory is short. `values` are names and values in turn, and
 * end with NULL. */
char *texts_fill(const struct texts *texts, enum text_name name, const char *const values[]);

/* What is said of a running job. */
struct notice {
    char job[JOB_TEXT_SIZE], node[JOB_TEXT_SIZE], evidence[128];
    char name[64];
    char page[384], snooze[384]; /* the second is a command, without its --for and --reason */
    int gpus;
    usec_t idle, deadline; /* the second is 0 for none */
    usec_t snooze_left;
};

/* As texts_fill(), for a text about a job. */
char *texts_fill_notice(const struct texts *texts, enum text_name name,
                        const struct notice *notice);

#endif

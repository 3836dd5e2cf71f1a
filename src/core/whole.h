/* A job as a whole, put together from the parts that its nodes have recorded. */
#ifndef GPUTALLY_CORE_WHOLE_H
#define GPUTALLY_CORE_WHOLE_H

#include "core/ledger.h"

struct whole_node {
    char name[NODE_NAME_SIZE]; /* empty for this node */
    bool running;
};

/* Zeroed, it has no parts. */
struct whole {
    struct job *job;
    struct ledger *devices; /* the job's, which its GPUs' keys refer to */
    ARRAY(struct whole_node) nodes;
    int parts;
    usec_t clock; /* as in struct part, of the one whose times it has */
};

/* The key among whole->devices of the one that is like `device`, added if need be; 0 if memory is
 * short. */
int64_t whole_add_device(struct whole *whole, const struct device *device);

/* Takes over a part whose GPUs have those keys. Parts are added in the order of their starts.
 * Returns -1 if memory is short. */
int whole_add_part(struct whole *whole, struct job *part, const char *node, usec_t clock);
/* How far a part's clock is ahead of the job's, if that explains its start; or else 0. */
usec_t whole_clock_ahead(const struct whole *whole, usec_t start, usec_t clock);

/* Follows the last part. A job of one part keeps the verdict of its node. */
void whole_judge(struct whole *whole, const struct thresholds *thresholds);

/* How long it has run, as far as its GPUs' time is booked. */
usec_t whole_length(const struct whole *whole);

/* Whether it also runs on nodes whose parts are missing, and so cannot be judged. */
bool whole_is_partial(const struct whole *whole);
enum verdict whole_verdict(const struct whole *whole);

void whole_release(struct whole *whole);

/* What decides which parts are one job, among those of one scheduler, scope and id. */
struct part {
    int64_t key, ledger;
    char node[NODE_NAME_SIZE], user[USER_NAME_SIZE];
    int64_t uid;       /* or UNKNOWN */
    int64_t nodes;     /* in the whole job; 0 if unknown */
    usec_t start, end; /* wall clock */
    usec_t length;     /* so far; if it has ended, by a clock that does not step */
    usec_t clock;      /* by which its node's clock has been seen to be ahead */
    bool continues;    /* it has only what was booked after its ledger was restored */
    /* Results: the key of its job's last part to end; and whether its node, having lost its ledger,
     * has booked the job's allocation again from the start. */
    int64_t lead;
    bool rebooked;
};

/* `parts` are in the order of their starts. Returns -1 if memory is short. */
int whole_group(struct part *parts, size_t count);

#endif

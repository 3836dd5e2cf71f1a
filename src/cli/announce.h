/* Tells the daemon that a job begins or ends, or leaves word in its spool if it cannot be told. */
#ifndef GPUTALLY_CLI_ANNOUNCE_H
#define GPUTALLY_CLI_ANNOUNCE_H

#include "api/event.h"
#include "cli/cli.h"

enum announced {
    ANNOUNCE_FAILED = -1, /* refused, or neither told nor spooled */
    ANNOUNCE_TOLD,
    ANNOUNCE_SPOOLED, /* err says why the daemon could not be told */
};

/* The daemon answers an `end` within 2 s, and a `begin` sooner. */
#define ANNOUNCE_TIMEOUT (2300 * MSEC)

/* Returns by the clock_boot() `deadline`. The event carries the time at which event_prepare() was
 * called. When told, *answer is the job's JSON, the caller's to free. */
enum announced announce(const struct cli *cli, const struct job_event *event, usec_t deadline,
                        json_t **answer, struct error *err);

/* Its two halves, for a caller that has more to add to an event that must wait. The first gives
 * ANNOUNCE_SPOOLED where the second is needed. */
enum announced announce_tell(const struct cli *cli, const struct job_event *event, usec_t deadline,
                             json_t **answer, struct error *err);
enum announced announce_spool(const struct cli *cli, const struct job_event *event,
                              struct error *err);

#endif

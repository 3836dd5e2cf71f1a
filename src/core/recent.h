/* A job's use of one GPU since the last gap in measuring it, in a fixed space, so that its mean can
 * be told over whatever time a site's policy looks back. Where room is short, the two neighbouring
 * stretches whose difference matters least are made one. */
#ifndef GPUTALLY_CORE_RECENT_H
#define GPUTALLY_CORE_RECENT_H

#include "util/clock.h"

#define RECENT_STRETCHES 16
#define RECENT_TEXT_SIZE (RECENT_STRETCHES * 36)

/* Zeroed, it is empty. The latest stretch comes first, and unused ones are zero. */
struct recent {
    struct recent_stretch {
        usec_t time, busy;
    } at[RECENT_STRETCHES];
};

/* The next `span` of measured time. `use` is from 0 to 1. */
void recent_add(struct recent *recent, usec_t span, double use);

usec_t recent_length(const struct recent *recent);
/* The work in the last `span`, or in as much of it as is known. */
usec_t recent_work(const struct recent *recent, usec_t span);

/* As it is sent: "TIME:BUSY" in milliseconds for each stretch, with commas between. */
void recent_format(const struct recent *recent, char text[RECENT_TEXT_SIZE]);
int recent_parse(const char *text, struct recent *recent);

#endif

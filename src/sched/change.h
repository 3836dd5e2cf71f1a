/* What `gputally setup node` and `setup hub` change on a machine. Each change is told in a line. */
#ifndef GPUTALLY_SCHED_CHANGE_H
#define GPUTALLY_SCHED_CHANGE_H

#include <stdbool.h>
#include <stdio.h>

#include "util/error.h"

struct changes {
    FILE *out;     /* NULL to only count them */
    bool dry_run;  /* they are told, and not made */
    bool on_head;  /* by `setup hub` */
    bool services; /* systemd may be told to start and reload services */
    int count;
};

void changes_tell(struct changes *changes, const char *format, ...) PRINTF_LIKE(2, 3);
/* A line that is no change. */
void changes_remark(const struct changes *changes, const char *format, ...) PRINTF_LIKE(2, 3);

/* Runs `systemctl VERB UNIT`, as a change. `unit` may be NULL. */
int changes_systemctl(struct changes *changes, const char *verb, const char *unit,
                      struct error *err);
/* Whether `systemctl QUESTION UNIT` says yes. */
bool changes_unit_is(const char *question, const char *unit);

#endif

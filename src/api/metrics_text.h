/* Prometheus's text format, for the files that make /metrics. */
#ifndef GPUTALLY_API_METRICS_TEXT_H
#define GPUTALLY_API_METRICS_TEXT_H

#include "api/live.h"

#define LABELS_SIZE 4096

struct sheet {
    struct evbuffer *text;
    const char *name, *help; /* of the present family; `help` is NULL once it has been written */
    bool failed;
};

/* The samples that follow are of gputally_NAME. It is a counter if that ends in _total. A family
 * without samples is left out. */
void sheet_family(struct sheet *sheet, const char *name, const char *help);
/* A sample of value / unit; none if the value is UNKNOWN. */
void sheet_add(struct sheet *sheet, const char *labels, int64_t value, double unit);
/* The same, with one more label. */
void sheet_add_with(struct sheet *sheet, const char *labels, const char *name, const char *text,
                    int64_t value, double unit);

/* Appends name="value". The value may be anyone's text; if it is NULL, nothing is appended. */
void labels_add(char labels[LABELS_SIZE], const char *name, const char *value);

/* ---- metrics_daemon.c ---- */

/* The labels of the series that are about the daemon that answers. */
void metrics_own_labels(const struct live *live, char labels[LABELS_SIZE]);
void metrics_of_daemon(struct sheet *sheet, const struct live *live);

#endif

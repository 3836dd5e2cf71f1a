/* A URL's query string. */
#ifndef GPUTALLY_API_PARAMETERS_H
#define GPUTALLY_API_PARAMETERS_H

#include <event2/keyvalq_struct.h>

#include "store/store.h"

/* Refuses a name that is not in the list `known`, so that a misspelt filter is never passed over.
 * Release `parameters` with parameters_free(), whatever this returns. */
int parameters_parse(struct evkeyvalq *parameters, const char *query, const char *known,
                     struct error *err);
void parameters_free(struct evkeyvalq *parameters);

/* NULL if it is absent. */
const char *parameters_text(const struct evkeyvalq *parameters, const char *name);
/* These leave the value as it is if the parameter is absent. */
int parameters_integer(const struct evkeyvalq *parameters, const char *name, int64_t least,
                       int64_t most, int64_t *value, struct error *err);
int parameters_flag(const struct evkeyvalq *parameters, const char *name, bool *value,
                    struct error *err);
int parameters_duration(const struct evkeyvalq *parameters, const char *name, usec_t *value,
                        struct error *err);
int parameters_decimal(const struct evkeyvalq *parameters, const char *name, double *value,
                       struct error *err);
/* "format", which is json or csv. */
int parameters_format(const struct evkeyvalq *parameters, bool *as_csv, struct error *err);
/* "since" and "until". */
int parameters_window(const struct evkeyvalq *parameters, struct window *window, struct error *err);

/* The id at the end of a path such as /api/v1/jobs/ID. */
int parameters_path_id(const char *path, char id[JOB_TEXT_SIZE], struct error *err);

#endif

/* One libFuzzer program for all our parsers. FUZZ_TARGET names a row of the table in main.c, and
 * seeds/ has a folder for each. scripts/fuzz builds and runs it.
 *
 * A target runs no command and opens no file. Where a parser would, it gets a part of the input:
 * form feeds divide that into parts, and each part's first line is a command's or a file's name. */
#ifndef GPUTALLY_TESTS_FUZZ_H
#define GPUTALLY_TESTS_FUZZ_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUZZ_SECRET "aaaaaaaaaaaaaaaa" /* in the marks of slurm_rows_ask() */

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
#define CHECK_STRING(array) CHECK(memchr(array, '\0', sizeof(array)))

/* The input has a NUL after it. */
typedef void fuzz_target(const char *input, size_t size);

fuzz_target fuzz_amdgpu, fuzz_cgroup, fuzz_chain, fuzz_condor, fuzz_config, fuzz_http, fuzz_lsf,
    fuzz_pull, fuzz_queues, fuzz_requests, fuzz_series, fuzz_slurm, fuzz_units;

/* A copy, with a NUL after it, that the parser may cut up. It lasts until the target returns. */
char *fuzz_copy(const char *bytes, size_t size);

/* The part of that name, as such a copy; empty if there is none. */
char *fuzz_part(const char *name);
/* The same as JSON, or NULL. It too is freed when the target returns. */
json_t *fuzz_json(const char *name);

/* Where a parser may print. */
FILE *fuzz_sink(void);

#endif

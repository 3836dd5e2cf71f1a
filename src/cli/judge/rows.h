/* The rows of a series: ours, or a log from a vendor's tool. docs/users/judge.md describes both. */
#ifndef GPUTALLY_CLI_JUDGE_ROWS_H
#define GPUTALLY_CLI_JUDGE_ROWS_H

#include <stdbool.h>
#include <stdio.h>

#include "gpu/log.h"
#include "util/clock.h"
#include "util/error.h"

#define ROWS_LINE_SIZE  16384
#define ROWS_MOST_CELLS 512

/* Its texts last until the next row is read. What is unknown is empty, or negative. */
struct row {
    usec_t time;
    const char *node, *gpu, *model;
    double numbers[LOG_NUMBERS];
    bool suspended, running; /* the job, at that time */
};

/* Zeroed but for `file`, it is ready for rows_open(). */
struct rows {
    FILE *file;
    long long line;    /* the number of the last that was read */
    long long skipped; /* lines that were no rows */
    bool readings; /* each row is a reading at its moment, and not a mean since the one before */

    char text[ROWS_LINE_SIZE], separator;
    bool cut; /* the line has no end */
    char *cells[ROWS_MOST_CELLS];
    int count, width;
    struct {
        const struct log_column *column; /* NULL if the file has none */
        int at;
    } fields[LOG_FIELDS];
};

/* Reads up to the header. `header` stands for one that the file lacks, or is NULL. */
int rows_open(struct rows *rows, const char *header, struct error *err);
/* Returns 1 for a row, and 0 at the end. */
int rows_next(struct rows *rows, struct row *row, struct error *err);

#endif

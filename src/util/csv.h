/* Writing CSV. */
#ifndef GPUTALLY_UTIL_CSV_H
#define GPUTALLY_UTIL_CSV_H

#include <stdio.h>

/* One cell of users' text, which no spreadsheet takes for a formula. */
void csv_print_text(FILE *out, const char *text);

#endif

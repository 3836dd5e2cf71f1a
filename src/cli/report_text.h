/* A report, for people. */
#ifndef GPUTALLY_CLI_REPORT_TEXT_H
#define GPUTALLY_CLI_REPORT_TEXT_H

#include "api/report.h"

/* It adds fields and a row to the API's answer. `with_nodes` names each GPU with its node. */
void report_print_text(json_t *report, const struct report_keys *keys, bool with_nodes);

#endif

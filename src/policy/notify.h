/* Running the site's notify_command. */
#ifndef GPUTALLY_POLICY_NOTIFY_H
#define GPUTALLY_POLICY_NOTIFY_H

#include "util/error.h"

#define NOTIFY_KINDS "jobs digest digest_user"

/* `what` is the message's kind, and its first line is its subject. It blocks. */
int notify_send(const char *command, const char *to, const char *what, const char *message,
                struct error *err);

#endif

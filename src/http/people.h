/* Callers' names, and whether they are in the admin group. The name service may hang, so it is
 * asked in a child, and its answers are kept for a minute. */
#ifndef GPUTALLY_HTTP_PEOPLE_H
#define GPUTALLY_HTTP_PEOPLE_H

#include "util/config.h"
#include "util/task.h"
#include "util/user.h"

struct person {
    struct user user; /* NO_UID or an empty name if there is no such account, or no answer */
    bool in_admin_group;
};

struct people;

/* on_news(arg) is called whenever the name service has answered, or failed to. */
struct people *people_create(struct tasks *tasks, const struct config *config,
                             void (*on_news)(void *arg), void *arg);
/* After tasks_destroy(), or with the loop stopped for good. */
void people_destroy(struct people *people);

enum knowledge {
    PERSON_KNOWN,
    PERSON_AWAITED, /* ask again after news */
    PERSON_UNKNOWN, /* the name service has failed lately */
};

/* By `name`, or if that is NULL, by `uid`. Unless they are known, *person has what /etc/passwd says
 * or the name service once said of their account, and is in no group. */
enum knowledge people_find(struct people *people, uid_t uid, const char *name,
                           struct person *person);

#endif

/* Who is asking, and whose jobs they may see. */
#ifndef GPUTALLY_HTTP_VIEWER_H
#define GPUTALLY_HTTP_VIEWER_H

#include "util/user.h"

struct viewer {
    bool known;
    uid_t uid;                 /* NO_UID if a proxy has named someone who has no account here */
    char name[USER_NAME_SIZE]; /* the uid in decimal if that has no name; empty unless known */
    bool admin;                /* root, the daemon's own user, or one of the admin group */
    /* An admin. Where the site is not private, also anyone who is known, is on this machine or
     * comes through the site's proxy; and anyone at all if the hub is public. */
    bool sees_all;
};

/* For what the daemon reads itself. */
extern const struct viewer viewer_of_all;

/* Whether `user`, a job's user, is the viewer. Until a name is learnt, a job has its uid for one.
 */
bool viewer_is(const struct viewer *viewer, const char *user);

static inline bool viewer_sees(const struct viewer *viewer, const char *user)
{
    return viewer->sees_all || viewer_is(viewer, user);
}

#endif

/* Whose rows a query may read. */
#include <stdio.h>

#include "api/queries.h"

int query_audience(const struct source *source, const char *user, struct audience *audience,
                   struct error *err)
{
    const struct viewer *viewer = source->viewer;

    *audience = (struct audience){.only = {user, user}};
    if (viewer->sees_all || source->entitled)
        return 200;
    if (user && !viewer_is(viewer, user))
        return error_status(err, 403, "this site is private: %s may see only their own jobs",
                            viewer->name);
    snprintf(audience->number, sizeof(audience->number), "%u", (unsigned)viewer->uid);
    audience->only =
        (struct whose){viewer->name, viewer->uid == NO_UID ? viewer->name : audience->number};
    return 200;
}

#include "http/viewer.h"

#include <stdio.h>

#include "util/text.h"

const struct viewer viewer_of_all = {.uid = NO_UID, .admin = true, .sees_all = true};

bool viewer_is(const struct viewer *viewer, const char *user)
{
    char number[12];

    if (!viewer->known || !user || !*user)
        return false;
    if (text_equal(user, viewer->name))
        return true;
    snprintf(number, sizeof(number), "%u", (unsigned)viewer->uid);
    return viewer->uid != NO_UID && text_equal(user, number);
}

#include "util/names.h"

#include <string.h>
#include <strings.h>

bool names_next(const char **rest, struct name *name)
{
    const char *start = *rest + strspn(*rest, ",");
    size_t length = strcspn(start, ",");
    size_t marks = length > 2 && *start == NAMES_WHOLE;

    *name = (struct name){start + marks, length - 2 * marks, marks};
    *rest = start + length;
    return length > 0;
}

static bool has_words(const struct name *item, const char *name, size_t length)
{
    for (size_t at = 0; at + length <= item->length; at++)
        if ((at == 0 || item->text[at - 1] == ' ') &&
            (at + length == item->length || item->text[at + length] == ' ') &&
            strncasecmp(item->text + at, name, length) == 0)
            return true;
    return false;
}

bool names_have(const char *list, const char *name)
{
    size_t length = strlen(name);
    struct name item;

    if (length == 0 || !strcasestr(list, name))
        return false;
    while (names_next(&list, &item))
        if ((!item.whole || item.length == length) && has_words(&item, name, length))
            return true;
    return false;
}

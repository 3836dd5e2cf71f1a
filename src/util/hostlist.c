#include "util/hostlist.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/text.h"

#define MAX_DIGITS 9

struct walk {
    int (*visit)(const char *name, void *arg);
    void *arg;
    const char *list;
    struct error *err;
    char name[HOSTLIST_NAME_SIZE];
    long names;
};

static int malformed(const struct walk *walk, const char *why)
{
    return error_set(walk->err, "'%.64s' %s", walk->list, why);
}

/* Returns the number of digits read, which is 0 if there are none or too many. */
static int scan_number(const char **text, long *value)
{
    size_t digits = strspn(*text, "0123456789");

    if (digits > MAX_DIGITS)
        return 0;
    *value = strtol(*text, NULL, 10);
    *text += digits;
    return (int)digits;
}

/* Expands the pattern from `rest` to `end` after the `used` bytes of the name made so far. Each
 * level adds to the name, whose size therefore bounds the depth. */
static int expand(struct walk *walk, size_t used, const char *rest, const char *end)
{
    const char *open = memchr(rest, '[', (size_t)(end - rest));
    size_t plain = (size_t)((open ? open : end) - rest);

    if (used + plain + MAX_DIGITS >= sizeof(walk->name))
        return malformed(walk, "has a name that is too long");
    if (memchr(rest, ']', plain))
        return malformed(walk, "has a ] without its [");
    memcpy(walk->name + used, rest, plain);
    used += plain;
    walk->name[used] = '\0';
    if (!open) {
        if (++walk->names > HOSTLIST_MAX_NAMES)
            return error_set(walk->err, "'%.64s' has more than the limit of %d names", walk->list,
                             HOSTLIST_MAX_NAMES);
        return walk->visit(walk->name, walk->arg);
    }

    const char *close = memchr(open, ']', (size_t)(end - open));
    if (!close)
        return malformed(walk, "has a [ without its ]");
    for (const char *next = open; next != close;) {
        long first = 0, last;

        next++;
        int width = scan_number(&next, &first);
        last = first;
        if (width && *next == '-') {
            next++;
            width = scan_number(&next, &last) ? width : 0;
        }
        if (!width || last < first || (*next != ',' && next != close))
            return malformed(walk, "has a range that is not like [1-4,7]");
        for (long n = first; n <= last; n++) {
            int added = snprintf(walk->name + used, sizeof(walk->name) - used, "%0*ld", width, n);
            int stop = expand(walk, used + (size_t)added, close + 1, end);

            if (stop)
                return stop;
        }
    }
    return 0;
}

int hostlist_each(const char *list, int (*visit)(const char *name, void *arg), void *arg,
                  struct error *err)
{
    static const char separators[] = ", \t";
    struct walk walk = {.visit = visit, .arg = arg, .list = list, .err = err};

    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        const char *end = list;

        for (bool inside = false; *end && (inside || !strchr(separators, *end)); end++)
            inside = *end == '[' || (inside && *end != ']');
        int stop = expand(&walk, 0, list, end);
        if (stop)
            return stop;
        list = end;
    }
    return 0;
}

static int is_wanted(const char *name, void *wanted)
{
    return text_equal(name, wanted);
}

bool hostlist_contains(const char *list, const char *name)
{
    return hostlist_each(list, is_wanted, (void *)name, NULL) == 1;
}

struct host_name hostlist_host(const char *address)
{
    struct host_name host;

    snprintf(host.text, sizeof(host.text), "%.*s", (int)strcspn(address, ":"), address);
    return host;
}

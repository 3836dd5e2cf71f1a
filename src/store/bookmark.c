#include "store/bookmark.h"

#include <inttypes.h>

#include "store/copied.h"
#include "util/text.h"

#define NUMBERS (sizeof(struct bookmark) / sizeof(int64_t))

struct bookmark bookmark_parse(const char *text)
{
    int64_t numbers[NUMBERS] = {0};
    struct bookmark bookmark;
    char *next = (char *)text;
    bool good = true;

    for (size_t i = 0; i < NUMBERS; i++) {
        numbers[i] = strtoll(next, &next, 10);
        good &= numbers[i] > -FOREVER && numbers[i] < FOREVER;
    }
    memcpy(&bookmark, numbers, sizeof(bookmark));
    good &= !*next && bookmark.table >= 0 && bookmark.table <= COPIED_TABLES &&
            bookmark.base >= 0 && bookmark.base <= bookmark.seen;
    return good ? bookmark : (struct bookmark){0};
}

void bookmark_format(const struct bookmark *bookmark, char text[BOOKMARK_SIZE])
{
    int64_t numbers[NUMBERS];
    size_t count = NUMBERS;

    memcpy(numbers, bookmark, sizeof(numbers));
    while (count > 0 && numbers[count - 1] == 0)
        count--;
    *text = '\0';
    for (size_t i = 0; i < count; i++)
        text_append(text, BOOKMARK_SIZE, "%s%" PRId64, i ? " " : "", numbers[i]);
}

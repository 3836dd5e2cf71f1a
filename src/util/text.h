/* Strings, and text that came from users. */
#ifndef GPUTALLY_UTIL_TEXT_H
#define GPUTALLY_UTIL_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "util/error.h"

#define DIGITS "0123456789"

/* Copies as much as fits, as valid UTF-8: a bad byte becomes '?' and no character is cut in two.
 * NULL counts as empty. Returns whether all of it fitted. */
bool text_copy(char *out, size_t size, const char *text);
#define TEXT_COPY(array, text) text_copy(array, sizeof(array), text)

/* As text_copy(), and whatever could steer a terminal or break a line becomes '?'. Returns out. */
const char *text_printable(char *out, size_t size, const char *text);
bool text_is_printable(const char *text);
bool text_is_utf8(const char *text);

/* Appends to the string in `out`, as much as fits. */
void text_append(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* Drops white space at both ends, in place. Returns the new start. */
char *text_trim(char *text);

/* What follows `prefix` in `text`, or NULL if it does not begin so. */
const char *text_after(const char *text, const char *prefix);

bool text_equal(const char *a, const char *b);

/* Whether `typed` is `meant`, in any letter case, but for one slip: a letter left out, added or
 * changed, or two swapped. */
bool text_is_slip(const char *typed, const char *meant);

static inline const char *text_or_empty(const char *text)
{
    return text ? text : "";
}

static inline const char *text_getenv(const char *name)
{
    return text_or_empty(getenv(name));
}

/* FNV-1a: quick, and the same in every release, but no defence against a chosen collision. */
uint64_t text_hash(const void *bytes, size_t size);

/* Whether `word` is among the words of `list`, which commas or spaces separate. */
bool text_in_list(const char *list, const char *word);
bool text_in_list_any_case(const char *list, const char *word);

#endif

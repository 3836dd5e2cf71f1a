#include "util/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* The length of the UTF-8 character at `s`, or 0 if it is not valid. */
static size_t decode(const unsigned char *s, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = s[0] < 0x80 ? 1 : s[0] < 0xc0 ? 0 : s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;

    *code = s[0];
    if (length <= 1)
        return length;
    if (s[0] > 0xf4)
        return 0;
    *code &= 0xffu >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (s[i] & 0x3f);
    }
    if (*code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
        return 0;
    return length;
}

/* Control codes, line separators, and the marks that reverse the direction of writing. */
static bool steers(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static bool copy(char *out, size_t size, const char *text, bool printable)
{
    const unsigned char *next = (const unsigned char *)(text ? text : "");
    size_t used = 0;

    while (*next) {
        uint32_t code;
        size_t length = decode(next, &code);
        bool bad = length == 0 || (printable && steers(code));
        size_t written = bad ? 1 : length;

        if (used + written >= size)
            break;
        memmove(out + used, bad ? (const unsigned char *)"?" : next, written);
        used += written;
        next += length ? length : 1;
    }
    bool whole = *next == '\0';
    out[used] = '\0';
    return whole;
}

bool text_copy(char *out, size_t size, const char *text)
{
    return copy(out, size, text, false);
}

const char *text_printable(char *out, size_t size, const char *text)
{
    copy(out, size, text, true);
    return out;
}

static bool is_valid(const char *text, bool printable)
{
    while (*text) {
        uint32_t code;
        size_t length = decode((const unsigned char *)text, &code);

        if (length == 0 || (printable && steers(code)))
            return false;
        text += length;
    }
    return true;
}

bool text_is_printable(const char *text)
{
    return is_valid(text, true);
}

bool text_is_utf8(const char *text)
{
    return is_valid(text, false);
}

void text_append(char *out, size_t size, const char *format, ...)
{
    size_t used = strlen(out);
    va_list args;

    va_start(args, format);
    vsnprintf(out + used, size - used, format, args);
    va_end(args);
}

char *text_trim(char *text)
{
    size_t length;

    while (isspace((unsigned char)*text))
        text++;
    length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool text_is_slip(const char *typed, const char *meant)
{
    while (*typed && strncasecmp(typed, meant, 1) == 0) {
        typed++;
        meant++;
    }
    if (!*typed || !*meant)
        return strlen(typed) + strlen(meant) <= 1;
    return strcasecmp(typed + 1, meant) == 0 || strcasecmp(typed, meant + 1) == 0 ||
           strcasecmp(typed + 1, meant + 1) == 0 ||
           (typed[0] == meant[1] && typed[1] == meant[0] && strcasecmp(typed + 2, meant + 2) == 0);
}

uint64_t text_hash(const void *bytes, size_t size)
{
    uint64_t sum = 0xcbf29ce484222325;

    for (size_t i = 0; i < size; i++)
        sum = (sum ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return sum;
}

static bool is_in_list(const char *list, const char *word,
                       int (*compare)(const char *, const char *, size_t))
{
    static const char separators[] = ", \t";

    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        size_t length = strcspn(list, separators);

        if (length == strlen(word) && compare(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

bool text_in_list(const char *list, const char *word)
{
    return is_in_list(list, word, strncmp);
}

bool text_in_list_any_case(const char *list, const char *word)
{
    return is_in_list(list, word, strncasecmp);
}

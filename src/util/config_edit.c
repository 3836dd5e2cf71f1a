#include "util/config_edit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/config.h"
#include "util/config_keys.h"
#include "util/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Lines in the text, or NULL. */
struct places {
    const char *setting; /* that sets the key */
    const char *title;   /* the section's first */
    bool has_value;
};

static const char *next_line(const char *line)
{
    line += strcspn(line, "\r\n");
    return line + (*line != '\0') + (line[0] == '\r' && line[1] == '\n');
}

static struct places find(const char *text, const char *section, const char *key)
{
    const struct config_key *wanted = config_key_find(section, key, NULL);
    char present[CONFIG_TEXT_SIZE] = "", copy[CONFIG_TEXT_SIZE];
    struct places places = {0};

    text += text_after(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    for (const char *line = text; *line; line = next_line(line)) {
        snprintf(copy, sizeof(copy), "%.*s", (int)strcspn(line, "#;\r\n"), line);
        for (char *space = copy; (space = strstr(space, "\xc2\xa0"));)
            space[0] = space[1] = ' ';

        char *value = text_trim(copy);
        if (*value == '[') {
            value++;
            TEXT_COPY(present, text_trim(strsep(&value, "]")));
            if (!places.title && strcasecmp(present, section) == 0)
                places.title = line;
            continue;
        }

        const char *name = text_trim(strsep(&value, "=:"));
        if (value && config_key_find(present, name, NULL) == wanted) {
            places.setting = line;
            places.has_value = *text_trim(value);
        }
    }
    return places;
}

bool config_edit_has(const char *text, const char *section, const char *key)
{
    return find(text, section, key).has_value;
}

char *config_edit_set(const char *text, const char *section, const char *key, const char *value)
{
    struct places places = find(text, section, key);
    const char *old = places.setting, *after = old ? old : places.title;
    const char *rest = after ? next_line(after) : text + strlen(text);
    const char *ending = strstr(text, "\r\n") ? "\r\n" : "\n";
    char *edited = NULL;
    size_t size;
    FILE *out = open_memstream(&edited, &size);

    if (!out)
        return NULL;
    fprintf(out, "%.*s", (int)((old ? old : rest) - text), text);
    if (old)
        fprintf(out, "#%.*s", (int)(rest - old), old);
    if (rest > text && !strchr("\r\n", rest[-1]))
        fputs(ending, out);
    if (!after)
        fprintf(out, "%s[%s]%s", *text ? ending : "", section, ending);
    fprintf(out, "%s = %s%s%s", key, value, ending, rest);
    if (fclose(out) == 0)
        return edited;
    free(edited);
    return NULL;
}

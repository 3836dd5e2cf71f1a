/* The keys that take a list. Each is read as people type lists, with commas, semicolons, quotes or
 * brackets, and is kept as names.h says. What could name nothing is refused. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "util/array.h"
#include "util/config.h"
#include "util/config_keys.h"
#include "util/hostlist.h"
#include "util/names.h"
#include "util/text.h"
#include "util/user.h"

#define BLANKS      " \t"
#define SEPARATORS  ",;"
#define QUOTES      "\"'"
#define COMM_LENGTH 15 /* of a program's name */

enum spaces {
    SPACES_SEPARATE,
    SPACES_BELONG,    /* to the name */
    SPACES_EITHER_WAY /* unless the name is in quotes, as names.h says */
};

struct list_kind {
    size_t size;
    enum spaces spaces;
    bool keeps_none; /* the word is a name like any other */
    /* It may change the name. */
    int (*check)(char *name, bool quoted, struct error *err);
};

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* What word processors and other keyboards put in, and the eye takes for something else. */
static int check_characters(const char *text, struct error *err)
{
    static const struct {
        const char *bytes, *cause;
    } signs[] = {
        {"\xe2\x80\x98", "a curly quote"},      {"\xe2\x80\x99", "a curly quote"},
        {"\xe2\x80\x9c", "a curly quote"},      {"\xe2\x80\x9d", "a curly quote"},
        {"\xe2\x80\x9e", "a curly quote"},      {"\xc2\xab", "an angle quote"},
        {"\xef\xbc\x8c", "a full-width comma"}, {"\xef\xbc\x9b", "a full-width semicolon"},
        {"\xe3\x80\x81", "a full-width comma"}, {"\xe3\x80\x80", "a full-width space"},
        {"\xe2\x80\x89", "a thin space"},       {"\xe2\x80\xaf", "a thin space"},
        {"\xe2\x80\x8b", "an invisible space"}, {"\xef\xbb\xbf", "an invisible space"},
        {"\xe2\x80\x91", "a typeset dash"},     {"\xe2\x80\x93", "a typeset dash"},
    };

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(text, signs[i].bytes))
            return error_set(err, "'%.64s' has %s; type it again in plain characters", text,
                             signs[i].cause);
    if (!text_is_printable(text))
        return error_set(err, "the value holds a control character, or is not UTF-8");
    return 0;
}

int config_check_name(const char *name, bool quoted, struct error *err)
{
    const char *sign = strpbrk(name, quoted ? "\"" : "\"[](){}<>|/:=#&`");

    if (check_characters(name, err) < 0)
        return -1;
    if (strpbrk(name, "*?"))
        return error_set(err, "'%.64s' is a pattern; write each name in full", name);
    if (sign && *sign == '"')
        return error_set(err, "'%.64s' has a quote within it; put commas between names", name);
    if (sign)
        return error_set(err, "'%.64s' has a %c; if that is part of a name, put the name in quotes",
                         name, *sign);
    if (!quoted && (is_one_of(*name, "@%+!^~$-") || name[strlen(name) - 1] == '\\'))
        return error_set(err,
                         "'%.64s' is not a plain name; there are no groups, exceptions, variables "
                         "or continued lines here",
                         name);
    return 0;
}

/* Drops the brackets or the quotes that stand round the whole list. Sets `quoted` if the quotes may
 * as well be those of one name, which they may not if it has a space. */
static char *unwrap(char *text, bool *quoted)
{
    static const char pairs[] = "[](){}\"\"''";
    size_t length = strlen(text);

    for (const char *pair = pairs; *pair && length >= 2; pair += 2) {
        if (*text != pair[0] || strchr(text + 1, pair[1]) != text + length - 1)
            continue;
        /* As in [::1]. */
        if (*text == '[' && strchr(text, ':') != strrchr(text, ':') &&
            !strpbrk(text, SEPARATORS BLANKS))
            break;
        text[length - 1] = '\0';
        if (!is_one_of(*text, QUOTES))
            return text_trim(text + 1);
        *quoted = !strpbrk(text, SEPARATORS BLANKS) && !is_one_of(text[1], "[({");
        return *quoted ? text + 1 : unwrap(text_trim(text + 1), quoted);
    }
    return text;
}

/* Cuts off the name at *rest, which is not empty. */
static char *take_name(char **rest, enum spaces spaces, bool *quoted, struct error *err)
{
    char *name = *rest, *end;

    if (!(*quoted = is_one_of(*name, QUOTES))) {
        end = name + strcspn(name, spaces == SPACES_SEPARATE ? SEPARATORS BLANKS : SEPARATORS);
    } else if (!(end = strchr(name + 1, *name))) {
        error_set(err, "the quote before '%.64s' is not closed", name + 1);
        return NULL;
    }
    *rest = end + (*end != '\0');
    *end = '\0';
    name = text_trim(name + *quoted);
    if (!strpbrk(name, SEPARATORS))
        return name;
    error_set(err, "'%.64s' is in quotes, but a name cannot have a comma or a semicolon", name);
    return NULL;
}

/* Each word is checked as well, if it may be a name of its own. */
static int check_name(const struct list_kind *kind, char *name, bool quoted, struct error *err)
{
    char words[CONFIG_NAMES_SIZE], *rest = NULL;

    if (kind->spaces == SPACES_EITHER_WAY && !quoted) {
        TEXT_COPY(words, name);
        for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
            if (is_one_of(*word, QUOTES))
                return error_set(err, "'%.64s' needs a comma before its quote", name);
            if (kind->check(word, false, err) < 0)
                return -1;
        }
    }
    if (kind->spaces == SPACES_SEPARATE && strchr(name, ' '))
        return error_set(err, "'%.64s' has a space, which a name in this list cannot have", name);
    return kind->check(name, quoted, err);
}

static void copy_with_single_spaces(char *out, const char *text)
{
    while (*text) {
        size_t blanks = strspn(text, BLANKS);

        *out++ = (char)(blanks ? ' ' : *text);
        text += blanks ? blanks : 1;
    }
    *out = '\0';
}

static int parse_list(const struct list_kind *kind, const char *text, char *value,
                      struct error *err)
{
    char typed[2 * CONFIG_NAMES_SIZE], list[4 * CONFIG_NAMES_SIZE] = "";
    bool all_quoted = false, quoted;

    if (strlen(text) >= sizeof(typed))
        return error_set(err, "the list is longer than the limit of %zu bytes", kind->size - 1);
    copy_with_single_spaces(typed, text);
    if (check_characters(typed, err) < 0)
        return -1;

    char *rest = unwrap(text_trim(typed), &all_quoted);
    if (!kind->keeps_none && strcasecmp(rest, "none") == 0)
        *rest = '\0';
    while (*(rest += strspn(rest, SEPARATORS BLANKS))) {
        char *name = take_name(&rest, kind->spaces, &quoted, err);

        if (!name || (*name && check_name(kind, name, quoted || all_quoted, err) < 0))
            return -1;

        bool marked = kind->spaces == SPACES_EITHER_WAY && (quoted || all_quoted);
        if (*name)
            text_append(list, sizeof(list), marked ? "%s\"%s\"" : "%s%s", *list ? "," : "", name);
    }
    if (strlen(list) >= kind->size)
        return error_set(err, "the list is longer than the limit of %zu bytes", kind->size - 1);
    strncpy(value, list, kind->size);
    return 0;
}

static bool is_number(const char *name)
{
    return !name[strspn(name, DIGITS)];
}

static int check_plain(char *name, bool quoted, struct error *err)
{
    return config_check_name(name, quoted, err);
}

int config_parse_names(const char *text, void *value, struct error *err)
{
    return parse_list(
        &(struct list_kind){CONFIG_NAMES_SIZE, SPACES_EITHER_WAY, .check = check_plain}, text,
        value, err);
}

/* Most schedulers list a job by its owner's name alone, so a uid would match only some of them. */
static int check_user_name(char *name, bool quoted, struct error *err)
{
    struct user user;

    if (quoted || !is_number(name))
        return config_check_name(name, quoted, err);
    if (user_find_local(name, &user) && !text_equal(user.name, name))
        return error_set(err, "%s is a uid; write its user's name, %s", name, user.name);
    return error_set(
        err, "%.64s looks like a uid; write the user's name, in quotes if it is all digits", name);
}

int config_parse_user_names(const char *text, void *value, struct error *err)
{
    return parse_list(
        &(struct list_kind){CONFIG_NAMES_SIZE, SPACES_EITHER_WAY, .check = check_user_name}, text,
        value, err);
}

int config_parse_users(const char *text, void *value, struct error *err)
{
    return parse_list(&(struct list_kind){CONFIG_TEXT_SIZE, SPACES_SEPARATE, .check = check_plain},
                      text, value, err);
}

/* As in sudoers and limits.conf, a % or an @ may stand before a group. */
static int check_group(char *name, bool quoted, struct error *err)
{
    if (!quoted && is_one_of(*name, "%@") && name[1])
        memmove(name, name + 1, strlen(name));
    return config_check_name(name, quoted, err);
}

int config_parse_groups(const char *text, void *value, struct error *err)
{
    return parse_list(&(struct list_kind){CONFIG_TEXT_SIZE, SPACES_BELONG, .check = check_group},
                      text, value, err);
}

static int check_program(char *name, bool quoted, struct error *err)
{
    if (strchr(name, '/'))
        return error_set(err, "'%.64s' is a path; write the name that `ps -o comm` shows", name);
    if (strlen(name) > COMM_LENGTH && (quoted || !strchr(name, ' ')))
        return error_set(err, "the kernel cuts '%.64s' short, so write '%.*s'", name, COMM_LENGTH,
                         name);
    return config_check_name(name, quoted, err);
}

int config_parse_programs(const char *text, void *value, struct error *err)
{
    return parse_list(&(struct list_kind){CONFIG_TEXT_SIZE, SPACES_EITHER_WAY, true, check_program},
                      text, value, err);
}

static int check_host(char *name, bool quoted, struct error *err)
{
    bool is_address = *name == '[' || strchr(name, ':') != strrchr(name, ':');

    (void)quoted;
    for (const char *c = name; *c; c++)
        if (!strchr(HOSTLIST_NAME_CHARACTERS, tolower((unsigned char)*c)) &&
            !(is_address && strchr("[:]", *c)))
            return error_set(err, "'%.64s' is not one host's name, with no port, path or pattern",
                             name);
    return 0;
}

int config_parse_hosts(const char *text, void *value, struct error *err)
{
    return parse_list(&(struct list_kind){CONFIG_TEXT_SIZE, SPACES_SEPARATE, .check = check_host},
                      text, value, err);
}

/* What they mean is for notify_command to say: users, addresses, or a chat's channels. */
static int check_recipient(char *name, bool quoted, struct error *err)
{
    (void)quoted;
    if (strpbrk(name, "\"[](){}<>"))
        return error_set(err, "'%.64s' is not a user's name or a bare address", name);
    if (strlen(name) >= USER_NAME_SIZE)
        return error_set(err, "'%.64s' is longer than the limit of %d bytes", name,
                         USER_NAME_SIZE - 1);
    return 0;
}

int config_parse_recipients(const char *text, void *value, struct error *err)
{
    return parse_list(
        &(struct list_kind){CONFIG_TEXT_SIZE, SPACES_SEPARATE, .check = check_recipient}, text,
        value, err);
}

/* A word that could name no GPU would leave the one that was meant open to leases. Every
 * vendor's UUIDs begin with three letters and a dash. */
static int check_gpu(char *word, bool quoted, struct error *err)
{
    size_t length = strlen(word), digits = strspn(word, DIGITS);
    size_t place = digits && word[digits] == ':' ? strspn(word + digits + 1, DIGITS) : 0;

    (void)quoted;
    if (digits + (place ? place + 1 : 0) == length ||
        (length > 4 && config_is_uuid(word) && config_check_name(word, false, NULL) == 0))
        return 0;
    return error_set(err, "'%.64s' is not a GPU's index or UUID", word);
}

int config_parse_gpus(const char *text, void *value, struct error *err)
{
    return parse_list(&(struct list_kind){CONFIG_TEXT_SIZE, SPACES_SEPARATE, .check = check_gpu},
                      text, value, err);
}

bool config_is_list(const struct config_key *key)
{
    static config_parse_fn *const parsers[] = {config_parse_names,      config_parse_user_names,
                                               config_parse_users,      config_parse_groups,
                                               config_parse_programs,   config_parse_hosts,
                                               config_parse_recipients, config_parse_gpus};

    for (size_t i = 0; i < COUNT_OF(parsers); i++)
        if (key->parse == parsers[i])
            return true;
    return false;
}

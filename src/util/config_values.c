#include "util/config_keys.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "util/config.h"
#include "util/hostlist.h"
#include "util/text.h"
#include "util/units.h"

static int parse_sized(const char *text, char *value, size_t size, struct error *err)
{
    if (!text_is_printable(text))
        return error_set(err, "the value holds a control character, or is not UTF-8");
    if (!text_copy(value, size, text))
        return error_set(err, "the value is longer than the limit of %zu bytes", size - 1);
    return 0;
}

int config_parse_text(const char *text, void *value, struct error *err)
{
    return parse_sized(text, value, CONFIG_TEXT_SIZE, err);
}

int config_parse_path(const char *text, void *value, struct error *err)
{
    if (text[0] != '/')
        return error_set(err, "'%.64s' is not an absolute path", text);
    return config_parse_text(text, value, err);
}

int config_parse_url(const char *text, void *value, struct error *err)
{
    const char *rest = strncasecmp(text, "https://", 8) == 0  ? text + 8
                       : strncasecmp(text, "http://", 7) == 0 ? text + 7
                                                              : "";

    if (!*rest || strpbrk(rest, " \t#?") || !text_is_printable(rest))
        return error_set(err,
                         "'%.64s' is not an address such as https://gpus.example.org/gpus/, with "
                         "no space, # or ?",
                         text);
    return config_parse_text(text, value, err);
}

/* Looking a name up can hang, so none is taken but localhost. */
static bool is_address(const char *text, size_t length)
{
    bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
    struct in6_addr unused;
    char host[64];

    snprintf(host, sizeof(host), "%.*s", (int)length - 2 * bracketed, text + bracketed);
    host[strcspn(host, bracketed ? "%" : "")] = '\0';
    return text_equal(host, "localhost") || inet_pton(AF_INET, host, &unused) == 1 ||
           inet_pton(AF_INET6, host, &unused) == 1;
}

int config_parse_listen(const char *text, void *value, struct error *err)
{
    const char *colon = strrchr(text, ':');
    int64_t port;

    if (strcasecmp(text, "off") == 0)
        return config_parse_text("off", value, err);
    if (!colon || !is_address(text, (size_t)(colon - text)) ||
        integer_parse(colon + 1, 0, 65535, &port, NULL) < 0)
        return error_set(err, "'%.64s' is not a numeric address and port such as %s, or off", text,
                         CONFIG_DEFAULT_LISTEN);
    return config_parse_text(text, value, err);
}

/* The position of `text` among `words`, in any letter case, or -1. */
static int find_word(const char *text, const char *const words[])
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

/* Sets an int to the position of `text` among `words`. */
static int parse_choice(const char *text, const char *const words[], int *value, struct error *err)
{
    char list[128] = "";
    int found = find_word(text, words);

    if (found >= 0) {
        *value = found;
        return 0;
    }
    for (int i = 0; words[i]; i++)
        text_append(list, sizeof(list), "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    return error_set(err, "'%.64s' is not %s", text, list);
}

#define PARSE_CHOICE(...) parse_choice(text, (const char *const[]){__VA_ARGS__, NULL}, value, err)

int config_parse_switch(const char *text, void *value, struct error *err)
{
    static const char *const words[] = {"no", "yes", "off", "on", "false", "true", "0", "1", NULL};
    int found = find_word(text, words);

    if (found < 0)
        return error_set(err, "'%.64s' is not yes or no", text);
    *(bool *)value = found % 2;
    return 0;
}

/* To the three values that the key has for auto, no and yes. */
static int parse_auto(const char *text, const int values[3], int *value, struct error *err)
{
    bool on;

    if (strcasecmp(text, "auto") == 0)
        *value = values[0];
    else if (config_parse_switch(text, &on, NULL) == 0)
        *value = values[1 + on];
    else
        return error_set(err, "'%.64s' is not auto, yes or no", text);
    return 0;
}

/* It may stand in several sections, and one yes is enough. */
int config_parse_private(const char *text, void *value, struct error *err)
{
    int setting = PRIVATE_AUTO;
    int result =
        parse_auto(text, (const int[]){PRIVATE_AUTO, PRIVATE_NO, PRIVATE_YES}, &setting, err);

    *(int *)value = (int)max64(*(int *)value, setting);
    return result;
}

int config_parse_word(const char *text, void *value, struct error *err)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS;

    if (strchr(DIGITS, *text) || text[strspn(text, letters)])
        return error_set(
            err, "'%.64s' is not one name of letters, digits and _, with no digit first", text);
    return parse_sized(text, value, CONFIG_WORD_SIZE, err);
}

int config_parse_header(const char *text, void *value, struct error *err)
{
    if (!*text || text[strcspn(text, " \t:")])
        return error_set(err, "'%.64s' is not the name of a header, such as X-Remote-User", text);
    return config_parse_text(text, value, err);
}

int config_parse_numbering(const char *text, void *value, struct error *err)
{
    return PARSE_CHOICE("auto", "nvml", "file");
}

int config_parse_enabled(const char *text, void *value, struct error *err)
{
    return parse_auto(text, (const int[]){LEASES_AUTO, LEASES_NO, LEASES_YES}, value, err);
}

int config_parse_signal(const char *text, void *value, struct error *err)
{
    static const char *const words[] = {"none", "hup", "int", "term", "kill", NULL};
    static const int numbers[] = {0, SIGHUP, SIGINT, SIGTERM, SIGKILL};
    int found = find_word(text + (strncasecmp(text, "SIG", 3) == 0 ? 3 : 0), words);

    if (found < 0)
        return error_set(err, "'%.64s' is not none, HUP, INT, TERM or KILL", text);
    *(int *)value = numbers[found];
    return 0;
}

int config_parse_limit(const char *text, void *value, struct error *err)
{
    *(int64_t *)value = 0;
    if (strcasecmp(text, "none") != 0 && integer_parse(text, 1, INT32_MAX, value, NULL) < 0)
        return error_set(err, "'%.64s' is not a number from 1 up, or none", text);
    return 0;
}

int config_parse_duration(const char *text, void *value, struct error *err)
{
    return duration_parse(text, value, err);
}

/* Rows are dropped only long after the last moment at which they can be corrected. */
int config_parse_retention(const char *text, void *value, struct error *err)
{
    size_t whole = strspn(text, DIGITS);
    usec_t keep = FOREVER;

    /* In much of the world, 3.650d is ten years. */
    if (text[whole] == '.' && strspn(text + whole + 1, DIGITS) == 3)
        return error_set(err, "'%.64s' is ambiguous: do not use a point as a thousands separator",
                         text);
    if (strcasecmp(text, "forever") != 0 && duration_parse(text, &keep, err) < 0)
        return isdigit((unsigned char)*text)
                   ? -1
                   : error_set(err, "'%.64s' is not forever, or a duration such as 90d or 24mo",
                               text);
    if (keep < 2 * HOUR)
        return error_set(err, "'%.64s' is shorter than the minimum, 2h", text);
    *(usec_t *)value = keep;
    return 0;
}

/* Nobody means to keep records for a number of minutes, and what is dropped is gone. */
int config_parse_long_retention(const char *text, void *value, struct error *err)
{
    const char *unit = text + strspn(text, DIGITS ".");
    int digits = (int)min64(unit - text, 32);

    if (digits > 0 && text_equal(unit + strspn(unit, " \t"), "m"))
        return error_set(err,
                         "'%.64s' is ambiguous: write %.*smin for minutes, or %.*smo for months",
                         text, digits, text, digits, text);
    return config_parse_retention(text, value, err);
}

int config_parse_decimal(const char *text, void *value, struct error *err)
{
    return decimal_parse(text, value, err);
}

/* The sign is required: a bare 1 could mean 1% or all. */
int config_parse_percent(const char *text, void *value, struct error *err)
{
    size_t length = strlen(text);
    char number[32];
    double percent;

    snprintf(number, sizeof(number), "%.*s", (int)length - 1, text);
    if (length < 2 || text[length - 1] != '%' ||
        decimal_parse(text_trim(number), &percent, NULL) < 0 || percent > 100)
        return error_set(err, "'%.64s' is not a share from 0%% to 100%%, with its %% sign", text);
    *(double *)value = percent / 100;
    return 0;
}

int config_parse_percent_or_none(const char *text, void *value, struct error *err)
{
    *(double *)value = 0;
    if (strcasecmp(text, "none") != 0 && config_parse_percent(text, value, NULL) < 0)
        return error_set(err, "'%.64s' is not none, or a share such as 5%%, with its %% sign",
                         text);
    return 0;
}

int config_parse_scheduler(const char *text, void *value, struct error *err)
{
    char names[256] = "";
    const char *name;

    for (size_t i = 0; (name = config_scheduler_name(i)); i++) {
        if (strcasecmp(text, name) == 0)
            return config_parse_text(name, value, err);
        text_append(names, sizeof(names), "%s%s", i ? ", " : "", name);
    }
    if (strcasecmp(text, "leases") != 0)
        return error_set(err, "'%.64s' is not %s or leases", text, names);
    return config_parse_text("leases", value, err);
}

int config_parse_mode(const char *text, void *value, struct error *err)
{
    return PARSE_CHOICE("off", "observe", "warn", "enforce");
}

int config_parse_stop(const char *text, void *value, struct error *err)
{
    return PARSE_CHOICE("auto", "cancel", "hold", "requeue");
}

int config_parse_checkpoint(const char *text, void *value, struct error *err)
{
    static const char *const words[] = {"none", "hup", "int", "term", "usr1", "usr2", NULL};
    static const int numbers[] = {0, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
    int found = find_word(text + (strncasecmp(text, "SIG", 3) == 0 ? 3 : 0), words);

    if (found < 0)
        return error_set(err, "'%.64s' is not none, HUP, INT, TERM, USR1 or USR2", text);
    *(int *)value = numbers[found];
    return 0;
}

int config_parse_window(const char *text, void *value, struct error *err)
{
    if (duration_parse(text, value, err) < 0)
        return -1;
    if (*(usec_t *)value < 100 * MSEC)
        return error_set(err, "'%.64s' is shorter than the minimum, 100ms", text);
    return 0;
}

int config_parse_window_or_never(const char *text, void *value, struct error *err)
{
    *(usec_t *)value = FOREVER;
    return strcasecmp(text, "never") == 0 ? 0 : config_parse_window(text, value, err);
}

int config_parse_cap(const char *text, void *value, struct error *err)
{
    struct gpu_cap *cap = value;

    *cap = (struct gpu_cap){0};
    if (config_parse_limit(text, &cap->count, NULL) == 0 ||
        (config_parse_percent(text, &cap->share, NULL) == 0 && cap->share > 0))
        return 0;
    return error_set(err, "'%.64s' is not a number from 1 up, a share such as 50%%, or none", text);
}

int config_parse_duration_or_none(const char *text, void *value, struct error *err)
{
    *(usec_t *)value = FOREVER;
    return strcasecmp(text, "none") == 0 ? 0 : duration_parse(text, value, err);
}

int config_parse_few(const char *text, void *value, struct error *err)
{
    return integer_parse(text, 0, 100, value, err);
}

static int check_node(const char *address, void *err)
{
    const char *colon = strchr(address, ':');
    size_t length = colon ? (size_t)(colon - address) : strlen(address);
    int64_t port;

    if (length > 0 && strspn(address, HOSTLIST_NAME_CHARACTERS) == length &&
        (!colon || integer_parse(colon + 1, 1, 65535, &port, NULL) == 0))
        return 0;
    return error_set(err, "'%.64s' is not HOST or HOST:PORT", address);
}

int config_parse_nodes(const char *text, void *value, struct error *err)
{
    if (parse_sized(text, value, CONFIG_LIST_SIZE, err) < 0)
        return -1;
    for (char *c = value; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return hostlist_each(value, check_node, err, err);
}

int config_parse_interval(const char *text, void *value, struct error *err)
{
    usec_t interval;

    if (duration_parse(text, &interval, err) < 0)
        return -1;
    if (interval < 100 * MSEC || interval > HOUR)
        return error_set(err, "'%.64s' is not from 100ms to 1h", text);
    *(usec_t *)value = interval;
    return 0;
}

int config_parse_auth(const char *text, void *value, struct error *err)
{
    int found = find_word(text, (const char *const[]){"none", "munge", NULL});

    if (found < 0)
        return error_set(err, "'%.64s' is not munge or none", text);
    *(bool *)value = found;
    return 0;
}

/* The value may hold a password, so no message repeats it. */
int config_parse_database(const char *text, void *value, struct error *err)
{
    if (!*text || strcasecmp(text, "sqlite") == 0)
        return config_parse_text("", value, err);
    if (!text_after(text, "postgresql://") && !text_after(text, "postgres://"))
        return error_set(err, "the value is not sqlite, or a URL that begins postgresql://");
    return parse_sized(text, value, CONFIG_URL_SIZE, err);
}

int config_parse_price(const char *text, void *value, struct error *err)
{
    *(double *)value = CONFIG_NO_PRICE;
    return strcasecmp(text, "none") == 0 ? 0 : decimal_parse(text, value, err);
}

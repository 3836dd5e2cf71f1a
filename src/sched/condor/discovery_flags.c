#include "sched/condor/discovery.h"

#include "util/array.h"
#include "util/text.h"
#include "util/units.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WHOLE   0

enum action {
    SET,
    CLEAR,
    IGNORE,
    USE_IDS,
    TAKE_NAME,
    TAKE_REPEAT,
    TAKE_DEVICES,
    SIMULATE,
};

#define AT(member) offsetof(struct discovery_flags, member)

/* A name may be cut to `least` letters, except after two dashes. The first row that fits wins. */
static const struct flag {
    const char *name;
    size_t least;
    enum action action;
    size_t argument; /* the place of the member to set, or a value */
} known[] = {
    {"help", 1, SET, AT(help)},
    {"properties", 1, SET, AT(properties)},
    {"extra", 3, SET, AT(extra)},
    {"dynamic", 3, SET, AT(dynamic)},
    {"nested", 2, CLEAR, AT(flat)},
    {"not-nested", 6, SET, AT(flat)},
    {"no-nested", 5, SET, AT(flat)},
    {"mixed", 3, SET, AT(mixed)},
    {"hetero", 3, SET, AT(mixed)},
    {"cron", WHOLE, SET, AT(cron)},
    {"config", WHOLE, SET, AT(config)},
    {"verbose", 4, SET, AT(verbose)},
    {"diagnostic", 4, SET, AT(verbose)},
    {"repeat", WHOLE, TAKE_REPEAT, false},
    {"divide", WHOLE, TAKE_REPEAT, true},
    {"packed", WHOLE, SET, AT(packed)},
    {"tag", WHOLE, TAKE_NAME, AT(tag)},
    {"prefix", 3, TAKE_NAME, AT(prefix)},
    {"device", 3, TAKE_DEVICES, 0},
    {"by-index", 4, USE_IDS, IDS_INDEX},
    {"uuid", 2, USE_IDS, IDS_UUID},
    {"short-uuid", WHOLE, USE_IDS, IDS_SHORT_UUID},
    {"cuda", WHOLE, SET, AT(cuda)},
    {"hip", WHOLE, SET, AT(other_vendors)},
    {"opencl", WHOLE, SET, AT(other_vendors)},
    {"nvcuda", WHOLE, IGNORE, 0},
    {"cudart", WHOLE, IGNORE, 0},
    {"dirty-environment", 4, IGNORE, 0},
    {"simulate", 3, SIMULATE, 0},
};

struct parser {
    struct discovery_flags *flags;
    char **next, **end;
};

static const struct flag *identify(const char *word)
{
    const char *whole = text_after(word, "--"), *name = whole ? whole : text_after(word, "-");

    for (const struct flag *flag = known; name && flag < known + COUNT_OF(known); flag++) {
        size_t length = strcspn(name, flag->action == SIMULATE ? ":" : "");
        size_t least = whole || flag->least == WHOLE ? strlen(flag->name) : flag->least;

        if (length >= least && strncmp(name, flag->name, length) == 0)
            return flag;
    }
    return NULL;
}

static const char *take_value(struct parser *parser)
{
    return parser->next < parser->end && **parser->next != '-' ? *parser->next++ : NULL;
}

/* With no number, that of an earlier -repeat or -divide stands. */
static int take_repeat(struct parser *parser, const char *word, struct error *err)
{
    const char *text = take_value(parser);
    int64_t count = parser->flags->repeat ? parser->flags->repeat : 2;

    if (text && integer_parse(text, 0, DISCOVERY_MAX_REPEAT, &count, err) < 0)
        return error_set(err, "%s: %s", word, err->text);
    parser->flags->repeat = (int)count;
    return 0;
}

/* It becomes part of attributes' names, where nothing can be quoted. */
static int take_name(struct parser *parser, const char *word, const char **name, struct error *err)
{
    const char *text = take_value(parser);

    if (!text || strlen(text) > DISCOVERY_MAX_NAME || text[strspn(text, LETTERS DIGITS "_")])
        return error_set(err, "%s needs a name of up to %d letters, digits and underscores", word,
                         DISCOVERY_MAX_NAME);
    *name = text;
    return 0;
}

static int add_wanted(struct discovery_flags *flags, const char *list, struct error *err)
{
    if (!list || !list[strspn(list, ", \t")])
        return 0;
    if (strlen(flags->wanted) + strlen(list) + 1 > DISCOVERY_MAX_WANTED)
        return error_set(err, "the lists of devices are longer than %d bytes",
                         DISCOVERY_MAX_WANTED);
    text_append(flags->wanted, sizeof(flags->wanted), "%s,", list);
    return 0;
}

static int take_flag(struct parser *parser, struct error *err)
{
    struct discovery_flags *flags = parser->flags;
    const char *word = *parser->next++, *value;
    const struct flag *flag = identify(word);

    if (!flag)
        return error_set(err, "unknown flag '%.64s'", word);

    void *member = (char *)flags + flag->argument;
    switch (flag->action) {
    case SET:
    case CLEAR:
        *(bool *)member = flag->action == SET;
        break;
    case IGNORE:
        break;
    case USE_IDS:
        flags->ids = (enum discovery_ids)flag->argument;
        break;
    case TAKE_NAME:
        return take_name(parser, word, member, err);
    case TAKE_REPEAT:
        flags->divide = flag->argument;
        return take_repeat(parser, word, err);
    case TAKE_DEVICES:
        value = take_value(parser);
        return value ? add_wanted(flags, value, err) : error_set(err, "%s needs a list", word);
    case SIMULATE:
        return error_set(err, "-simulate is not supported: gputally-sim makes a simulated node");
    }
    flags->properties |= flags->extra || flags->dynamic;
    return 0;
}

int discovery_flags_parse(struct discovery_flags *flags, int argc, char **argv, struct error *err)
{
    struct parser parser = {flags, argv + 1, argv + argc};

    *flags = (struct discovery_flags){.tag = "GPUs", .prefix = "CUDA"};
    while (parser.next < parser.end && !flags->help)
        if (take_flag(&parser, err) < 0)
            return -1;
    if (flags->help)
        return 0;
    if (flags->other_vendors && !flags->cuda)
        return error_set(err, "-hip and -opencl are not supported: only NVIDIA GPUs can be listed");
    if (add_wanted(flags, getenv("CUDA_VISIBLE_DEVICES"), err) < 0)
        return -1;
    return add_wanted(flags, getenv("GPU_DEVICE_ORDINAL"), err);
}

/* Digits, perhaps after letters as in CUDA1, are an index. Anything else is the start of a UUID. */
static bool item_wants(const char *item, size_t length, int index, const char *uuid)
{
    size_t letters = strspn(item, LETTERS), digits = strspn(item + letters, DIGITS);

    if (digits > 0 && letters + digits == length)
        return strtol(item + letters, NULL, 10) == index;
    return !uuid || strncmp(item, uuid, length) == 0;
}

bool discovery_flags_want(const struct discovery_flags *flags, int index, const char *uuid)
{
    for (const char *item = flags->wanted; *(item += strspn(item, ", \t"));) {
        size_t length = strcspn(item, ", \t");

        if (item_wants(item, length, index, uuid))
            return true;
        item += length;
    }
    return !*flags->wanted;
}

#include "gpu/amd/amdgpu_parse.h"

#include <stdio.h>

#include "util/text.h"

#define MOST_BYTES ((uint64_t)1 << 50)
#define MOST_NS    ((uint64_t)1 << 61)

/* Format 1, which discrete cards have. From 1.6 on, the tail has grown within a revision. */
static const struct layout {
    int revision;
    size_t least, most; /* its size */
    size_t percent, energy;
} layouts[] = {
    {1, 96, 96, 16, 24},     {2, 104, 104, 16, 24},   {3, 120, 120, 16, 24},
    {4, 288, 288, 12, 24},   {5, 360, 360, 12, 88},   {6, 1024, 4096, 12, 16},
    {7, 1024, 4096, 12, 24}, {8, 1024, 4096, 12, 24},
};

/* Revision 9 is a list. Each entry is a word that says what it is, and then its values. */
enum {
    LISTED_REVISION = 9,
    ID_PERCENT = 4,
    ID_ENERGY = 7,
};

static uint64_t number_at(const unsigned char *bytes, size_t width)
{
    uint64_t number = 0;

    memcpy(&number, bytes, width);
    return number;
}

static bool read_list(const unsigned char *bytes, size_t size, uint64_t *percent, uint64_t *energy)
{
    size_t at = 8;

    for (uint64_t left = size >= at ? number_at(bytes + 4, 4) : 0; left > 0; left--) {
        if (at + 8 > size)
            return false;

        uint64_t word = number_at(bytes + at, 8);
        unsigned values = word & 0x3ff, id = word >> 10 & 0x3ff, type = word >> 20 & 0xf;
        size_t width = (size_t)1 << type / 2;
        const unsigned char *first = bytes + at + 8;

        at += 8 + values * width;
        if (width > 8 || at > size)
            return false;
        if (values > 0 && (id == ID_PERCENT || id == ID_ENERGY))
            *(id == ID_PERCENT ? percent : energy) = number_at(first, width);
    }
    return at > 8;
}

struct amdgpu_metrics amdgpu_parse_metrics(const unsigned char *bytes, size_t size)
{
    struct amdgpu_metrics metrics = {.percent = UNKNOWN, .millijoules = UNKNOWN};
    uint64_t percent = UINT64_MAX, energy = UINT64_MAX;

    if (size < 4)
        return metrics;
    metrics.format = bytes[2];
    metrics.revision = bytes[3];

    size_t stated = number_at(bytes, 2);
    if (metrics.format != 1 || stated > size)
        return metrics;
    if (metrics.revision == LISTED_REVISION)
        metrics.understood = read_list(bytes, stated, &percent, &energy);
    for (const struct layout *it = layouts; it < layouts + COUNT_OF(layouts); it++) {
        if (metrics.revision != it->revision || stated < it->least || stated > it->most)
            continue;
        percent = number_at(bytes + it->percent, 2);
        energy = number_at(bytes + it->energy, 8);
        metrics.understood = true;
    }
    if (metrics.understood && percent <= 100)
        metrics.percent = (int64_t)percent;
    /* The unit is 2^-16 J. All ones, at either width, means that there is no counter. */
    if (metrics.understood && energy != 0 && energy != UINT32_MAX && energy != UINT64_MAX)
        metrics.millijoules = (int64_t)((energy >> 16) * 1000 + ((energy & 0xffff) * 1000 >> 16));
    return metrics;
}

static const char *next_line(const char *line)
{
    const char *end = strchr(line, '\n');

    return end ? end + 1 : NULL;
}

/* What follows `key` and its white space, on the first line that begins with them; or NULL. */
static const char *value_of(const char *text, const char *key)
{
    for (const char *line = text; line; line = next_line(line)) {
        const char *rest = text_after(line, key);

        if (rest && (*rest == ' ' || *rest == '\t'))
            return rest + strspn(rest, " \t");
    }
    return NULL;
}

/* Returns what follows the digits and their white space; NULL if there is no number. */
static const char *take_number(const char *text, uint64_t *value)
{
    char *end;

    if (!text || *text < '0' || *text > '9')
        return NULL;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return errno ? NULL : end + strspn(end, " \t");
}

static bool is_rest_of_line(const char *text, const char *word)
{
    const char *rest = text ? text_after(text, word) : NULL;

    return rest && (*rest == '\n' || *rest == '\0');
}

bool amdgpu_parse_property(const char *text, const char *name, uint64_t *value)
{
    return is_rest_of_line(take_number(value_of(text, name), value), "");
}

/* The kernel picks the largest unit that divides the size, so it changes between reads. */
static int64_t size_in(const char *text, const char *region)
{
    static const char *const kinds[] = {"resident", "memory", "total"};
    static const char *const units[] = {"", "KiB", "MiB"};

    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        char key[32];
        uint64_t number;

        snprintf(key, sizeof(key), "drm-%s-%s:", kinds[kind], region);

        const char *unit = take_number(value_of(text, key), &number);
        for (size_t i = 0; i < COUNT_OF(units); i++)
            if (is_rest_of_line(unit, units[i]) && number < MOST_BYTES >> 10 * i)
                return (int64_t)(number << 10 * i);
    }
    return UNKNOWN;
}

/* An engine is left out while its time is zero, and two kinds of engine can share a name. */
static void take_engines(const char *text, struct amdgpu_fdinfo *info)
{
    for (const char *line = text; line; line = next_line(line)) {
        const char *engine = text_after(line, "drm-engine-");
        const char *colon = engine ? engine + strcspn(engine, ":\n") : "";
        uint64_t ns;

        if (*colon != ':' ||
            !is_rest_of_line(take_number(colon + 1 + strspn(colon + 1, " \t"), &ns), "ns") ||
            ns >= MOST_NS)
            continue;
        info->has_worked |= ns > 0;
        if (text_after(engine, "gfx:") || text_after(engine, "compute:"))
            info->shader_ns = min64(info->shader_ns + (int64_t)ns, MOST_NS);
        else if (text_after(engine, "dec") || text_after(engine, "enc") ||
                 text_after(engine, "jpeg:") || text_after(engine, "vpe:"))
            info->video_ns = min64(info->video_ns + (int64_t)ns, MOST_NS);
    }
}

bool amdgpu_parse_fdinfo(const char *text, struct amdgpu_fdinfo *info)
{
    const char *address = value_of(text, "drm-pdev:");
    size_t length = address ? strspn(address, "0123456789abcdef:.") : 0;
    uint64_t client;

    if (!is_rest_of_line(value_of(text, "drm-driver:"), "amdgpu") || length == 0 ||
        length >= sizeof(info->address) ||
        !amdgpu_parse_property(text, "drm-client-id:", &client) || client > INT64_MAX)
        return false;
    *info = (struct amdgpu_fdinfo){
        .client = (int64_t)client, .vram = size_in(text, "vram"), .gtt = size_in(text, "gtt")};
    memcpy(info->address, address, length);
    take_engines(text, info);
    return true;
}

#include "api/settings.h"

#include <stdio.h>

#include "util/config_keys.h"
#include "util/json.h"
#include "util/text.h"

static uint64_t digest_of(const struct config *config, const char *section)
{
    const struct config_key *key;
    uint64_t digest = 0;

    /* A database's URL may hold a password, which could be guessed from a digest. */
    for (size_t i = 0; (key = config_key_at(i)); i++)
        if (text_equal(key->section, section) && key->parse != config_parse_database)
            digest ^= text_hash((const char *)config + key->offset, key->size) * (2 * i + 1);
    return digest;
}

static void add(struct object *object, const char *name, uint64_t digest)
{
    char text[20];

    snprintf(text, sizeof(text), "%016llx", (unsigned long long)digest);
    object_set(object, name, json_string(text));
}

json_t *settings_digests(const struct config *config, bool is_hub)
{
    const char *unread = is_hub ? "client node leases" : "client hub";
    struct object object = object_new();
    const struct config_key *key;

    for (size_t i = 0; (key = config_key_at(i)); i++)
        if (!text_in_list(unread, key->section) && !json_object_get(object.json, key->section))
            add(&object, key->section, digest_of(config, key->section));
    add(&object, SETTINGS_NAMED,
        text_hash(config->sections.at,
                  (size_t)config->sections.count * sizeof(*config->sections.at)));
    return object_done(&object);
}

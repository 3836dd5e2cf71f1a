/* The configuration's keys, and their values. */
#ifndef GPUTALLY_UTIL_CONFIG_KEYS_H
#define GPUTALLY_UTIL_CONFIG_KEYS_H

#include <stdbool.h>
#include <stddef.h>

#include "util/error.h"

/* ---- The kinds of value that a key can take. The table in config_keys.c gives each key one. */

/* `value` is the key's place in a struct config. */
typedef int config_parse_fn(const char *text, void *value, struct error *err);

config_parse_fn config_parse_auth, config_parse_cap, config_parse_checkpoint, config_parse_database,
    config_parse_decimal, config_parse_duration, config_parse_duration_or_none,
    config_parse_enabled, config_parse_few, config_parse_header, config_parse_interval,
    config_parse_limit, config_parse_listen, config_parse_long_retention, config_parse_mode,
    config_parse_nodes, config_parse_numbering, config_parse_path, config_parse_percent,
    config_parse_percent_or_none, config_parse_price, config_parse_private, config_parse_retention,
    config_parse_scheduler, config_parse_signal, config_parse_stop, config_parse_switch,
    config_parse_text, config_parse_url, config_parse_window, config_parse_window_or_never,
    config_parse_word;

/* Lists, in config_lists.c. They see to their own quotes. */
config_parse_fn config_parse_gpus, config_parse_groups, config_parse_hosts, config_parse_names,
    config_parse_programs, config_parse_recipients, config_parse_user_names, config_parse_users;

/* Refuses what is likely to be a pattern, or several names. `name` is not empty. */
int config_check_name(const char *name, bool quoted, struct error *err);

/* ---- The configuration's keys: where each one's value lies, how it is read, and its default. */

#define CONFIG_MOST_KEYS 256

struct config_key {
    const char *section, *name;
    size_t offset, size; /* in struct config */
    config_parse_fn *parse;
    const char *initial; /* NULL leaves it zero */
};

bool config_is_list(const struct config_key *key);

/* They are the rows of one array. NULL past the last. */
const struct config_key *config_key_at(size_t i);

/* In any letter case. The error says where a misplaced key belongs. */
const struct config_key *config_key_find(const char *section, const char *name, struct error *err);

#endif

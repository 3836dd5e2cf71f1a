/* The kinds of value that a key can take. The table in config_keys.c gives each key one. */
#ifndef GPUTALLY_UTIL_CONFIG_VALUES_H
#define GPUTALLY_UTIL_CONFIG_VALUES_H

#include "util/error.h"

/* `value` is the key's place in a struct config. */
typedef int config_parse_fn(const char *text, void *value, struct error *err);

config_parse_fn config_parse_auth, config_parse_cap, config_parse_checkpoint, config_parse_database,
    config_parse_decimal, config_parse_duration, config_parse_enabled, config_parse_few,
    config_parse_gpus, config_parse_header, config_parse_interval, config_parse_limit,
    config_parse_listen, config_parse_mode, config_parse_nodes, config_parse_numbering,
    config_parse_path, config_parse_percent, config_parse_price, config_parse_private,
    config_parse_retention, config_parse_scheduler, config_parse_signal, config_parse_stop,
    config_parse_switch, config_parse_text, config_parse_window, config_parse_window_or_never;

#endif

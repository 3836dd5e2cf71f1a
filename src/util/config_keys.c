#include "util/config_keys.h"

#include <string.h>
#include <strings.h>

#include "util/array.h"
#include "util/config.h"
#include "util/text.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot stand in parentheses. */
#define KEY(section, name)                                                                         \
#section, #name, offsetof(struct config, section.name),                                        \
        sizeof(((struct config *)0)->section.name)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct config_key keys[] = {
    {KEY(node, name), config_parse_text, NULL},
    {KEY(node, socket), config_parse_path, CONFIG_DEFAULT_SOCKET},
    {KEY(node, listen), config_parse_listen, NULL},
    {KEY(node, state_dir), config_parse_path, "/var/lib/gputally"},
    {KEY(node, scheduler_users), config_parse_users, "condor"},
    {KEY(node, ignore_programs), config_parse_programs, NULL},
    {KEY(node, keep_minutes), config_parse_retention, "14d"},
    {KEY(node, last_pull), config_parse_duration, "20s"},
    {KEY(node, keep_jobs), config_parse_long_retention, "forever"},
    {KEY(slurm, report), config_parse_switch, "yes"},
    {KEY(slurm, admin_comment), config_parse_switch, "no"},
    {KEY(slurm, gpu_numbering), config_parse_numbering, "auto"},
    {KEY(slurm, bin_dir), config_parse_path, NULL},
    {KEY(slurm, conf), config_parse_path, NULL},
    {KEY(slurm, node_name), config_parse_text, NULL},
    {KEY(lsf, resource), config_parse_word, "gpu"},
    {KEY(leases, enabled), config_parse_enabled, "auto"},
    {KEY(leases, exclude_gpus), config_parse_gpus, NULL},
    {KEY(leases, max_gpus_per_user), config_parse_limit, "none"},
    {KEY(leases, max_duration), config_parse_duration, "7d"},
    {KEY(leases, intruder_signal), config_parse_signal, "none"},
    {KEY(leases, export_uuids), config_parse_switch, "no"},
    {KEY(verdict, idle_after), config_parse_duration, "1m"},
    {KEY(policy, scheduler), config_parse_scheduler, NULL},
    {KEY(policy, mode), config_parse_mode, "observe"},
    {KEY(policy, interval), config_parse_window, "60s"},
    {KEY(policy, idle_warn), config_parse_window, "30m"},
    {KEY(policy, idle_stop), config_parse_window_or_never, "2h"},
    {KEY(policy, warn_below), config_parse_percent_or_none, "5%"},
    {KEY(policy, stop_below), config_parse_percent_or_none, "none"},
    {KEY(policy, stop_stalled), config_parse_switch, "no"},
    {KEY(policy, max_gpus_per_user), config_parse_cap, "none"},
    {KEY(policy, stop_by), config_parse_stop, "auto"},
    {KEY(policy, checkpoint_signal), config_parse_checkpoint, "none"},
    {KEY(policy, checkpoint_grace), config_parse_window, "5m"},
    {KEY(policy, max_stops_per_hour), config_parse_limit, "10"},
    {KEY(policy, stop_partly_used), config_parse_switch, "no"},
    {KEY(policy, stop_cpu_busy), config_parse_switch, "no"},
    {KEY(policy, exempt_users), config_parse_user_names, NULL},
    {KEY(policy, exempt_accounts), config_parse_names, NULL},
    {KEY(policy, exempt_partitions), config_parse_names, NULL},
    {KEY(policy, exempt_qos), config_parse_names, NULL},
    {KEY(policy, max_snooze), config_parse_duration, "24h"},
    {KEY(policy, max_snooze_per_user), config_parse_duration_or_none, "48h"},
    {KEY(policy, notify_command), config_parse_path, NULL},
    {KEY(policy, texts_dir), config_parse_path, "/etc/gputally/texts"},
    {KEY(policy, digest_to), config_parse_recipients, "root"},
    {KEY(policy, digest_users), config_parse_few, "5"},
    {KEY(policy, keep_log), config_parse_long_retention, "90d"},
    {KEY(verdict, min_duration), config_parse_duration, "30s"},
    {KEY(verdict, min_coverage), config_parse_percent, "80%"},
    {KEY(verdict, min_busy), config_parse_duration, "1s"},
    {KEY(verdict, efficient), config_parse_percent, "60%"},
    {KEY(verdict, idle), config_parse_percent, "2%"},
    {KEY(verdict, cpu_idle_cores), config_parse_decimal, "0.1"},
    {KEY(verdict, abandoned_after), config_parse_duration, "15m"},
    {KEY(verdict, cycle_pause), config_parse_duration, "10m"},
    {KEY(verdict, stalled_after), config_parse_duration, "10m"},
    {KEY(verdict, stalled_power), config_parse_percent, "30%"},
    {"node", "private", offsetof(struct config, privacy.setting), sizeof(int), config_parse_private,
     "auto"},
    {"hub", "private", offsetof(struct config, privacy.setting), sizeof(int), config_parse_private,
     "auto"},
    {"privacy", "private", offsetof(struct config, privacy.setting), sizeof(int),
     config_parse_private, "auto"},
    {KEY(privacy, admin_group), config_parse_groups, NULL},
    {KEY(privacy, proxy_user), config_parse_text, NULL},
    {KEY(privacy, proxy_secret_file), config_parse_path, NULL},
    {KEY(privacy, proxy_header), config_parse_header, "X-Remote-User"},
    {KEY(privacy, host_names), config_parse_hosts, NULL},
    {KEY(privacy, job_metrics), config_parse_switch, "no"},
    {KEY(client, hub), config_parse_text, NULL},
    {KEY(hub, nodes), config_parse_nodes, NULL},
    {KEY(hub, interval), config_parse_interval, "15s"},
    {KEY(hub, auth), config_parse_auth, "munge"},
    {KEY(hub, public), config_parse_switch, "no"},
    {KEY(hub, page_url), config_parse_url, NULL},
    {KEY(hub, database), config_parse_database, NULL},
    {KEY(hub, user), config_parse_text, NULL},
    {KEY(hub, node_user), config_parse_text, NULL},
    {KEY(hub, socket), config_parse_path, CONFIG_HUB_SOCKET},
    {KEY(hub, listen), config_parse_listen, NULL},
    {KEY(hub, state_dir), config_parse_path, "/var/lib/gputally-hub"},
    {KEY(hub, keep_minutes), config_parse_retention, "14d"},
    {KEY(hub, keep_jobs), config_parse_long_retention, "forever"},
    {KEY(munge, socket), config_parse_path, NULL},
    {KEY(prices, gpu_hour), config_parse_price, "none"},
    {KEY(prices, kwh), config_parse_price, "none"},
    {KEY(prices, currency), config_parse_text, NULL},
};

_Static_assert(COUNT_OF(keys) <= CONFIG_MOST_KEYS, "raise CONFIG_MOST_KEYS");

void config_defaults(struct config *config)
{
    memset(config, 0, sizeof(*config));
    for (const struct config_key *key = keys; key < keys + COUNT_OF(keys); key++)
        if (key->initial)
            key->parse(key->initial, (char *)config + key->offset, NULL);
}

const struct config_key *config_key_at(size_t i)
{
    return i < COUNT_OF(keys) ? &keys[i] : NULL;
}

static void explain_unknown(const char *section, const char *name, struct error *err)
{
    const char *meant = NULL;
    bool known_section = false;
    char homes[128] = "";

    for (const struct config_key *key = keys; key < keys + COUNT_OF(keys); key++) {
        bool here = strcasecmp(section, key->section) == 0;

        known_section |= here;
        if (strcasecmp(name, key->name) == 0)
            text_append(homes, sizeof(homes), "%s[%s]", *homes ? " or " : "", key->section);
        else if (here && text_is_slip(name, key->name))
            meant = key->name;
    }
    if (*section && !known_section)
        error_set(err, "unknown section [%.64s]%s%s", section,
                  *homes ? "; this key belongs under " : "", homes);
    else if (*homes)
        error_set(err, "'%s' belongs under %s", name, homes);
    else if (!*section)
        error_set(err, "'%.64s' comes before any [section]", name);
    else if (meant)
        error_set(err, "unknown key '%.64s' in [%s]; did you mean %s?", name, section, meant);
    else
        error_set(err, "unknown key '%.64s' in [%s]", name, section);
}

const struct config_key *config_key_find(const char *section, const char *name, struct error *err)
{
    /* A login node's whole file is this one line. */
    if (strcasecmp(name, "hub") == 0 && (!*section || strcasecmp(section, "node") == 0))
        section = "client";
    for (const struct config_key *key = keys; key < keys + COUNT_OF(keys); key++)
        if (strcasecmp(section, key->section) == 0 && strcasecmp(name, key->name) == 0)
            return key;
    explain_unknown(section, name, err);
    return NULL;
}

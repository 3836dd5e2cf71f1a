/* The configuration file. docs/reference/configuration.md describes every key. */
#ifndef GPUTALLY_UTIL_CONFIG_H
#define GPUTALLY_UTIL_CONFIG_H

#include <stdbool.h>
#include <stddef.h>

#include "util/clock.h"
#include "util/error.h"

#define CONFIG_DEFAULT_PATH   "/etc/gputally/gputally.conf"
#define CONFIG_DEFAULT_SOCKET "/run/gputally/gputally.sock"
#define CONFIG_DEFAULT_LISTEN "127.0.0.1:9840"
#define CONFIG_NODE_PORT      9840
#define CONFIG_HUB_PORT       9850
#define CONFIG_HUB_SOCKET     "/run/gputally/hub.sock"
#define CONFIG_HUB_LISTEN     "127.0.0.1:9850"
#define CONFIG_HUB_BOOKS      "books" /* in its state directory: what its own user may write */
#define CONFIG_WORD_SIZE      40
#define CONFIG_TEXT_SIZE      256
#define CONFIG_URL_SIZE       1024
#define CONFIG_NAMES_SIZE     1024
#define CONFIG_LIST_SIZE      32768
#define CONFIG_NAME_SIZE      128
#define CONFIG_MOST_SECTIONS  64 /* with a name */
#define CONFIG_MOST_OVERRIDES 12
#define CONFIG_NO_PRICE       (-1)

/* What a job's verdict is judged by. Shares are from 0 to 1. */
struct thresholds {
    usec_t min_duration;
    double min_coverage;
    usec_t min_busy;
    double efficient;
    double idle;
    double cpu_idle_cores;
    usec_t abandoned_after;
    usec_t cycle_pause;
    usec_t stalled_after;
    double stalled_power;
    usec_t idle_after; /* from when a GPU in use is shown as idle */
    /* Not a setting: the time between a log's readings, where each is of one moment. */
    usec_t spot_interval;
};

/* What the numbers in SLURM_JOB_GPUS mean. */
enum gpu_numbering {
    NUMBERING_AUTO,
    NUMBERING_NVML,
    NUMBERING_FILE,
};

enum leases_enabled {
    LEASES_AUTO, /* unless Slurm or HTCondor assigns the node's GPUs */
    LEASES_NO,
    LEASES_YES,
};

/* Where the key stands in several sections, the later of these wins. */
enum private_setting {
    PRIVATE_AUTO,
    PRIVATE_NO,
    PRIVATE_YES,
};

enum policy_mode {
    POLICY_MODE_OFF,
    POLICY_MODE_OBSERVE,
    POLICY_MODE_WARN,
    POLICY_MODE_ENFORCE,
};

enum policy_stop {
    STOP_AS_USUAL, /* for the scheduler */
    STOP_BY_CANCEL,
    STOP_BY_HOLD,
    STOP_BY_REQUEUE,
};

/* A number of GPUs, or a share of them all. Both are 0 for none. */
struct gpu_cap {
    int64_t count;
    double share;
};

struct policy_settings {
    char scheduler[CONFIG_TEXT_SIZE]; /* in lower case; empty if the site has named none */
    int mode;                         /* enum policy_mode */
    usec_t interval;
    usec_t idle_warn;
    usec_t idle_stop;              /* FOREVER for never */
    double warn_below, stop_below; /* shares of use; 0 for none */
    bool stop_stalled;
    struct gpu_cap max_gpus_per_user;
    int stop_by;           /* enum policy_stop */
    int checkpoint_signal; /* 0 for none */
    usec_t checkpoint_grace;
    int64_t max_stops_per_hour; /* 0 for no limit */
    bool stop_partly_used, stop_cpu_busy;
    /* These four are lists as names.h has them. */
    char exempt_users[CONFIG_NAMES_SIZE], exempt_accounts[CONFIG_NAMES_SIZE];
    char exempt_partitions[CONFIG_NAMES_SIZE], exempt_qos[CONFIG_NAMES_SIZE];
    usec_t max_snooze;
    usec_t max_snooze_per_user;            /* in a week; FOREVER for no limit */
    char notify_command[CONFIG_TEXT_SIZE]; /* empty for none */
    char texts_dir[CONFIG_TEXT_SIZE];
    char digest_to[CONFIG_TEXT_SIZE];
    int64_t digest_users;
    usec_t keep_log;
};

struct prices {
    double gpu_hour, kwh; /* or CONFIG_NO_PRICE */
    char currency[CONFIG_TEXT_SIZE];
};

/* What a section with a name is matched against. Where several match, the later of these wins. */
enum section_kind {
    SECTION_MODEL,
    SECTION_PARTITION,
    SECTION_ACCOUNT,
    SECTION_QOS,
    SECTION_KINDS,
};

struct config_override {
    size_t key; /* for config_key_at() */
    union {
        usec_t time;
        double number;
        bool on;
        struct gpu_cap cap;
    } value;
};

/* As [policy partition debug]. config_sections.h has what is done with them. */
struct config_section {
    int form; /* its row in config_sections.c */
    enum section_kind kind;
    char name[CONFIG_NAME_SIZE];
    int count;
    struct config_override overrides[CONFIG_MOST_OVERRIDES];
};

/* In the order of the file. */
struct config_sections {
    int count;
    struct config_section at[CONFIG_MOST_SECTIONS];
};

struct config {
    char path[CONFIG_TEXT_SIZE]; /* the file that was read; empty if there is none */
    struct {
        char name[CONFIG_TEXT_SIZE]; /* empty: the host's short name */
        char socket[CONFIG_TEXT_SIZE];
        char listen[CONFIG_TEXT_SIZE]; /* empty: the default, if that port is free */
        char state_dir[CONFIG_TEXT_SIZE];
        char scheduler_users[CONFIG_TEXT_SIZE];
        char ignore_programs[CONFIG_TEXT_SIZE];
        usec_t keep_minutes;
        usec_t last_pull;
        usec_t keep_jobs; /* FOREVER unless the site says otherwise */
    } node;
    struct {
        bool report, admin_comment;
        int gpu_numbering;                /* enum gpu_numbering */
        char bin_dir[CONFIG_TEXT_SIZE];   /* empty: PATH, and the usual places */
        char conf[CONFIG_TEXT_SIZE];      /* empty: SLURM_CONF, or Slurm's own default */
        char node_name[CONFIG_TEXT_SIZE]; /* empty: what the hook says, or the node's name */
    } slurm;
    struct {
        char resource[CONFIG_WORD_SIZE]; /* that counts GPUs */
    } lsf;
    struct {
        int enabled; /* enum leases_enabled */
        char exclude_gpus[CONFIG_TEXT_SIZE];
        int64_t max_gpus_per_user; /* 0 for no limit */
        usec_t max_duration;
        int intruder_signal; /* 0 for none */
        bool export_uuids;
    } leases;
    struct {
        int setting;  /* enum private_setting: the key `private` */
        bool private; /* what that comes to; a daemon's privacy watch sets it */
        char admin_group[CONFIG_TEXT_SIZE];
        char proxy_user[CONFIG_TEXT_SIZE];
        char proxy_secret_file[CONFIG_TEXT_SIZE];
        char proxy_header[CONFIG_TEXT_SIZE];
        char host_names[CONFIG_TEXT_SIZE];
        bool job_metrics;
    } privacy;
    struct thresholds verdict;
    struct policy_settings policy;
    struct {
        char hub[CONFIG_TEXT_SIZE]; /* empty: the verbs that read ask this machine's daemon */
    } client;
    struct {
        char nodes[CONFIG_LIST_SIZE];
        usec_t interval;
        bool auth;                        /* by MUNGE */
        bool public;                      /* other machines read with no credential */
        char page_url[CONFIG_TEXT_SIZE];  /* where users find the page; or empty */
        char database[CONFIG_URL_SIZE];   /* empty: SQLite in the state directory */
        char user[CONFIG_TEXT_SIZE];      /* empty: whoever starts it */
        char node_user[CONFIG_TEXT_SIZE]; /* empty: root, or whoever starts the hub */
        char socket[CONFIG_TEXT_SIZE];
        char listen[CONFIG_TEXT_SIZE]; /* empty: the default, if that port is free */
        char state_dir[CONFIG_TEXT_SIZE];
        usec_t keep_minutes, keep_jobs;
    } hub;
    struct {
        char socket[CONFIG_TEXT_SIZE]; /* empty: MUNGE's own default */
    } munge;
    struct prices prices;
    struct config_sections sections;
};

/* The values of [policy] scheduler in turn, and then NULL. The table of queues defines this. */
const char *config_scheduler_name(size_t place);
/* Whether the text begins as some vendor's UUIDs do. The table of vendors defines this. */
bool config_is_uuid(const char *text);

void config_defaults(struct config *config);

/* Reads `path` over the defaults. With NULL it reads the default file, which need not exist. An
 * error gives the file, the line and the reason. */
int config_load(struct config *config, const char *path, struct error *err);

/* Sets one key as the file would, for flags that override it. `section` may have a name. */
int config_set(struct config *config, const char *section, const char *key, const char *value,
               struct error *err);

#endif

/* Which column holds which member of the core's structs. */
#ifndef GPUTALLY_STORE_TABLES_H
#define GPUTALLY_STORE_TABLES_H

#include "store/db.h"

#define LEDGER_KEYS_SQL "4294967296"

#define IS_OUTSIDER_SQL "CASE WHEN scheduler = '" SCHEDULER_OUTSIDER "' THEN 1 ELSE 0 END"

/* With a start, the key of a hub's sums by account. Those by user have `user_name` before it. */
#define ACCOUNT_KEY_SQL "account,partition_name,qos,model,outsider"

/* What anonymises a row of jobs. The pseudonym follows it. */
#define FORGET_SQL "uid = NULL, name = NULL, account = nullif(account, user_name), user_name = "

extern const struct column clock_columns[];       /* struct store_clock */
extern const struct column device_columns[];      /* struct device */
extern const struct column cursor_columns[];      /* struct cursor */
extern const struct column claim_columns[];       /* struct claim */
extern const struct column fact_columns[];        /* struct fact, less its two lists */
extern const struct column stretch_columns[];     /* struct stretch */
extern const struct column job_columns[];         /* struct job */
extern const struct column job_gpu_columns[];     /* struct job_gpu, less its usage */
extern const struct column usage_columns[];       /* struct usage */
extern const struct column held_time_columns[];   /* its allocated and billed time alone */
extern const struct column level_columns[];       /* struct levels */
extern const struct column device_time_columns[]; /* struct device_time */
extern const struct column incident_columns[];    /* struct incident */

/* Reads the jobs row that `statement` is on, selected as job_columns, and its job_gpus rows. */
struct job *tables_read_job(struct store *store, struct query *statement);

int tables_count(const struct column *columns);

/* "SELECT columns rest", in `sql`. */
const char *tables_select(char sql[DB_SQL_SIZE], const struct column *columns, const char *rest);

#endif

/* The statements of format 2 that work out billed time for the rows of format 1. Only schema.c uses
 * them. Rows do not say who shared a device with whom, so that is estimated for each row. */
#ifndef GPUTALLY_STORE_BILLED_H
#define GPUTALLY_STORE_BILLED_H

/* clang-format off */

/* An instance's name has its number of slices after "MIG ". 840 is WHOLE_SHARE. */
#define BILLED_DEVICES                                                                             \
    "ALTER TABLE devices ADD COLUMN share INTEGER NOT NULL DEFAULT 840",                           \
    "UPDATE devices SET share = 840 * "                                                            \
    "CASE WHEN name LIKE '%MIG 7%' THEN 7 WHEN name LIKE '%MIG 4%' THEN 4 "                        \
    "WHEN name LIKE '%MIG 3%' THEN 3 WHEN name LIKE '%MIG 2%' THEN 2 ELSE 1 END / "                \
    "CASE WHEN name LIKE '%A30 %' OR name LIKE '%RTX PRO 6000%' THEN 4 "                           \
    "WHEN name LIKE '%RTX PRO%' THEN 2 ELSE 7 END WHERE parent_uuid IS NOT NULL"

/* As for a job that has a whole GPU to itself. */
#define BILLED_COLUMNS(table)                                                                      \
    "ALTER TABLE " table " ADD COLUMN billed_us INTEGER NOT NULL DEFAULT 0",                       \
    "ALTER TABLE " table " ADD COLUMN billed_idle_us INTEGER NOT NULL DEFAULT 0",                  \
    "UPDATE " table " SET billed_us = allocated_us, billed_idle_us = covered_us - busy_us"

#define BILLED_IS_OUTSIDER "CASE WHEN j.scheduler = 'outsider' THEN 1 ELSE 0 END"

/* The jobs that shared a device divide the time for which it was held, less what any of them had
 * alone. Outsiders pay for shared time only where no job held it. `paid` is in millionths. */
#define BILLED_ROWS(rows)                                                                          \
    BILLED_COLUMNS("job_" rows),                                                                   \
    "CREATE TABLE crowded AS SELECT start_us, device, outsider, 1000000 * "                        \
    "CASE WHEN outsider = 1 THEN CASE WHEN held > 0 THEN 0 ELSE longest END "                      \
    "WHEN held - alone < longest THEN longest "                                                    \
    "WHEN held - alone > shared THEN shared ELSE held - alone END / shared AS paid "               \
    "FROM (SELECT r.start_us, r.device, " BILLED_IS_OUTSIDER " AS outsider, "                      \
    "CAST(sum(r.shared_us) AS INTEGER) AS shared, max(r.shared_us) AS longest, "                   \
    "CAST(sum(r.allocated_us - r.shared_us) AS INTEGER) AS alone, "                                \
    "coalesce((SELECT held_us FROM device_" rows " d "                                             \
    "WHERE d.start_us = r.start_us AND d.device = r.device), 0) AS held "                          \
    "FROM job_" rows " r CROSS JOIN jobs j WHERE j.key = r.job AND r.device IN "                   \
    "(SELECT device FROM job_gpus WHERE shared_us > 0) "                                           \
    "GROUP BY r.start_us, r.device, 3) g WHERE shared > 0",                                        \
    "CREATE INDEX crowded_by_time ON crowded (start_us, device, outsider)",                        \
                                                                                                   \
    "UPDATE job_" rows " SET billed_us = allocated_us - shared_us + coalesce((SELECT paid "        \
    "FROM crowded c CROSS JOIN jobs j WHERE j.key = job_" rows ".job AND "                         \
    "c.start_us = job_" rows ".start_us AND c.device = job_" rows ".device AND "                   \
    "c.outsider = " BILLED_IS_OUTSIDER "), 1000000) * shared_us / 1000000 WHERE shared_us > 0",    \
    "DROP TABLE crowded",                                                                          \
                                                                                                   \
    "UPDATE job_" rows " SET billed_idle_us = "                                                    \
    "CASE WHEN billed_idle_us > allocated_us - billed_us "                                         \
    "THEN billed_idle_us - (allocated_us - billed_us) ELSE 0 END WHERE billed_us <> allocated_us", \
                                                                                                   \
    "UPDATE job_" rows " SET (billed_us, billed_idle_us) = (SELECT billed_us * share / 840, "      \
    "billed_idle_us * share / 840 FROM devices WHERE key = device) "                               \
    "WHERE device IN (SELECT key FROM devices WHERE share <> 840)"

/* A job's totals are the sums of its hours. `job` is the table's column for the job's key. */
#define BILLED_TOTALS(table, job, its_hours)                                                       \
    BILLED_COLUMNS(table),                                                                         \
    "UPDATE " table " SET (billed_us, billed_idle_us) = (SELECT coalesce(sum(billed_us), 0), "     \
    "coalesce(sum(billed_idle_us), 0) FROM job_hours WHERE " its_hours ") "                        \
    "WHERE " job " IN (SELECT job FROM job_hours WHERE billed_us <> allocated_us)"

/* clang-format on */

#endif

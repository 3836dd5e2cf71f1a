/* What the files that search for jobs share. */
#ifndef GPUTALLY_STORE_FIND_H
#define GPUTALLY_STORE_FIND_H

#include "store/tables.h"

/* Such a job can be judged only as a whole. PostgreSQL needs the second clause to see that
 * jobs_by_whole has all the parts. */
#define PARTS_SQL "jobs p WHERE p.part_of = jobs.key AND p.part_of IS NOT NULL"
#define HAS_PARTS "EXISTS (SELECT 1 FROM " PARTS_SQL ")"

/* find.c: the job whose lead has the key stored->place, with all its parts. */
void find_read_whole(struct store *store, struct stored_job *stored);
void find_release(struct stored_job *stored);

#define SORT_MOST_MODELS     32
#define SORT_FIRST_PARAMETER 19

/* sort.c: an expression on `jobs` by which to sort in that order, and whether it rises. */
struct sort_key {
    char sql[DB_SQL_SIZE];
    bool rises;
    char models[SORT_MOST_MODELS][sizeof(((struct device *)0)->name)];
    int model_count; /* they are the parameters from SORT_FIRST_PARAMETER on */
};
void sort_make_key(struct store *store, const struct job_order *order, struct sort_key *key);

#endif

/* What `gputally judge` reads, and all that it then does with it. */
#include "cli/judge/series.h"
#include "core/findings.h"
#include "fuzz.h"

void fuzz_series(const char *input, size_t size)
{
    static struct config config;
    struct rows rows = {.file = fmemopen(fuzz_copy(input, size), size, "r")};
    struct whole whole = {0};
    struct error err = {""};
    struct findings list;

    if (!rows.file)
        return;
    config_defaults(&config);
    if (rows_open(&rows, NULL, &err) < 0 ||
        series_judge(&rows, "a.csv", &config.verdict, &whole, &err) < 0) {
        CHECK(*err.text);
    } else {
        struct usage usage = job_usage(whole.job);

        CHECK(usage.busy <= usage.covered && usage.covered <= usage.allocated);
        CHECK(*whole.job->advice && findings_load(whole.job, &list));
        CHECK(list.count > 0 || whole.job->verdict == VERDICT_EFFICIENT ||
              whole.job->verdict <= VERDICT_TOO_SHORT);
    }
    whole_release(&whole);
    fclose(rows.file);
}

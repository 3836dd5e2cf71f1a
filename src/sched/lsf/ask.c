/* Running the commands of OpenLava and LSF for the hub. */
#include "sched/lsf/jobs.h"

#include "util/command.h"
#include "util/text.h"

char *lsf_ask(const char *const argv[], struct error *err)
{
    /* A name without a value is removed. */
    static const char *const env[] = {"LC_ALL=C", "LSB_BJOBS_FORMAT",
                                      "LSB_BJOBS_PENDREASON_LEVEL=0", NULL};
    struct command_result result;

    if (command_run(argv, env, LISTING_TIMEOUT, LISTING_OUTPUT_LIMIT, &result, err) < 0)
        return NULL;
    if (text_after(result.errors, "No ") && strstr(result.errors, " job found") && !*result.out)
        return result.out;
    /* Some versions say that they cannot reach the scheduler, and yet exit with 0. */
    if (result.status == 0 && *result.out)
        return result.out;
    free(result.out);
    error_set(err, "%s failed with status %d: %s", argv[0], result.status, result.errors);
    return NULL;
}

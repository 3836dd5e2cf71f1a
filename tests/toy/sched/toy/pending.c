/* The queue is the file that TOY_QUEUE names, with "ID USER GPUS" for each waiting job. */
#include "sched/schedulers.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

static int list(const struct config *config, struct listing *listing, struct error *err)
{
    char *text = file_load(text_or_empty(getenv("TOY_QUEUE")), 1 << 20, NULL, err), *rest = text;
    int status = text ? 0 : -1;

    (void)config;
    listing->time = clock_wall();
    while (status == 0 && rest && *rest) {
        char *line = strsep(&rest, "\n");
        struct listed_job job = {.uid = UNKNOWN, .state = LISTED_WAITING};

        job.id = job.handle = strsep(&line, " ");
        job.user = strsep(&line, " ");
        status = integer_parse(text_or_empty(line), 1, 64, &job.gpus, err);
        if (status == 0)
            status = listing_add(listing, &job, err);
    }
    free(text);
    listing_sort(listing);
    return status;
}

const struct scheduler toy_queue = {"toy", .list = list};

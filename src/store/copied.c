#include "store/copied.h"

#include <assert.h>

#define NUMBER(name)                                                                               \
    {                                                                                              \
        name, COLUMN_INT, 0, 0, NEVER_NULL                                                         \
    }

static const struct column of_job[] = {NUMBER("job"), {0}};
static const struct column of_time[] = {NUMBER("start_us"), NUMBER("device"), {0}};
static const struct column idleness[] = {{"all_idle_us", COLUMN_INT, 0, 0, UNKNOWN}, {0}};
static const struct column moved[] = {NUMBER("moved"), {0}};
static const struct column changed[] = {NUMBER("change"), {0}};

static const struct {
    const char *name, *primary;
    usec_t step;
    const struct column *lists[5];
} plans[COPIED_TABLES] = {
    {"devices", "key", 0, {device_columns, changed}},
    {"jobs", "key", 0, {job_columns, usage_columns, idleness, changed}},
    {"job_gpus", "job,device", 0, {of_job, job_gpu_columns, usage_columns, changed}},
    {"incidents", "job,at_us,device,kind,number", 0, {incident_columns, moved, changed}},
    {"device_hours", "start_us,device", HOUR, {of_time, device_time_columns, changed}},
    {"job_hours",
     "job,start_us,device",
     HOUR,
     {of_job, of_time, usage_columns, level_columns, changed}},
    {"device_minutes", "start_us,device", MINUTE, {of_time, device_time_columns, changed}},
    {"job_minutes",
     "start_us,job,device",
     MINUTE,
     {of_job, of_time, usage_columns, level_columns, changed}},
};

const struct copied *copied_table(enum copied_table table)
{
    static struct copied tables[COPIED_TABLES];
    struct copied *copied = &tables[table];
    int count = 0;

    if (copied->name)
        return copied;
    copied->name = plans[table].name;
    copied->primary = plans[table].primary;
    copied->step = plans[table].step;
    for (size_t i = 0; i < COUNT_OF(plans->lists) && plans[table].lists[i]; i++)
        for (const struct column *column = plans[table].lists[i]; column->name; column++) {
            assert(count < COPIED_MOST_COLUMNS - 1);
            copied->columns[count++] = *column;
        }
    return copied;
}

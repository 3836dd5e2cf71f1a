#include "core/job_rows.h"

static int compare_rows(const void *one, const void *another)
{
    const struct job_row *a = one, *b = another;

    if (a->start != b->start)
        return compare64(&a->start, &b->start);
    return a->node != b->node ? compare64(&a->node, &b->node) : compare64(&a->gpu, &b->gpu);
}

static void add_level(struct level_sum *sum, struct level_sum part)
{
    sum->sum += part.sum;
    sum->ticks += part.ticks;
}

static void join(struct job_row *row, const struct job_row *other)
{
    row->from = min64(row->from, other->from);
    row->to = max64(row->to, other->to);
    row->covered += other->covered;
    row->work += other->work;
    row->suspended += other->suspended;
    row->draw.time += other->draw.time;
    row->draw.energy += other->draw.energy;
    for (int kind = 0; kind < LEVEL_KINDS; kind++)
        add_level(&row->levels.at[kind], other->levels.at[kind]);
}

/* As on a timeline, a mean needs half of the time. */
static bool is_enough(const struct job_row *row, usec_t known)
{
    return known > 0 && 2 * known >= row->to - row->from - row->suspended;
}

static void set_mean(struct job_row *row, enum level_kind kind, struct level_sum level)
{
    row->means[kind] = level.sum >= 0 && is_enough(row, level.ticks * LEVEL_TICK)
                           ? (double)level.sum / (double)level.ticks
                           : -1;
}

/* Rows that release 0.1.0 has booked have no levels, but the job's timelines have. */
static void set_means_by_timeline(struct job_row *row, const struct whole *whole)
{
    const struct job *job = whole->job;
    usec_t from = row->from - job->start_wall, to = row->to - job->start_wall;

    series_mean(&job_find_gpu(job, row->gpu)->memory, from, to, &row->means[LEVEL_MEMORY]);
    if (whole->nodes.count == 1)
        series_mean(&job->cpu_series, from, to, &row->means[LEVEL_CPU]);
}

/* For the rows of one node in one step. Returns whether they have any level. */
static bool set_means(struct job_row *first, const struct job_row *end)
{
    struct levels all = {0};

    for (const struct job_row *row = first; row < end; row++)
        for (int kind = 0; kind < LEVEL_KINDS; kind++)
            add_level(&all.at[kind], row->levels.at[kind]);
    for (struct job_row *row = first; row < end; row++) {
        set_mean(row, LEVEL_MEMORY, row->levels.at[LEVEL_MEMORY]);
        set_mean(row, LEVEL_CPU, all.at[LEVEL_CPU]);
        set_mean(row, LEVEL_HOST_MEMORY, all.at[LEVEL_HOST_MEMORY]);
    }
    return all.at[LEVEL_MEMORY].ticks + all.at[LEVEL_CPU].ticks > 0;
}

void job_rows_finish(job_row_list *rows, const struct whole *whole)
{
    bool has_levels = false;
    size_t kept = 0;

    if (rows->count > 0)
        qsort(rows->at, rows->count, sizeof(*rows->at), compare_rows);
    ARRAY_FOREACH(row, rows) {
        if (kept > 0 && compare_rows(row, &rows->at[kept - 1]) == 0)
            join(&rows->at[kept - 1], row);
        else
            rows->at[kept++] = *row;
    }
    rows->count = kept;
    for (size_t first = 0, end = 0; first < kept; first = end) {
        while (end < kept && rows->at[end].start == rows->at[first].start &&
               rows->at[end].node == rows->at[first].node)
            end++;
        has_levels |= set_means(rows->at + first, rows->at + end);
        for (size_t i = first; i < end && !has_levels; i++)
            set_means_by_timeline(&rows->at[i], whole);
    }
}

double job_row_watts(const struct job_row *row)
{
    return row->draw.energy >= 0 && is_enough(row, row->draw.time) ? draw_watts(row->draw) : -1;
}

/* The row fills its whole step, also where the job began or ended within that. */
static void draw_row(struct series *series, const struct job_row *row, usec_t start, usec_t known,
                     double mean)
{
    double share = (double)known / (double)(row->to - row->from);
    usec_t from = row->start - start,
           to = from + min64((usec_t)(share * (double)row->step), row->step);

    if (mean >= 0)
        series_add(series, from, min64(to, series->width * SERIES_BUCKETS), mean, 1);
}

static void draw_node(const job_row_list *rows, struct job *job, int64_t node, usec_t start)
{
    struct series cpu = {.width = job->cpu_series.width}, memory = cpu;
    usec_t drawn = -FOREVER;

    ARRAY_FOREACH(row, rows) {
        if (row->node != node || row->start == drawn)
            continue;
        drawn = row->start;
        draw_row(&cpu, row, start, row->step, row->means[LEVEL_CPU]);
        draw_row(&memory, row, start, row->step, row->means[LEVEL_HOST_MEMORY]);
    }
    series_add_up(&job->cpu_series, &cpu);
    series_keep_higher(&job->host_memory_series, &memory);
}

void job_rows_draw(const job_row_list *rows, struct whole *whole, usec_t start, usec_t width)
{
    struct job *job = whole->job;

    job->cpu_series = job->host_memory_series = (struct series){.width = width};
    ARRAY_FOREACH(gpu, &job->gpus)
        gpu->utilization = gpu->power = gpu->memory = job->cpu_series;
    ARRAY_FOREACH(row, rows) {
        struct job_gpu *gpu = job_find_gpu(job, row->gpu);

        draw_row(&gpu->utilization, row, start, row->covered,
                 100 * tally_use((struct tally){row->covered, row->work, 0}));
        draw_row(&gpu->power, row, start, row->step, job_row_watts(row));
        draw_row(&gpu->memory, row, start, row->step, row->means[LEVEL_MEMORY]);
    }
    for (size_t node = 0; node < whole->nodes.count; node++)
        draw_node(rows, job, (int64_t)node, start);
}

/* The columns of release 0.1.0 come first, then those for a finance office, and then the rest. */
#include "api/report.h"
#include "util/csv.h"
#include "util/field.h"

#define COST_FIELDS "cost,idle_cost,energy_cost"
#define HOLDER_FIELDS                                                                              \
    "jobs,allocated_seconds,busy_seconds,idle_seconds,utilization,coverage,unheld_busy_seconds,"   \
    "outsider_stays,outsider_seconds,outsider_busy_seconds,outsider_idle_seconds,"                 \
    "energy_joules," COST_FIELDS ",video_seconds,suspended_seconds"
#define DEVICE_FIELDS                                                                              \
    "elapsed_seconds,covered_seconds,gap_seconds,held_seconds,busy_seconds,job_busy_seconds,"      \
    "outsider_busy_seconds,unattributed_busy_seconds,utilization,energy_joules,"                   \
    "idle_seconds," COST_FIELDS ",video_seconds"
#define FINANCE_COLUMNS                                                                            \
    "period,period_start,period_end,priced,hours,rate,currency,amount,idle_amount,energy_amount"
#define JOB_FIELDS                                                                                 \
    "wait_jobs,wait_seconds,wait_median_seconds,wait_p95_seconds,fits_smaller_gpu_seconds"

struct layout {
    struct report_keys keys;
    bool of_devices;
    char before[512], after[256]; /* the row's own fields, around the columns for finance */
};

static struct layout layout_of(const json_t *answer)
{
    struct layout it = {.of_devices = text_equal(field_text(answer, "priced"), "elapsed")};

    report_keys_parse(field_text(answer, "by"), &it.keys, NULL);

    bool by_gpu = it.keys.set & ROLLUP_BY(ROLLUP_GPU);
    for (const int *key = it.keys.at; key < it.keys.at + it.keys.count; key++)
        if (*key != ROLLUP_NODE || !by_gpu)
            text_append(it.before, sizeof(it.before), "%s,",
                        *key == ROLLUP_GPU ? "node,index,uuid,name" : report_key_name(*key));
    text_append(it.before, sizeof(it.before), "%s%s%s", it.of_devices && !by_gpu ? "gpus," : "",
                it.of_devices ? DEVICE_FIELDS : HOLDER_FIELDS, by_gpu ? ",instance,gpu" : "");
    text_append(it.after, sizeof(it.after), "billed_seconds,%s," JOB_FIELDS,
                it.of_devices ? "billed_cost,capacity_seconds,allocated_seconds,jobs"
                              : "billed_idle_seconds,outsider_billed_seconds");
    return it;
}

static void print_fields(FILE *out, const json_t *row, char *names)
{
    for (char *name; (name = strsep(&names, ","));) {
        const json_t *value = json_object_get(row, name);

        if (json_is_number(value))
            fprintf(out, "%.15g", json_number_value(value));
        else
            csv_print_text(out, field_text(row, name));
        fputs(names ? "," : "", out);
    }
}

/* In local time, which a spreadsheet reads as a date. */
static void print_period(FILE *out, const struct layout *it, const json_t *answer,
                         const json_t *row)
{
    static const char *const ends[] = {"since", "until"};
    const char *name = field_text(answer, "period");
    const json_t *window = answer;

    for (int key = REPORT_MONTH; key >= REPORT_DAY; key--) {
        if (it->keys.set & ROLLUP_BY(key)) {
            name = field_text(row, report_key_name(key));
            window = row;
        }
    }
    fputc(',', out);
    csv_print_text(out, name);
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        fprintf(out, ",%s",
                *field_text(window, ends[i]) ? time_format_local(field_time(window, ends[i])).text
                                             : "");
}

static void print_finance(FILE *out, const struct layout *it, const json_t *answer,
                          const json_t *row)
{
    static const char *const costs[] = {"cost", "idle_cost", "energy_cost"};
    double number;

    print_period(out, it, answer, row);
    fprintf(out, ",%s,%.4f,", it->of_devices ? "elapsed" : "billed",
            field_real(row, it->of_devices ? "capacity_seconds" : "billed_seconds") / 3600);
    if (field_number(row, "rate", &number))
        fprintf(out, "%.8g", number);
    fputc(',', out);
    csv_print_text(out, field_text(answer, "currency"));
    for (size_t i = 0; i < COUNT_OF(costs); i++)
        fprintf(out, ",%s", field_number(row, costs[i], &number) ? money_format(number).text : "");
    fputc(',', out);
}

static void print_row(FILE *out, struct layout it, const json_t *answer, const json_t *row)
{
    const json_t *findings = json_object_get(row, "findings");

    print_fields(out, row, it.before);
    print_finance(out, &it, answer, row);
    print_fields(out, row, it.after);
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        if (!finding_has_cost(kind))
            continue;
        fputc(',', out);
        if (json_is_object(findings))
            fprintf(out, "%.15g", field_real(findings, finding_name(kind)));
    }
    fputc('\n', out);
}

void report_print_csv(FILE *out, const json_t *answer)
{
    const json_t *rows = json_object_get(answer, "rows");
    struct layout layout = layout_of(answer);

    fprintf(out, "%s," FINANCE_COLUMNS ",%s", layout.before, layout.after);
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
        if (finding_has_cost(kind))
            fprintf(out, ",finding_%s_seconds", finding_name(kind));
    fputc('\n', out);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(out, layout, answer, json_array_get(rows, i));
}

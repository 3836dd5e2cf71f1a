/* What the checks find: noting it, and printing it. */
#include <stdarg.h>

#include "cli/doctor/doctor.h"
#include "util/json.h"
#include "util/text.h"

static const char *const level_names[] = {"ok", "note", "warning", "warning", "fault"};

void doctor_say(const struct doctor *doctor, enum level level, const char *code, const char *format,
                ...)
{
    struct notes *notes = doctor->notes;
    va_list args;

    /* The last place is used again, and keeps the worst level that it has had. */
    if (notes->count == DOCTOR_MOST_FINDINGS) {
        struct finding *last = &notes->findings[notes->count - 1];

        if (level < last->level)
            return;
        *last->fix = '\0';
        notes->count--;
    }

    struct finding *finding = &notes->findings[notes->count];
    va_start(args, format);
    vsnprintf(finding->text, sizeof(finding->text), format, args);
    va_end(args);
    text_printable(finding->text, sizeof(finding->text), finding->text);
    TEXT_COPY(finding->check, doctor->check);
    TEXT_COPY(finding->code, code);
    finding->level = level;
    notes->count++;
}

void doctor_fix(const struct doctor *doctor, const char *format, ...)
{
    struct finding *finding = &doctor->notes->findings[doctor->notes->count - 1];
    char more[sizeof(finding->fix)];
    va_list args;

    va_start(args, format);
    vsnprintf(more, sizeof(more), format, args);
    va_end(args);
    text_append(finding->fix, sizeof(finding->fix), "%s%s", *finding->fix ? " " : "", more);
    text_printable(finding->fix, sizeof(finding->fix), finding->fix);
}

void doctor_begin_step(const struct doctor *doctor)
{
    doctor->notes->deadline = clock_boot() + DOCTOR_STEP_TIMEOUT;
}

bool doctor_has_said(const struct doctor *doctor, const char *codes)
{
    for (size_t i = 0; i < doctor->notes->count; i++)
        if (text_in_list(codes, doctor->notes->findings[i].code))
            return true;
    return false;
}

bool doctor_has_checked(const struct doctor *doctor, const char *check)
{
    for (size_t i = 0; i < doctor->notes->count; i++)
        if (text_equal(check, doctor->notes->findings[i].check))
            return true;
    return false;
}

static int count_at(const struct notes *notes, enum level level)
{
    int count = 0;

    for (size_t i = 0; i < notes->count; i++)
        count += notes->findings[i].level == level;
    return count;
}

static int count_warnings(const struct notes *notes)
{
    return count_at(notes, LEVEL_WARNING) + count_at(notes, LEVEL_UNCHECKED);
}

static void print_json(const struct doctor *doctor)
{
    const struct notes *notes = doctor->notes;
    json_t *findings = json_array(), *holders = json_array();

    for (const struct finding *it = notes->findings; it < notes->findings + notes->count; it++)
        array_add(&findings, json_pack("{s:s, s:s, s:s, s:s, s:o}", "check", it->check, "level",
                                       level_names[it->level], "code", it->code, "text", it->text,
                                       "fix", json_text(it->fix)));
    for (const struct holder *it = notes->holders; it < notes->holders + notes->holder_count; it++)
        array_add(&holders, json_pack("{s:i, s:o, s:o, s:s, s:s}", "pid", (int)it->pid, "uid",
                                      json_count(it->uid, NO_UID), "user", json_text(it->user),
                                      "name", it->name, "devices", it->devices));

    json_t *report = json_pack("{s:i, s:i, s:i, s:o, s:s, s:O?, s:o, s:O?}", "faults",
                               count_at(notes, LEVEL_FAULT), "warnings", count_warnings(notes),
                               "unchecked", count_at(notes, LEVEL_UNCHECKED), "findings", findings,
                               "seen_by", doctor->health ? "daemon" : "doctor", "driver",
                               doctor->driver, "holders", holders, "cost", doctor->cost);
    cli_print_json(report);
    json_decref(report);
}

/* Lines are not wrapped, so that grep finds a phrase and a path can be copied. */
static void print_text(const struct notes *notes)
{
    int faults = count_at(notes, LEVEL_FAULT), warnings = count_warnings(notes);
    int width = 8;

    for (size_t i = 0; i < notes->count; i++)
        width = (int)max64(width, (int64_t)strlen(notes->findings[i].check));
    for (const struct finding *it = notes->findings; it < notes->findings + notes->count; it++) {
        printf("%-8s %-*s %s\n", it->level == LEVEL_FAULT ? "FAULT" : level_names[it->level], width,
               it->check, it->text);
        if (*it->fix)
            printf("%-8s %*s Fix: %s\n", "", width, "", it->fix);
    }
    if (faults)
        printf("\n%d fault%s", faults, faults == 1 ? "" : "s");
    else if (count_at(notes, LEVEL_UNCHECKED))
        fputs("\nSome checks could not be made", stdout);
    else
        fputs("\nNo fault", stdout);
    if (warnings)
        printf(", %d warning%s", warnings, warnings == 1 ? "" : "s");
    puts(".");
}

int doctor_print(const struct doctor *doctor, bool as_json)
{
    if (as_json)
        print_json(doctor);
    else
        print_text(doctor->notes);
    return count_at(doctor->notes, LEVEL_FAULT) ? EXIT_FAILED : EXIT_OK;
}

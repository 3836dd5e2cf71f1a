/* Findings about the time in which a job's GPUs did no work: before, between and after. */
#include "core/evidence.h"
#include "util/text.h"

static const char *cpu_words(const struct evidence *found, struct tally tally, char words[64])
{
    words[0] = '\0';
    if (evidence_cpus_worked(found, tally))
        text_append(words, 64, ", while it used %s", evidence_cores(tally_cores(tally)).text);
    else if (found->cores_known)
        text_append(words, 64, ", and its CPUs were idle too");
    return words;
}

static usec_t cost_of(const struct evidence *found, struct tally tally)
{
    return max64(tally.time - tally.busy, 0) * (found->gpus - found->untouched);
}

/* "idle", or "only 4% busy". */
static struct word idle_word(struct tally tally)
{
    struct word word = {""};

    if (evidence_percent(tally_use(tally)) < 1)
        TEXT_COPY(word.text, "idle");
    else
        text_append(word.text, sizeof(word.text), "only %.0f%% busy", 100 * tally_use(tally));
    return word;
}

static void find_idle_start(const struct evidence *found, struct findings *list)
{
    struct tally lead = found->shape.lead;
    const char *change = "Have its input ready, and ask for the GPU only when the work can start.";
    char words[64];

    if (lead.time < found->ledger->thresholds.cycle_pause)
        change = "That is probably its start-up. If you run many such jobs, give each more work.";
    else if (evidence_cpus_worked(found, lead))
        change = "Do that preparation in a job without a GPU, or as a stage of `gputally chain`.";
    findings_add(list, FINDING_IDLE_START, cost_of(found, lead), "Its %s %s for the first %s%s. %s",
                 found->gpus > 1 ? "GPUs were" : "GPU was", idle_word(lead).text,
                 duration_format(lead.time).text, cpu_words(found, lead, words), change);
}

void pauses_find_idle_end(const struct evidence *found, struct tally tail, struct findings *list)
{
    const struct job *job = found->job;
    bool running = job->end == FOREVER, abandoned = found->verdict == VERDICT_ABANDONED;
    bool cpus = !abandoned && evidence_cpus_worked(found, tail);
    struct finding *finding = findings_add(list, FINDING_IDLE_END, cost_of(found, tail), "%s", "");
    char words[64];

    if (found->shape.tail_wall > job->start_wall)
        FINDING_SAY(finding, "Its GPU work %s at %s, after %s. ", running ? "stopped" : "ended",
                    time_format_local(found->shape.tail_wall).text,
                    duration_format(found->shape.tail_wall - job->start_wall).text);
    if (abandoned)
        FINDING_SAY(finding, "GPU and CPU %s both idle for the last %s. ",
                    running ? "have been" : "were",
                    duration_format(min64(max64(tail.time, found->idle), job->cpu_idle)).text);
    else
        FINDING_SAY(finding, "It %s %s for the last %s%s. ", running ? "has been" : "was",
                    idle_word(tail).text, duration_format(tail.time).text,
                    cpu_words(found, tail, words));
    if (running)
        FINDING_SAY(finding, "%s",
                    cpus ? "Check that it makes progress. If its GPU work is done, end it."
                         : "If its work is done, end it.");
    else
        FINDING_SAY(finding, "%s",
                    cpus ? "If that was work, move it to a job without a GPU. If not, find why the "
                           "program did not exit."
                         : "End it as soon as its work is done.");
}

static void find_cpu_phases(const struct evidence *found, struct findings *list)
{
    const struct phase_shape *shape = &found->shape;
    usec_t freed = shape->cpu_phased * (found->gpus - found->untouched);

    findings_add(list, FINDING_CPU_PHASES, freed,
                 "GPU and CPU phases alternate. Run as stages with `gputally chain`, its %lld CPU "
                 "phase%s would have freed %.*f GPU-hours (%s).",
                 (long long)shape->cpu_phases, shape->cpu_phases > 1 ? "s" : "",
                 freed < HOUR ? 3 : 1, (double)freed / (double)HOUR, duration_format(freed).text);
}

enum finding_kind pauses_kind(const struct evidence *found)
{
    if (found->shape.cpu_phases > 0)
        return FINDING_CPU_PHASES;
    if (found->shape.bursts > 2 || !found->cores_known)
        return FINDING_BURSTS;
    return evidence_cpus_worked(found, found->shape.paused) ? FINDING_CPU_BOUND
                                                            : FINDING_WAITING_ON_IO;
}

static void find_pauses(const struct evidence *found, struct findings *list)
{
    const struct phase_shape *shape = &found->shape;
    struct tally paused = shape->paused;
    bool cpus = evidence_cpus_worked(found, paused);
    char words[64];

    if (pauses_kind(found) != FINDING_BURSTS) {
        findings_add(list, pauses_kind(found), cost_of(found, paused),
                     "Its GPU work paused for %s in all%s. %s", duration_format(paused.time).text,
                     cpu_words(found, paused, words),
                     cpus ? "Overlap that step with the GPU's work, or make it faster."
                          : "It probably waited for files, the network or a person. Have its "
                            "input ready before it starts.");
        return;
    }
    findings_add(list, FINDING_BURSTS, cost_of(found, paused),
                 "Its work came in %lld bursts. For %s in all it did little or none%s. %s",
                 (long long)shape->bursts,
                 duration_format(max64(paused.time - paused.busy, 0)).text,
                 cpu_words(found, paused, words),
                 cpus ? "Overlap the CPU's steps with the GPU's, or let several such jobs share "
                        "one GPU."
                      : "If it waits for requests or for a person, let it share a GPU. If for "
                        "data, load that ahead.");
}

void pauses_find(const struct evidence *found, struct findings *list)
{
    if (found->shape.lead.time > 0)
        find_idle_start(found, list);
    if (found->shape.tail.time > 0 || found->abandoned)
        pauses_find_idle_end(found, found->shape.tail, list);
    if (pauses_kind(found) == FINDING_CPU_PHASES)
        find_cpu_phases(found, list);
    else if (found->shape.paused.time > 0)
        find_pauses(found, list);
}

/* Made-up GPUs, the work that truly runs on them, and what their driver says of it. The ring and
 * the rows behave as docs/developers/simulator.md says that NVIDIA's real library does. */
#ifndef GPUTALLY_TESTS_ENGINE_CARDS_H
#define GPUTALLY_TESTS_ENGINE_CARDS_H

#include <math.h>

#include "machine.h"

#define MOST_CARDS    16
#define MOST_SLOTS    100
#define SAMPLE_PERIOD 166667
#define GIB           ((int64_t)1 << 30)
#define CARD(index)   (1u << (index))

struct load {
    struct process *process;
    int percent;
    int64_t bytes;
    double unsampled; /* its work, less that of the samples that have been put down to it */
};

struct sample {
    usec_t time, stamp; /* the stamp is for a ring with a clock of its own */
    double percent;
    pid_t owner;
    int video;
};

struct card {
    unsigned serial; /* which makes its UUID */
    int bus;         /* its place, and its minor */
    int instances;   /* of MIG */
    bool amd;
    int slots;
    usec_t period;
    bool own_clock; /* the boot clock plus `clock_offset`; else the wall clock */
    usec_t clock_offset;
    bool no_exited_rows, no_video_rows, lost, hung;
    bool spins; /* its kernels only wait, and draw nothing */
    enum gpu_result fails[GPU_CALLS];

    ARRAY(struct load) loads;
    double busy, millijoules;
    struct sample ring[MOST_SLOTS];
    int64_t taken;
    usec_t next_sample;
    double filling; /* the work since the last sample */
    pid_t last_worker;
};

static struct {
    int count;
    struct card at[MOST_CARDS];
    usec_t delays[GPU_CALLS];
    usec_t wall_offset;         /* when the library was started */
    unsigned known[MOST_CARDS]; /* the serials of the cards that it found */
    int known_count;
} cards;

/* Each sample has one owner, so sharers take turns in proportion to their work. */
static inline void take_sample(struct card *card)
{
    struct load *owner = NULL;
    int video = 0;

    ARRAY_FOREACH(load, &card->loads)
        video = (int)min64(video + load->process->video, 100);
    ARRAY_FOREACH(load, &card->loads)
        if (load->percent > 0 && (!owner || load->unsampled > owner->unsampled))
            owner = load;
    if (owner)
        owner->unsampled -= card->filling;
    card->ring[card->taken++ % card->slots] =
        (struct sample){card->next_sample, card->next_sample - machine.booted + card->clock_offset,
                        100 * card->filling / (double)card->period,
                        card->filling == 0 ? 0
                        : owner            ? owner->process->id.pid
                                           : card->last_worker,
                        video};
    card->filling = 0;
    card->next_sample += card->period;
}

static inline void card_work(struct card *card, usec_t span)
{
    int wanted = 0;

    ARRAY_FOREACH(load, &card->loads)
        wanted += load->percent;
    ARRAY_FOREACH(load, &card->loads) {
        double work = (double)(span * load->percent) / (double)max64(wanted, 100);

        load->process->busy += work;
        load->unsampled += work;
        card->busy += work;
        card->filling += work;
        card->last_worker = load->percent ? load->process->id.pid : card->last_worker;
    }
    card->millijoules += (double)(span * (60 + (card->spins ? 0 : 3 * min64(wanted, 100)))) / MSEC;
}

static inline void pass_time(usec_t until)
{
    for (struct card *card = cards.at; card < cards.at + cards.count; card++) {
        for (usec_t from = machine.now, to; from < until; from = to) {
            to = min64(until, card->next_sample);
            card_work(card, to - from);
            if (to == card->next_sample)
                take_sample(card);
        }
    }
    machine.now = until;
}

/* From now on the process is on just those cards, with that load on each. */
static inline void work(struct process *process, unsigned on, int percent, int64_t bytes)
{
    for (int i = 0; i < cards.count; i++) {
        struct card *card = &cards.at[i];

        for (size_t at = card->loads.count; at-- > 0;)
            if (card->loads.at[at].process == process)
                array_remove(&card->loads, at, 1);
        if (on & CARD(i))
            *array_push(&card->loads) = (struct load){process, percent, bytes, 0};
    }
}

static inline void quit(struct process *process)
{
    work(process, 0, 0, 0);
    census_see_off(process);
    process->alive = false;
}

/* The first slot is never returned, and samples are cut to whole percentages. */
static inline size_t answer_samples(const struct card *card, struct ring_sample *samples)
{
    size_t count = 0;

    for (int i = 1; i < card->slots && i < card->taken; i++)
        samples[count++] = (struct ring_sample){
            card->own_clock ? card->ring[i].stamp : card->ring[i].time + machine.wall_offset,
            (uint32_t)(card->ring[i].percent + 1e-6), false};
    return count * sizeof(*samples);
}

/* A row is a mean over the samples that have an owner, rounded up with its rounding errors. */
static inline size_t answer_rows(const struct card *card, int64_t since, struct gpu_row *rows)
{
    const struct sample *owned[MOST_SLOTS];
    double means[MOST_SLOTS] = {0};
    size_t samples = 0, count = 0;

    for (int i = 1; i < card->slots && i < card->taken; i++)
        if (card->ring[i].owner && card->ring[i].time + machine.wall_offset > since)
            owned[samples++] = &card->ring[i];
    for (size_t i = 0; i < samples; i++) {
        size_t row = 0;

        if (card->no_exited_rows && !process_at(owned[i]->owner))
            continue;
        while (row < count && rows[row].pid != owned[i]->owner)
            row++;
        count += row == count;
        means[row] += floor(owned[i]->percent + 1e-6) / (double)samples;
        rows[row] = (struct gpu_row){owned[i]->owner, owned[i]->time + machine.wall_offset,
                                     (int64_t)ceil(means[row])};
    }
    return count * sizeof(*rows);
}

static inline void name_card(const struct card *card, char uuid[UUID_SIZE])
{
    snprintf(uuid, UUID_SIZE, card->amd ? "GPU-%016x" : "GPU-%08x", card->serial);
}

static inline size_t answer_instances(const struct card *card, struct gpu_instance *instances)
{
    for (int i = 0; i < card->instances; i++) {
        instances[i] = (struct gpu_instance){
            .name = "Made-up part", .place = i, .slice = i + 1, .share = WHOLE_SHARE / 7};
        snprintf(instances[i].uuid, UUID_SIZE, "MIG-%08x-%d", card->serial, i);
    }
    return (size_t)card->instances * sizeof(*instances);
}

static inline size_t answer_video(const struct card *card, int64_t since, struct gpu_row *rows)
{
    int64_t sum = 0, samples = 0, wanted = 0;
    size_t count = 1;

    for (const struct sample *it = card->ring + 1;
         it < card->ring + min64(card->slots, card->taken); it++) {
        bool counts = (card->own_clock ? it->stamp : it->time + machine.wall_offset) > since;

        sum += counts ? it->video : 0;
        samples += counts;
    }
    rows[0] = (struct gpu_row){.percent = samples ? sum / samples : 0};
    ARRAY_FOREACH(load, &card->loads)
        wanted += load->process->video;
    ARRAY_FOREACH(load, &card->loads)
        if (load->process->video)
            rows[count++] = (struct gpu_row){card->no_video_rows ? UNKNOWN : load->process->id.pid,
                                             0, rows[0].percent * load->process->video / wanted};
    return count * sizeof(*rows);
}

static inline enum gpu_result card_answer(const struct card *card, struct gpu_request request,
                                          union gpu_answer *answer, size_t *size)
{
    int64_t used = 0, percent = 0;

    ARRAY_FOREACH(load, &card->loads) {
        used += load->bytes;
        percent += load->percent;
    }
    *size = 0;
    if (card->instances && (request.call == GPU_SAMPLES || request.call == GPU_RATE))
        return GPU_UNSUPPORTED;
    switch (request.call) {
    case GPU_INSTANCES:
        *size = answer_instances(card, answer->instances);
        return card->instances ? GPU_OK : GPU_UNSUPPORTED;
    case GPU_ATTACH:
        answer->identity = (struct gpu_identity){
            .name = "Made-up", .minor = card->bus, .power_limit = 400000, .ordinal = request.index};
        name_card(card, answer->identity.uuid);
        snprintf(answer->identity.place, GPU_PLACE_SIZE, "/0/root/%d", card->bus);
        *size = sizeof(answer->identity);
        return GPU_OK;
    case GPU_ENERGY:
    case GPU_RATE:
    case GPU_THROTTLE:
        answer->number = request.call == GPU_ENERGY ? (int64_t)card->millijoules
                         : request.call == GPU_RATE ? min64(percent, 100)
                                                    : 0;
        *size = sizeof(answer->number);
        return GPU_OK;
    case GPU_MEMORY:
        answer->memory = (struct gpu_memory){80 * GIB, used, false};
        *size = sizeof(answer->memory);
        return GPU_OK;
    case GPU_HEALTH:
        answer->vitals = (struct gpu_vitals){.energy = (int64_t)card->millijoules};
        *size = sizeof(answer->vitals);
        return GPU_OK;
    case GPU_SAMPLES:
        *size = answer_samples(card, answer->samples);
        return GPU_OK;
    case GPU_ROWS:
        *size = answer_rows(card, request.argument, answer->rows);
        return GPU_OK;
    case GPU_VIDEO:
        *size = answer_video(card, request.argument, answer->rows);
        return GPU_OK;
    case GPU_COMPUTE:
    case GPU_GRAPHICS:
        ARRAY_FOREACH(load, &card->loads) {
            if (load->process->draws != (request.call == GPU_GRAPHICS))
                continue;
            answer->processes[*size / sizeof(*answer->processes)] =
                (struct gpu_process){load->process->id.pid, load->bytes};
            *size += sizeof(*answer->processes);
        }
        return GPU_OK;
    case GPU_MPS:
        return GPU_OK;
    default:
        return GPU_UNSUPPORTED;
    }
}

/* A library keeps the indices that it began with. NULL for a card that has gone since. */
static inline const struct card *card_known_as(int index)
{
    for (int i = 0; i < cards.count; i++)
        if (cards.at[i].serial == cards.known[index])
            return &cards.at[i];
    return NULL;
}

/* As gpu_call(). After a step of the wall clock, stamps are true only in a new process. */
static inline enum gpu_result cards_call(struct gpu_request request, union gpu_answer *answer,
                                         size_t *size)
{
    *size = 0;
    if (request.call == GPU_OPEN) {
        cards.wall_offset = machine.wall_offset;
        cards.known_count = cards.count;
        answer->driver = (struct gpu_driver){.devices = cards.count};
        for (int i = 0; i < cards.count; i++) {
            cards.known[i] = cards.at[i].serial;
            answer->driver.made_by[cards.at[i].amd]++;
        }
        *size = sizeof(answer->driver);
    } else if (request.call == GPU_CHANGED) {
        answer->number = cards.count != cards.known_count;
        *size = sizeof(answer->number);
    }
    if (request.index == GPU_NO_DEVICE)
        return GPU_OK;
    assert_in_range(request.index, 0, cards.known_count - 1);

    const struct card *card = card_known_as(request.index);
    enum gpu_result result = !card || card->lost ? GPU_LOST : card->fails[request.call];
    if (result == GPU_OK && (request.call == GPU_SAMPLES || request.call == GPU_ROWS) &&
        llabs(machine.wall_offset - cards.wall_offset) > 20 * MSEC)
        result = GPU_OUTDATED;
    if (result == GPU_OK && (result = card_answer(card, request, answer, size)) == GPU_OK)
        return GPU_OK;
    TEXT_COPY(answer->why, "a made-up fault");
    *size = sizeof(answer->why);
    return result;
}

/* As after a boot: no process is left, and the rings are empty. */
static inline void power_on(void)
{
    for (int i = 0; i < MOST_PROCESSES; i++)
        if (machine.processes[i].alive)
            quit(&machine.processes[i]);
    machine.boots++;
    machine.booted = machine.now;
    for (int i = 0; i < cards.count; i++) {
        struct card *card = &cards.at[i];

        card->taken = 0;
        card->filling = card->millijoules = 0;
        card->next_sample = machine.now + card->period * (i + 1) / cards.count;
    }
}

#endif

/* Questions about what the driver says of processes: rows, lists, MPS and accounting. */
#include "gpu/nvidia/check.h"
#include "util/json.h"
#include "util/text.h"

/* The window of a row: rest, full work, rest. Its start, its end and those of the work can then be
 * told apart, and so can a mean over the window from one over the work or the whole ring. */
#define REST           (1200 * MSEC)
#define WORK           (1600 * MSEC)
#define NEAR           (550 * MSEC)
#define LONGEST_WINDOW (7 * SECOND) /* a mean over more would be too like one over the ring */
#define MOST_WINDOWS   6
#define LIST_STEP      (128 * MIB)

/* What the driver said of one process. */
struct sighting {
    struct gpu_row row;
    int rows;
    usec_t at; /* on the boot clock */
};

/* 1 if that process has a row, 0 if it has none, or -1. */
static int find_row(struct hardware *it, int64_t after, pid_t pid, struct sighting *seen)
{
    struct probe_answer got;
    int known = hardware_ask(it, GPU_ROWS, after, &got);

    *seen = (struct sighting){.at = known > 0 ? got.reply->clocks[HOST_BOOT] : clock_boot()};
    for (size_t i = 0; known > 0 && i < got.reply->size / sizeof(seen->row); i++) {
        if (got.value->rows[i].pid == pid && got.value->rows[i].percent <= GPU_FULLEST_ROW) {
            seen->row = got.value->rows[i];
            seen->rows++;
        }
    }
    return known < 0 ? -1 : seen->rows > 0;
}

/* How far the rows' clock is ahead of the boot clock. They follow the epoch, or else the ring. */
static int learn_clock(struct hardware *it, usec_t *lead, bool *on_epoch)
{
    struct sighting seen;
    int64_t newest;
    usec_t read_at;

    hardware_work(it, 0, 100, NEAR);
    if (hardware_await(it) < 0 || hardware_newest_stamp(it, &newest, &read_at) < 0)
        return -1;
    *lead = min64(newest, FOREVER) - read_at;

    int found = find_row(it, 0, it->loads[0].pid, &seen);
    *on_epoch = seen.row.stamp > clock_wall() - MINUTE && seen.row.stamp < clock_wall() + MINUTE;
    if (*on_epoch)
        *lead = clock_wall() - clock_boot();
    /* The last sample of that work must be out before the window begins. */
    return found > 0 && hardware_pause(it, NEAR) < 0 ? -1 : found;
}

static const char *name_moment(usec_t stamp, const usec_t moments[4])
{
    static const char *const names[] = {"window_start", "first_work", "last_work", "window_end"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (stamp > moments[i] - NEAR && stamp < moments[i] + NEAR)
            return names[i];
    return "other";
}

struct window {
    usec_t moments[4], stamp; /* on the boot clock */
    usec_t busy;
    struct sighting sighting;
};

static const char *name_divisor(const struct window *window)
{
    int64_t percent = window->sighting.row.percent;
    int64_t over_work = 100 * window->busy / (window->moments[2] - window->moments[1]);
    int64_t over_window = 100 * window->busy / (window->moments[3] - window->moments[0]);

    return percent > (over_work + over_window) / 2 ? "own_samples"
           : percent > over_window * 2 / 3         ? "window"
                                                   : "whole_ring";
}

/* On a busy machine any process may be kept waiting, so each moment is noted by the one that acts
 * in it: the load or the sampler. Returns as find_row() does. */
static int watch_window(struct hardware *it, usec_t lead, struct window *window)
{
    const struct cuda_load *load = &it->loads[0];
    usec_t before = load->answer.busy, start = clock_boot();

    if (hardware_pause(it, REST) < 0)
        return -1;
    hardware_work(it, 0, 100, WORK);
    if (hardware_await(it) < 0 || hardware_pause(it, REST) < 0)
        return -1;

    int found = find_row(it, start + lead, load->pid, &window->sighting);
    window->moments[0] = start;
    window->moments[1] = load->answer.began;
    window->moments[2] = load->answer.ended;
    window->moments[3] = window->sighting.at;
    window->busy = load->answer.busy - before;
    window->stamp = min64(max64(window->sighting.row.stamp, 0), FOREVER) - lead;
    return found;
}

static bool is_telling(const struct window *window)
{
    return window->moments[3] - window->moments[0] < LONGEST_WINDOW && window->busy > WORK / 8 &&
           window->moments[2] > window->moments[1];
}

/* The clock and the number of rows do not depend on timing, and are always given. */
static void answer_rows(struct hardware *it, const struct window *seen, bool on_epoch)
{
    usec_t length = seen->moments[3] - seen->moments[0];
    int64_t percent = seen->sighting.row.percent;
    const char *stamp = is_telling(seen) ? name_moment(seen->stamp, seen->moments) : NULL;
    const char *divisor = stamp ? name_divisor(seen) : NULL;
    json_t *figures =
        json_pack("{s:i, s:s, s:s?, s:s?, s:o, s:o}", "rows", seen->sighting.rows, "clock",
                  on_epoch ? "epoch" : "ring", "stamp", stamp, "mean_over", divisor, "utilization",
                  json_ratio(percent, 100), "known_utilization", json_ratio(seen->busy, length));

    if (stamp)
        hardware_answer(it, "process_rows", figures,
                        "%d%% for work of %d%%: stamped at %s, a mean over %s", (int)percent,
                        (int)(100 * seen->busy / length), stamp, divisor);
    else
        hardware_answer(it, "process_rows", figures,
                        "there are rows, but the machine was too busy for the work to be timed");
}

int hardware_study_rows(struct hardware *it)
{
    struct window seen = {0};
    usec_t lead = 0;
    bool on_epoch = false;
    int found = hardware_enter(it, 0, NULL, LIST_STEP) < 0 ? -1 : learn_clock(it, &lead, &on_epoch);
    pid_t pid = it->loads[0].pid;

    for (int tries = 0; found > 0 && !is_telling(&seen) && tries < MOST_WINDOWS; tries++)
        found = watch_window(it, lead, &seen);
    if (found < 0)
        return -1;
    cuda_load_stop(&it->loads[0]);
    if (found == 0) {
        hardware_answer(it, "process_rows", NULL, "the driver gave no row for a busy process");
        hardware_answer(it, "exited_rows", NULL, "the driver gave no row for a busy process");
        return 0;
    }
    answer_rows(it, &seen, on_epoch);
    if (hardware_pause(it, NEAR) < 0 ||
        (found = find_row(it, seen.moments[0] + lead, pid, &seen.sighting)) < 0)
        return -1;
    hardware_answer(it, "exited_rows", json_pack("{s:b}", "reported", found),
                    found ? "a process that has exited keeps its row"
                          : "a process that has exited loses its row");
    return 0;
}

/* Notes each load's bytes in one list. Returns how many of them it has, or -1. */
static int find_loads(struct hardware *it, enum gpu_call list, int64_t bytes[HARDWARE_LOADS])
{
    struct probe_answer got;
    int known = hardware_ask(it, list, 0, &got), found = 0;

    for (size_t n = 0; known > 0 && n < got.reply->size / sizeof(struct gpu_process); n++) {
        for (int i = 0; i < HARDWARE_LOADS; i++) {
            if (got.value->processes[n].pid == it->loads[i].pid) {
                bytes[i] = got.value->processes[n].bytes;
                found++;
            }
        }
    }
    return known < 0 ? -1 : found;
}

static void compare_lists(struct hardware *it, int listed, const int64_t bytes[HARDWARE_LOADS])
{
    json_t *count = json_integer(listed), *sizes = json_array();

    hardware_compare(it, "listed_processes", "processes", count, HARDWARE_LOADS, 0);
    json_decref(count);
    for (int i = 0; i < HARDWARE_LOADS; i++)
        array_add(&sizes, json_count(bytes[i], UNKNOWN));
    if (bytes[0] != UNKNOWN)
        hardware_compare(it, "listed_memory", "bytes", json_array_get(sizes, HARDWARE_LOADS - 1),
                         (double)(bytes[0] + (HARDWARE_LOADS - 1) * LIST_STEP), (double)(32 * MIB));
    hardware_answer(it, "process_lists", json_pack("{s:i, s:o}", "listed", listed, "bytes", sizes),
                    "%d of %d processes are listed under their own PIDs", listed, HARDWARE_LOADS);
}

/* Whose rows a client's work shows in. To start an MPS server would change how the GPU is used, so
 * this is known only where one runs already. */
static int study_mps(struct hardware *it, int clients)
{
    struct sighting seen;
    int own;

    if (clients == 0) {
        hardware_answer(it, "mps", NULL, "the loads were no clients of an MPS server");
        return 0;
    }
    hardware_work(it, 0, 100, WORK);
    if (hardware_await(it) < 0 || (own = find_row(it, 0, it->loads[0].pid, &seen)) < 0)
        return -1;
    hardware_answer(it, "mps", json_pack("{s:i, s:b}", "clients_listed", clients, "own_rows", own),
                    "clients are listed, and their work shows %s their own PIDs",
                    own ? "under" : "not under");
    return 0;
}

/* An entry of the wrong size leaves the first process right, and scrambles the others. */
int hardware_study_lists(struct hardware *it)
{
    int64_t bytes[HARDWARE_LOADS] = {UNKNOWN, UNKNOWN, UNKNOWN};
    int listed, clients;

    for (int i = 0; i < HARDWARE_LOADS && (i == 0 || !it->kept_out); i++)
        if (hardware_enter(it, i, NULL, (i + 1) * LIST_STEP) < 0)
            return -1;
    if ((listed = find_loads(it, GPU_COMPUTE, bytes)) < 0 ||
        (clients = find_loads(it, GPU_MPS, bytes)) < 0)
        return -1;
    if (it->kept_out)
        hardware_answer(it, "process_lists", NULL, "the GPU takes one process at a time");
    else
        compare_lists(it, (int)max64(listed, clients), bytes);

    int result = study_mps(it, clients);
    for (int i = 0; i < HARDWARE_LOADS; i++)
        cuda_load_stop(&it->loads[i]);
    return result;
}

int hardware_study_account(struct hardware *it, pid_t pid, int64_t bytes)
{
    struct gpu_account account = {.peak_bytes = UNKNOWN, .end = FOREVER};
    struct probe_answer got;
    int known = hardware_ask(it, GPU_ACCOUNTS, 0, &got);

    if (known == 0)
        hardware_answer(it, "accounting", NULL, "accounting mode is off, and is left so");
    if (known <= 0)
        return known;
    for (size_t i = 0; i < got.reply->size / sizeof(account); i++)
        if (got.value->accounts[i].pid == pid)
            account = got.value->accounts[i];
    hardware_answer(it, "accounting",
                    json_pack("{s:b, s:I, s:o, s:o}", "recorded", account.pid != 0, "taken_bytes",
                              (json_int_t)bytes, "peak_bytes",
                              json_count(account.peak_bytes, UNKNOWN), "life_seconds",
                              json_seconds(account.end - account.start, account.end != FOREVER)),
                    "a process with 0.3 s of work left %s record", account.pid ? "a" : "no");
    return 0;
}

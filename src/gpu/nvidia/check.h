/* What the parts of `gputally doctor --hardware` share. docs/admins/health.md describes it.
 *
 * The kernel is one thread that counts its own time on the GPU's timer, leaving out the time for
 * which another process had the GPU. It has been assembled for Maxwell to Blackwell.
 *
 * Loads run as jobs of a private copy of the daemon, whose reports are compared with what the loads
 * counted on the GPU. A sampler of our own puts the questions to the driver. Every step returns 0,
 * or -1 with the reason in `problem`, which ends the check. That text goes into the file, and so
 * must name no user, host or path. */
#ifndef GPUTALLY_GPU_NVIDIA_CHECK_H
#define GPUTALLY_GPU_NVIDIA_CHECK_H

#include <signal.h>

#include "cli/doctor/doctor.h"
#include "cli/stand_in.h"
#include "gpu/nvidia/cuda_load.h"
#include "gpu/probe.h"

#define HARDWARE_LOADS 3
#define MIB            ((int64_t)1 << 20)

struct hardware {
    struct hardware_options options;
    struct probe probe;
    int index;
    struct gpu_identity identity;
    char engine[STAND_IN_ADDRESS_SIZE];

    struct cuda_load loads[HARDWARE_LOADS];
    ARRAY(pid_t) ours; /* every load so far: the driver may list one that has ended */
    usec_t looked_at;  /* for other people's processes */
    int sightings;     /* of those, in a row */
    bool kept_out;     /* the last load was refused a context beside another */
    struct {
        usec_t at;
        double joules; /* the integral of power over all waits; negative if that is unknown */
    } meter;

    json_t *comparisons, *questions;
    int disagreements;
    struct error problem;
};

extern volatile sig_atomic_t hardware_interrupted;

int hardware_check(struct cli *cli, const struct hardware_options *options);

/* ---- check_choice.c ---- */

/* Sets `index` and `identity` to a GPU that nobody uses. Returns an exit status. */
int hardware_choose(struct hardware *it, const struct cli *cli);

/* ---- check_steps.c ---- */

/* 1 with the answer, which lasts until the next call; 0 if the driver has none; or -1. */
int hardware_ask(struct hardware *it, enum gpu_call call, int64_t argument,
                 struct probe_answer *got);
/* The processes on the GPU that are neither ours nor an MPS server; or -1. */
int hardware_strangers(struct hardware *it);
/* Both end the check if somebody else comes. The second waits for every load's last order. */
int hardware_pause(struct hardware *it, usec_t length);
int hardware_await(struct hardware *it);

/* Starts a load, in a job of that id unless it is NULL, and waits until it has its memory. */
int hardware_enter(struct hardware *it, int load, const char *job, int64_t bytes);
void hardware_work(struct hardware *it, int load, int percent, usec_t duration);
/* A job that holds the GPU, and to which `pid` and its descendants belong. */
int hardware_begin(struct hardware *it, const char *job, pid_t pid);
/* Its report, to be freed; or NULL. */
json_t *hardware_end(struct hardware *it, const char *job);

/* `ours` is a JSON number, or anything else for unknown. */
void hardware_compare(struct hardware *it, const char *name, const char *unit, const json_t *ours,
                      double known, double tolerance);
/* Takes over `figures`, an object or NULL, and adds the sentence to it. */
void hardware_answer(struct hardware *it, const char *name, json_t *figures, const char *format,
                     ...) PRINTF_LIKE(4, 5);

/* ---- check_trials.c ---- */

int hardware_run_trials(struct hardware *it);

/* ---- check_driver.c and check_processes.c: the questions ---- */

int hardware_time_calls(struct hardware *it, const char *name);
int hardware_weigh_sampler(struct hardware *it);
/* These two follow a time with work, and one with none that began at `newest`. */
int hardware_study_ring(struct hardware *it);
int hardware_study_idle_ring(struct hardware *it, int64_t newest);
/* The ring's newest stamp, or 0; and unless `read_at` is NULL, the boot clock as it was read. */
int hardware_newest_stamp(struct hardware *it, int64_t *stamp, usec_t *read_at);
int hardware_try_gpm_unprivileged(struct hardware *it);

int hardware_study_rows(struct hardware *it);
int hardware_study_lists(struct hardware *it);
/* For a process that has just worked for 0.3 s and ended. */
int hardware_study_account(struct hardware *it, pid_t pid, int64_t bytes);

#endif

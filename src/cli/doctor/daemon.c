/* The daemon and its files, the spool and the ledger. And what it costs. */
#include <math.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "api/spool.h"
#include "cli/doctor/doctor.h"
#include "cli/state_dir.h"
#include "cli/table.h"
#include "store/store.h"
#include "util/account.h"
#include "util/command.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#define LITTLE_ROOM (16 << 20)

void doctor_check_daemon(const struct doctor *doctor)
{
    const json_t *health = doctor->health;
    int why = doctor->silence_errno;

    if (health) {
        doctor_say(
            doctor, LEVEL_OK, "daemon", "gputallyd %s, PID %s, up for %s, on %s",
            field_text(health, "version"), table_cell(health, "pid", CELL_COUNT).text,
            table_cell(json_object_get(health, "cost"), "uptime_seconds", CELL_DURATION).text,
            doctor->cli->socket);
        if (!text_equal(field_text(health, "version"), GPUTALLY_VERSION)) {
            doctor_say(
                doctor, LEVEL_WARNING, "daemon_version",
                "the daemon is from another release than this command, which is " GPUTALLY_VERSION);
            doctor_fix(doctor, "Restart the daemon after an upgrade.");
        }
        if (*field_text(health, "hub_problem")) {
            doctor_say(doctor, LEVEL_WARNING, "hub_release", "%s",
                       field_text(health, "hub_problem"));
            doctor_fix(doctor, DOCTOR_FIX_RELEASES);
        }
    } else if (why == ENOENT || why == ECONNREFUSED) {
        doctor_say(doctor, LEVEL_FAULT, "daemon_stopped", "%s", doctor->silence.text);
        doctor_fix(
            doctor,
            "Run `systemctl start gputallyd`. If it stops again, see `journalctl -u gputallyd`. If "
            "it uses another socket, give --socket. `gputally run` works without a daemon.");
    } else if (why == EACCES) {
        doctor_say(doctor, LEVEL_FAULT, "daemon_unreachable", "%s", doctor->silence.text);
        doctor_fix(doctor, "Let every user enter the folders above the socket (chmod a+x).");
    } else {
        doctor_say(doctor, LEVEL_FAULT, "daemon_silent", "%s", doctor->silence.text);
        doctor_fix(
            doctor,
            "`ps` shows whether it is stopped (T) or waits for a disk (D). Then restart it.");
    }
}

void doctor_check_spool(const struct doctor *doctor)
{
    char state[PATH_MAX], spool[PATH_MAX];
    int waiting = 0, bad = 0;

    snprintf(spool, sizeof(spool), "%s" SPOOL_SUFFIX, doctor->cli->socket);
    if (access(spool, F_OK) < 0 &&
        state_dir_of_node(&doctor->cli->config, doctor->cli->socket, state))
        snprintf(spool, sizeof(spool), "%s/" SPOOL_FOLDER, state);
    if (spool_count(spool, &waiting, &bad) < 0 && errno == EACCES && !doctor->health)
        doctor_say(doctor, LEVEL_NOTE, "spool_unseen",
                   "only root can see whether job events are waiting in %s", spool);
    if (waiting > 0) {
        doctor_say(doctor, LEVEL_WARNING, "spool_waiting", "%d event%s of jobs %s waiting in %s",
                   waiting, waiting == 1 ? "" : "s", waiting == 1 ? "is" : "are", spool);
        doctor_fix(
            doctor,
            "None is lost. The daemon records them when it is running and can write its ledger.");
    }
    if (bad > 0) {
        doctor_say(doctor, LEVEL_WARNING, "spool_bad", "%d job event%s in %s could not be read",
                   bad, bad == 1 ? "" : "s", spool);
        doctor_fix(doctor, "The daemon's log says why. Remove the files that end in .bad.");
    }
}

static int64_t room_at(const char *path)
{
    struct statvfs disk;

    return statvfs(path, &disk) == 0 && disk.f_blocks > 0 ? (int64_t)(disk.f_bavail * disk.f_frsize)
                                                          : INT64_MAX;
}

struct inspection {
    const char *path;
    struct error problem;
};

/* The daemon's account can write the file, so root reads it as that account. */
static int inspect_as_owner(void *arg)
{
    struct inspection *it = arg;
    struct stat st;

    if (geteuid() == 0 && lstat(it->path, &st) == 0 &&
        account_become(&(struct account){st.st_uid, st.st_gid, st.st_uid, "the ledger's owner", ""},
                       NULL, &it->problem) < 0)
        return 0;
    if (store_inspect(it->path, &it->problem) == 0)
        it->problem.text[0] = '\0';
    return 0;
}

static void inspect(const char *path, struct error *problem)
{
    struct inspection *it =
        mmap(NULL, sizeof(*it), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (it == MAP_FAILED) {
        error_memory(problem);
        return;
    }
    it->path = path;
    if (command_guard(inspect_as_owner, it, 10 * MINUTE) < 0)
        error_errno(problem, "cannot check %s", path);
    else
        error_set(problem, "%.500s", it->problem.text);
    munmap(it, sizeof(*it));
}

void doctor_check_ledger(const struct doctor *doctor)
{
    const json_t *ledger = json_object_get(doctor->health, "ledger");
    char state[PATH_MAX], path[PATH_MAX];
    struct error problem = {""};

    TEXT_COPY(path, field_text(ledger, "path"));
    TEXT_COPY(problem.text, field_text(ledger, "problem"));
    if (!ledger) {
        if (!state_dir_of_node(&doctor->cli->config, doctor->cli->socket, state))
            return;
        snprintf(path, sizeof(path), "%s/" STORE_FILE, state);
        if (access(path, R_OK | W_OK) < 0)
            return;
        inspect(path, &problem);
    }

    int64_t room = room_at(path);
    if (*problem.text)
        doctor_say(doctor, LEVEL_FAULT, "ledger", "%s", problem.text);
    else if (room < LITTLE_ROOM)
        doctor_say(doctor, LEVEL_WARNING, "little_room", "the disk of %s has only %s free", path,
                   size_format(room).text);
    else
        doctor_say(doctor, LEVEL_OK, "ledger", "%s", path);
    if (room < LITTLE_ROOM)
        doctor_fix(doctor, "Free some space on that disk. Do not restart the daemon before that: "
                           "it keeps in memory what it cannot write.");
    else if (strstr(problem.text, "newer"))
        doctor_fix(doctor, "Install that release again, or give this one another state directory.");
    else if (*problem.text)
        doctor_fix(doctor,
                   "Check the disk. If the file is damaged, stop the daemon. Then restore the "
                   "files %s* from a backup, or move them away to start with an empty ledger.",
                   path);
}

static json_t *rate(double amount, double per)
{
    return per > 0 ? json_real((double)(int64_t)(amount / per * 1e6 + 0.5) / 1e6) : json_null();
}

json_t *doctor_cost(const struct doctor *doctor)
{
    const json_t *cost = json_object_get(doctor->health, "cost");
    const json_t *calls = json_object_get(cost, "calls");
    double uptime = field_real(cost, "uptime_seconds"), count = 0, seconds = 0, longest = 0;
    double gpu_minutes =
        (double)json_array_size(json_object_get(doctor->driver, "gpus")) * uptime / 60;
    double own = field_real(cost, "daemon_cpu_seconds") - field_real(cost, "startup_cpu_seconds") +
                 field_real(cost, "helper_cpu_seconds");
    double in_driver = field_real(cost, "driver_cpu_seconds"), pss, driver_pss = 0;
    bool pss_known = field_number(cost, "daemon_pss_bytes", &pss) &&
                     (field_number(cost, "driver_pss_bytes", &driver_pss) ||
                      json_is_null(json_object_get(doctor->driver, "pid")));

    if (!cost)
        return NULL;
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);

        count += field_real(call, "count");
        seconds += field_real(call, "seconds");
        longest = fmax(longest, field_real(call, "longest_seconds"));
    }

    struct object object = object_new();
    object_set(&object, "uptime_seconds", json_real(uptime));
    object_set(&object, "cpu_share", rate(own + in_driver, uptime));
    object_set(&object, "driver_cpu_share", rate(in_driver, uptime));
    object_set(&object, "pss_bytes", json_count(pss_known ? (int64_t)(pss + driver_pss) : -1, -1));
    object_set(&object, "calls_per_gpu_minute", rate(count, gpu_minutes));
    object_set(&object, "call_seconds_per_gpu_minute", rate(seconds, gpu_minutes));
    object_set(&object, "longest_call_seconds", json_real(longest));
    return object_done(&object);
}

void doctor_check_cost(const struct doctor *doctor)
{
    const json_t *cost = doctor->cost;
    double calls;

    if (!cost)
        return;
    doctor_say(
        doctor, LEVEL_OK, "cost",
        "CPU %.3f%% of a core, of which %.3f%% is in the driver's process; memory %s (PSS)%s",
        100 * field_real(cost, "cpu_share"), 100 * field_real(cost, "driver_cpu_share"),
        table_cell(cost, "pss_bytes", CELL_BYTES).text,
        field_real(cost, "uptime_seconds") < 300 ? "; so far, much of this is start-up" : "");
    if (field_number(cost, "calls_per_gpu_minute", &calls))
        doctor_say(doctor, LEVEL_OK, "cost",
                   "%.1f driver calls per GPU-minute, which take %.2f ms; the longest took %.2f ms",
                   calls, 1000 * field_real(cost, "call_seconds_per_gpu_minute"),
                   1000 * field_real(cost, "longest_call_seconds"));
}

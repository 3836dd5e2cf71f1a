#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "node/admin.h"
#include "node/books.h"
#include "node/driver.h"
#include "node/plugins.h"
#include "node/status.h"
#include "util/field.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define LONGEST_DETACHMENT (7 * DAY)

/* The answer is the status of the devices that were meant. */
static void on_service_stored(struct node *node, const struct books_wait *wait, const char *problem)
{
    struct request *request = wait->arg;
    struct device_list list;

    /* One that has left the node by now has no status. */
    devices_parse_known(node_engine(node), field_text(request->body, "gpus"), &list, NULL);
    if (problem)
        request_fail(request, 503, "%s, so this applies only until the daemon restarts", problem);
    else
        request_reply(request, json_pack("{s:o}", "gpus", status_gpus_json(node->engine, &list)));
}

static void change_service(struct node *node, struct request *request, bool out)
{
    const char *reason = field_text_or_null(request->body, "reason");
    struct engine *engine = node_engine(node);
    struct device_list list;
    struct error err = {"'gpus' must name a GPU"};

    if (reason && strlen(reason) >= REASON_SIZE) {
        request_fail(request, 400, "a reason is at most %d bytes", REASON_SIZE - 1);
        return;
    }
    if (devices_parse_known(engine, field_text(request->body, "gpus"), &list, &err) < 0 ||
        list.count == 0) {
        request_fail(request, 400, "%s", err.text);
        return;
    }
    for (size_t i = 0; i < list.count; i++) {
        if (out)
            vitals_withdraw(engine, &engine->gpus.at[list.keys[i] - 1], reason);
        else
            vitals_restore(engine, &engine->gpus.at[list.keys[i] - 1]);
    }
    node_review(node);
    books_when_durable(node, (struct books_wait){on_service_stored, request, .key = NOBODY});
    plugins_run(node, true);
}

/* An upgrade may restart the daemon, which must then keep off the driver; a reboot ends that. */
static const char *note_path(const struct node *node, char path[PATH_MAX])
{
    path[0] = '\0';
    text_append(path, PATH_MAX, "%s/detached", node->config.node.state_dir);
    return path;
}

static int write_note(const struct node *node, usec_t until_boot, struct error *err)
{
    char path[PATH_MAX], text[96];
    int fd =
        open(note_path(node, path), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);

    snprintf(text, sizeof(text), "%s %lld", clock_boot_id(), (long long)until_boot);

    int result = fd < 0 || file_write_all(fd, text, strlen(text)) < 0
                     ? error_errno(err, "cannot write %s", path)
                     : 0;
    if (fd >= 0)
        close(fd);
    return result;
}

void admin_resume(struct node *node)
{
    char path[PATH_MAX], text[96];
    const char *rest = NULL;
    int64_t until;

    if (!node->engine->stand_in && file_read(note_path(node, path), text, sizeof(text)) > 0)
        rest = text_after(text, clock_boot_id());
    if (rest && *rest == ' ' &&
        integer_parse(rest + 1, clock_boot(), clock_boot() + LONGEST_DETACHMENT, &until, NULL) == 0)
        driver_detach(node, book_time(node_engine(node), until));
}

/* It may be repeated, and its answer lists the children that still have the driver open. */
void admin_detach(struct request *request, void *node)
{
    usec_t duration = json_integer_value(json_object_get(request->body, "duration_us"));
    usec_t until = clock_boot() + min64(max64(duration, 0), LONGEST_DETACHMENT);
    json_t *remaining = json_array();
    pid_t pids[GPU_MAX_DEVICES + 2];
    struct error err;

    if (duration < SECOND || duration > LONGEST_DETACHMENT) {
        json_decref(remaining);
        request_fail(request, 400, "the daemon detaches for 1s to %s",
                     duration_format(LONGEST_DETACHMENT).text);
        return;
    }
    if (write_note(node, until, &err) < 0)
        log_warning("%s, so a restart will attach the driver again", err.text);
    driver_detach(node, book_time(node_engine(node), until));
    for (size_t i = 0, count = driver_pids(node, pids); i < count; i++)
        if (pids[i])
            array_add(&remaining, json_integer(pids[i]));
    request_reply(request, json_pack("{s:o, s:o}", "until", json_time(clock_wall() + duration),
                                     "pids", remaining));
    plugins_run(node, true);
}

void admin_attach(struct request *request, void *node)
{
    char path[PATH_MAX];

    if (unlink(note_path(node, path)) < 0 && errno != ENOENT) {
        request_fail(request, 503, "cannot remove %s: %s", path, strerror(errno));
        return;
    }
    driver_attach(node);
    request_reply(request, json_object());
}

void admin_withdraw(struct request *request, void *node)
{
    change_service(node, request, true);
}

void admin_restore(struct request *request, void *node)
{
    change_service(node, request, false);
}

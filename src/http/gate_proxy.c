#include "http/gate_proxy.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define SHORTEST_SECRET 16

static int load_secret(const char *path, char secret[PROXY_SECRET_SIZE], struct error *err)
{
    struct stat st;
    size_t size;

    if (stat(path, &st) < 0)
        return error_errno(err, "proxy_secret_file: cannot read %s", path);
    if (!S_ISREG(st.st_mode) || (st.st_mode & (S_IRWXO | S_IWGRP)))
        return error_set(err, "proxy_secret_file: %s must be a file with mode 600 or 640", path);

    char *text = file_load(path, 4096, &size, err);
    if (!text)
        return error_set(err, "proxy_secret_file: %s", err->text);

    bool whole = strlen(text) == size;
    const char *word = text_trim(text + (text_after(text, "\xef\xbb\xbf") ? 3 : 0));
    bool good = whole && strlen(word) >= SHORTEST_SECRET && text_is_printable(word) &&
                text_copy(secret, PROXY_SECRET_SIZE, word);
    free(text);
    return good ? 0
                : error_set(err, "proxy_secret_file: %s must hold one line of %d to %d characters",
                            path, SHORTEST_SECRET, PROXY_SECRET_SIZE - 1);
}

static int find_account(const char *name, uid_t *uid, struct error *err)
{
    struct user user;
    int64_t number;

    if (integer_parse(name, 0, NO_UID - 1, &number, NULL) == 0)
        *uid = (uid_t)number;
    else if (user_find_local(name, &user))
        *uid = user.uid;
    else
        return error_set(err, "proxy_user: '%.64s' is not in /etc/passwd; give its uid", name);
    if (*uid == 0 || *uid == geteuid())
        return error_set(err, "proxy_user: the proxy needs an account other than root's and ours");
    return 0;
}

int proxy_load(struct proxy *proxy, const struct config *config, struct error *err)
{
    /* A daemon that has given up root may be unable to read the same file again at a reload. */
    static char last_path[CONFIG_TEXT_SIZE], last_secret[PROXY_SECRET_SIZE];
    const char *user = config->privacy.proxy_user, *path = config->privacy.proxy_secret_file;
    struct proxy loaded = {.uid = NO_UID};

    if (*user && find_account(user, &loaded.uid, err) < 0)
        return -1;
    if (*path && text_equal(path, last_path) && access(path, R_OK) < 0 && errno == EACCES)
        memcpy(loaded.secret, last_secret, sizeof(last_secret));
    else if (*path && load_secret(path, loaded.secret, err) < 0)
        return -1;
    if (*path) {
        TEXT_COPY(last_path, path);
        memcpy(last_secret, loaded.secret, sizeof(last_secret));
    }
    *proxy = loaded;
    return 0;
}

bool proxy_has_sent(const struct proxy *proxy, const struct request *request)
{
    const char *offered = request_header(request, PROXY_SECRET_HEADER);
    char padded[PROXY_SECRET_SIZE] = "";
    volatile unsigned difference = 0;

    if (request->uid != NO_UID && request->uid == proxy->uid)
        return true;
    if (!offered || !proxy->secret[0] || strlen(offered) >= sizeof(padded))
        return false;
    /* In the same time, however much of it is right. */
    memcpy(padded, offered, strlen(offered) + 1);
    for (size_t i = 0; i < sizeof(padded); i++)
        difference |= (unsigned char)(padded[i] ^ proxy->secret[i]);
    return difference == 0;
}

bool proxy_has_relayed(const struct request *request)
{
    return request_header(request, "Forwarded") || request_header(request, "X-Forwarded-For") ||
           request_header(request, "X-Real-IP") || request_header(request, "Via");
}

/* Such a page has a name in the public DNS, and must have been loaded from a port that leads here.
 * A proxy that passes on its visitors' Host has them on 80 or 443, which Host leaves out. */
bool proxy_suspects_rebinding(const struct config *config, const struct request *request)
{
    const char *host = request_header(request, "Host");
    char name[CONFIG_TEXT_SIZE], known[2 * CONFIG_TEXT_SIZE] = "";
    struct in_addr unused;

    if (request->uid != NO_UID || request->remote || !host || host[0] == '[')
        return false;

    size_t length = strcspn(host, ":");
    if (!host[length] && request_port(request) != 80)
        return false;
    snprintf(name, sizeof(name), "%.*s", (int)length, host);
    if (!strchr(name, '.') || inet_pton(AF_INET, name, &unused) == 1)
        return false;
    gethostname(known, CONFIG_TEXT_SIZE - 1);
    text_append(known, sizeof(known), " %s", config->privacy.host_names);
    return !text_in_list_any_case(known, name);
}

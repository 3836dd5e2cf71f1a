#include "policy/addresses.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "util/text.h"

#define HOST_SIZE    128
#define PROGRAM_SIZE (CONFIG_TEXT_SIZE + 32)
#define ADDRESS_SIZE (CONFIG_TEXT_SIZE + 8)

/* The hub, or a node's daemon. */
struct server {
    char host[HOST_SIZE];
    char local[ADDRESS_SIZE];  /* HOST:PORT on its loopback; or empty */
    char remote[ADDRESS_SIZE]; /* HOST:PORT for other machines; or empty */
};

static bool is_loopback(const char *address)
{
    address += text_after(address, "http://") ? strlen("http://") : 0;
    return text_after(address, "127.") || text_after(address, "[::1]") ||
           text_after(address, "localhost");
}

static struct server find_server(const char *listen)
{
    struct server server = {.host = "this machine"};
    const char *port = strrchr(listen, ':');

    gethostname(server.host, sizeof(server.host) - 1);
    if (!port || text_equal(port, ":0"))
        return server;
    if (text_after(listen, "0.0.0.0:") || text_after(listen, "[::]:")) {
        snprintf(server.local, ADDRESS_SIZE, "%s%s", *listen == '[' ? "[::1]" : "127.0.0.1", port);
        snprintf(server.remote, ADDRESS_SIZE, "%s%s", server.host, port);
    } else {
        text_copy(is_loopback(listen) ? server.local : server.remote, ADDRESS_SIZE, listen);
    }
    return server;
}

static bool is_among(unsigned char c, const char *punctuation)
{
    return (c < 0x80 && isalnum(c)) || strchr(punctuation, c);
}

/* Adds a space, and `word` as a shell needs it. */
static void add_word(char *out, size_t size, const char *word)
{
    char printable[CONFIG_TEXT_SIZE];
    const char *quote = "";

    text_printable(printable, sizeof(printable), word);
    for (const char *c = printable; *c; c++)
        quote = is_among((unsigned char)*c, "-._/:@+") ? quote : "'";
    text_append(out, size, " %s", quote);
    for (const char *c = printable; *c; c++)
        text_append(out, size, *c == '\'' ? "'\\'%c" : "%c", *c);
    text_append(out, size, "%s", quote);
}

/* How a command begins that reaches this server, whatever the user's environment says. Returns
 * whether it works on other machines too. A node may have no MUNGE, so it is asked on its socket.
 */
static bool write_program(const struct config *config, bool is_node, const struct server *server,
                          char out[PROGRAM_SIZE])
{
    const char *hub = config->client.hub;
    const char *remote = *hub && !strchr("/.", *hub) && !is_loopback(hub) ? hub : server->remote;
    bool usual = is_node && text_equal(config->node.socket, CONFIG_DEFAULT_SOCKET);

    snprintf(out, PROGRAM_SIZE, "gputally %s", usual ? "--local" : is_node ? "--socket" : "--hub");
    if (!usual)
        add_word(out, PROGRAM_SIZE,
                 is_node   ? config->node.socket
                 : *remote ? remote
                           : config->hub.socket);
    return !is_node && *remote;
}

bool addresses_reach_far(const struct config *config)
{
    struct server server =
        find_server(*config->hub.listen ? config->hub.listen : CONFIG_HUB_LISTEN);
    char program[PROGRAM_SIZE];

    return write_program(config, false, &server, program);
}

static void add_link(char *out, size_t size, const char *job, int64_t key)
{
    text_append(out, size, "%s#/job/", out[strlen(out) - 1] == '/' ? "" : "/");
    for (const unsigned char *c = (const unsigned char *)job; *c; c++)
        text_append(out, size, is_among(*c, "-._~") ? "%c" : "%%%02X", *c);
    if (key)
        text_append(out, size, "?key=%lld", (long long)key);
}

void addresses_fill(const struct config *config, bool is_node, const char *scope, int64_t key,
                    struct notice *notice)
{
    const char *listen = is_node ? config->node.listen : config->hub.listen;
    struct server server = find_server(*listen   ? listen
                                       : is_node ? CONFIG_DEFAULT_LISTEN
                                                 : CONFIG_HUB_LISTEN);
    bool private = config->privacy.private || config->privacy.setting == PRIVATE_YES;
    char program[PROGRAM_SIZE], job[4 * JOB_TEXT_SIZE] = "", *page = notice->page;
    bool anywhere = write_program(config, is_node, &server, program);
    const size_t size = sizeof(notice->page);

    add_word(job, sizeof(job), notice->job);
    if (*scope) {
        add_word(job, sizeof(job), "--cluster");
        add_word(job, sizeof(job), scope);
    }
    snprintf(notice->snooze, sizeof(notice->snooze),
             anywhere ? "%.0s%s snooze%s" : "on %s, run %s snooze%s", server.host, program, job);

    /* A browser has no credential, so it gets the page only through the site's proxy, from a public
     * hub, or on the server's own machine. */
    if (!is_node && *config->hub.page_url) {
        text_copy(page, size, config->hub.page_url);
        add_link(page, size, notice->job, key);
    } else if (!is_node && config->hub.public && !private && *server.remote) {
        snprintf(page, size, "http://%s", server.remote);
        add_link(page, size, notice->job, key);
    } else if (!private && !anywhere && *server.local) {
        snprintf(page, size, "http://%s", server.local);
        add_link(page, size, notice->job, key);
        text_append(page, size, " on %s", server.host);
    } else {
        snprintf(page, size, anywhere ? "`%s job%s`%.0s" : "`%s job%s` on %s", program, job,
                 server.host);
    }
}

/* The web page. Its files are the same for everyone, and its figures come from the API. */
#include "api/api.h"
#include "api/page_files.h"
#include "util/text.h"

/* The page loads and asks only its own server, and the browser refuses to turn text into HTML. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static void send_file(struct request *request, void *arg)
{
    const struct page_file *file = arg;
    /* That header is a list, and a proxy that compresses puts "W/" before a tag. */
    const char *held = request_header(request, "If-None-Match");
    bool unchanged = held && strstr(held, file->tag);
    struct evbuffer *body = unchanged ? NULL : evbuffer_new();

    if (!unchanged &&
        (!body || evbuffer_add_reference(body, file->bytes, file->size, NULL, NULL) < 0)) {
        request_fail(request, 503, "out of memory");
    } else {
        /* A browser asks each time, so that it never mixes the files of two releases. */
        request_add_header(request, "Cache-Control", "no-cache");
        request_add_header(request, "ETag", file->tag);
        request_add_header(request, "Content-Security-Policy", POLICY);
        request_add_header(request, "Referrer-Policy", "no-referrer");
        request_reply_as(request, unchanged ? 304 : 200, file->type, body);
    }
    if (body)
        evbuffer_free(body);
}

int page_add_routes(struct router *router)
{
    for (const struct page_file *file = page_files; file->path; file++) {
        const struct route rows[] = {
            {file->path, GET, ACCESS_ANYONE, .answer = send_file},
            {text_equal(file->path, "/index.html") ? "/" : NULL, GET, ACCESS_ANYONE,
             .answer = send_file},
            {0},
        };

        if (router_add(router, rows, (void *)file) < 0)
            return -1;
    }
    return 0;
}

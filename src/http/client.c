#include "http/client.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "util/field.h"
#include "util/json.h"

char *http_format_request(const struct http_request *request)
{
    const char *credential = request->credential, *body = text_or_empty(request->body);
    char *text;

    return asprintf(&text,
                    "%s %s%s HTTP/1.0\r\nHost: %s\r\nUser-Agent: " HTTP_PRODUCT "\r\n"
                    "%s%s%sContent-Type: %s\r\nContent-Length: %zu\r\n\r\n%s",
                    request->body ? "POST" : "GET", request->prefix, request->target, request->host,
                    credential ? "Authorization: Munge " : "", text_or_empty(credential),
                    credential ? "\r\n" : "", request->type, strlen(body), body) < 0
               ? NULL
               : text;
}

int http_parse_answer(char *text, size_t size, struct error *refusal)
{
    char *body = strstr(text, "\r\n\r\n");
    const char *version = text_after(text, "HTTP/1.");
    long status = version && *version ? strtol(version + 1, NULL, 10) : 0;

    if (!body || status < 200 || status > 599)
        return -1;
    *body = '\0';
    body += strlen("\r\n\r\n");

    const char *header = strcasestr(text, "\r\nContent-Length:");
    size_t length = size - (size_t)(body - text);
    if (status == 200 && (strlen(body) != length ||
                          (header && strtoull(strchr(header, ':') + 1, NULL, 10) != length)))
        return -1;
    while (length > 0 && isspace((unsigned char)body[length - 1]))
        length--;
    memmove(text, body, length);
    text[length] = '\0';
    if (status != 200) {
        json_t *answer = json_parse(text, strlen(text), NULL);

        error_set(refusal, "%s", field_text(answer, "error"));
        json_decref(answer);
    }
    return (int)status;
}

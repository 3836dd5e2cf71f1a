/* The messages between the hub and its actor. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/actor.h"
#include "util/file.h"
#include "util/json.h"

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

static int write_document(const char *text)
{
    int fd = file_anonymous();

    if (fd < 0 || file_write_all(fd, text, strlen(text)) == 0)
        return fd;
    close(fd);
    return -1;
}

int actor_send(int line, struct actor_message message, const char *document)
{
    struct iovec part = {&message, sizeof(message)};
    struct msghdr whole = {.msg_iov = &part, .msg_iovlen = 1};
    union control control = {.room = ""};
    int fd = document ? write_document(document) : -1;

    if (document && fd < 0)
        return -1;
    if (document) {
        control.header.cmsg_len = CMSG_LEN(sizeof(fd));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        whole.msg_control = &control;
        whole.msg_controllen = sizeof(control);
    }

    ssize_t sent = sendmsg(line, &whole, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (document)
        close(fd);
    return sent < 0 ? -1 : 0;
}

int actor_receive(int line, struct actor_message *message, int *document)
{
    struct iovec part = {message, sizeof(*message)};
    union control control = {.room = ""};
    struct msghdr whole = {.msg_iov = &part,
                           .msg_iovlen = 1,
                           .msg_control = &control,
                           .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t got = recvmsg(line, &whole, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    *document = -1;
    if (got < 0)
        return errno == EAGAIN || errno == EINTR ? -1 : 0;
    if (CMSG_FIRSTHDR(&whole) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(document, CMSG_DATA(&control.header), sizeof(*document));
    if (got == sizeof(*message) && !(whole.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) &&
        memchr(message->scheduler, '\0', sizeof(message->scheduler)) &&
        (*document >= 0) == (message->word == ACTOR_ROUND || message->word == ACTOR_QUEUE ||
                             message->word == ACTOR_NODES))
        return 1;
    if (*document >= 0)
        close(*document);
    *document = -1;
    return 0;
}

json_t *actor_read_document(int document)
{
    struct stat st;
    bool fits = fstat(document, &st) == 0 && S_ISREG(st.st_mode) && st.st_size > 0 &&
                st.st_size <= ACTOR_DOCUMENT_LIMIT;
    char *text = fits ? malloc((size_t)st.st_size) : NULL;
    json_t *json = NULL;

    if (text && pread(document, text, (size_t)st.st_size, 0) == st.st_size)
        json = json_parse(text, (size_t)st.st_size, NULL);
    free(text);
    close(document);
    if (json_is_object(json))
        return json;
    json_decref(json);
    return NULL;
}

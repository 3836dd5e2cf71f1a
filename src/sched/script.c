#include "sched/script.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"

#define PLAIN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+@,:=%"

void script_put_quoted(FILE *out, const char *word)
{
    fputc('\'', out);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", out);
        else
            fputc(*word, out);
    }
    fputc('\'', out);
}

void script_put_command(FILE *out, const char *const argv[])
{
    static char word[16384];

    for (size_t i = 0; argv[i]; i++) {
        text_printable(word, sizeof(word), argv[i]);
        if (*word && !word[strspn(word, PLAIN_LETTERS)])
            fputs(word, out);
        else
            script_put_quoted(out, word);
        fputc(argv[i + 1] ? ' ' : '\n', out);
    }
}

void script_put_program(FILE *out, const struct setup_request *request)
{
    script_put_quoted(out, request->program);
    if (request->config_path) {
        fputs(" --config ", out);
        script_put_quoted(out, request->config_path);
    }
    if (request->socket) {
        fputs(" --socket ", out);
        script_put_quoted(out, request->socket);
    }
}

void script_put_commented(FILE *out, const char *text)
{
    while (*text) {
        int length = (int)strcspn(text, "\n");

        fprintf(out, "#   %.*s\n", length, text);
        text += length + (text[length] == '\n');
    }
}

bool script_is_ours(const char *path, const char *heading)
{
    char start[256];
    struct stat st;

    return stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
           file_read(path, start, sizeof(start)) >= 0 && text_after(start, heading);
}

static int write_script(const char *path, const char *heading, const char *text, struct error *err)
{
    struct stat st;

    if (lstat(path, &st) == 0 && !script_is_ours(path, heading))
        return error_set(err, "%s exists, and gputally did not write it", path);
    return file_replace(path, text, 0755, err);
}

static bool is_written(const struct script *script)
{
    char *text = script->text ? file_load(script->path, 1 << 16, NULL, NULL) : NULL;
    bool written = !script->text || text_equal(text, script->text);

    free(text);
    return written;
}

bool script_is_in_place(const struct script *script)
{
    return is_written(script) && (!script->text || access(script->path, X_OK) == 0);
}

int scripts_write(const struct script *scripts, size_t count, const char *folder,
                  const char *heading, struct error *err)
{
    for (const struct script *it = scripts; it < scripts + count; it++)
        if (!script_is_in_place(it) && (file_make_dirs(folder, 0755, err) < 0 ||
                                        write_script(it->path, heading, it->text, err) < 0))
            return -1;
    return 0;
}

void scripts_show(FILE *out, const struct script *scripts, size_t count, const char *folder)
{
    bool written = true;

    for (size_t i = 0; i < count; i++)
        written = written && is_written(&scripts[i]);
    if (written)
        return;
    fprintf(out,
            "#\n# FIRST create the scripts shown below, by running this command again with\n"
            "#   --write %s\n",
            folder);
    for (const struct script *it = scripts; it < scripts + count; it++) {
        if (it->text) {
            fprintf(out, "#\n# %s, mode 755:\n", it->path);
            script_put_commented(out, it->text);
        }
    }
}

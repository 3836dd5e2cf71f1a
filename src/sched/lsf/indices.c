#include "sched/lsf/cli.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/text.h"
#include "util/units.h"

#define OWN_ROOM 80 /* for the count, our own pair and the newline */

static void keep(struct lsf_indices *indices, const struct lsf_index *index)
{
    size_t i = 0;

    while (i < indices->count && !text_equal(indices->latest[i].name, index->name))
        i++;
    if (i == LSF_MOST_INDICES)
        return;
    indices->latest[i] = *index;
    indices->count += i == indices->count;
}

static int take_word(struct lsf_indices *indices, struct error *err)
{
    int64_t pairs;

    if (indices->words_wanted == 0) {
        if (integer_parse(indices->word, 0, LSF_MOST_INDICES, &pairs, NULL) < 0)
            return error_set(err, "it printed '%s' in place of a count of up to %d", indices->word,
                             LSF_MOST_INDICES);
        indices->words_wanted = 2 * (size_t)pairs;
        indices->words_read = 0;
        return 0;
    }

    struct lsf_index *index = &indices->partial[indices->words_read / 2];
    bool is_name = indices->words_read++ % 2 == 0;
    /* This is how a report with too few pairs shows: the next one's count stands for a name. */
    if (is_name && isdigit((unsigned char)*indices->word))
        return error_set(err, "it printed '%s' in place of a name", indices->word);
    memcpy(is_name ? index->name : index->value, indices->word, LSF_WORD_SIZE);
    if (indices->words_read < indices->words_wanted)
        return 0;
    for (size_t i = 0; i < indices->words_wanted / 2; i++)
        keep(indices, &indices->partial[i]);
    indices->words_wanted = 0;
    return 0;
}

int lsf_indices_feed(struct lsf_indices *indices, const char *bytes, size_t length,
                     struct error *err)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)bytes[i];

        if (!isspace(byte)) {
            if (iscntrl(byte))
                return error_set(err, "it printed a control character");
            if (indices->word_length == LSF_WORD_SIZE - 1)
                return error_set(err, "it printed a word of over %d bytes", LSF_WORD_SIZE - 1);
            indices->word[indices->word_length++] = (char)byte;
        } else if (indices->word_length > 0) {
            indices->word[indices->word_length] = '\0';
            indices->word_length = 0;
            if (take_word(indices, err) < 0)
                return -1;
        }
    }
    return 0;
}

void lsf_indices_void(struct lsf_indices *indices)
{
    for (size_t i = 0; i < indices->count; i++)
        TEXT_COPY(indices->latest[i].value, "-");
    indices->words_wanted = indices->word_length = 0;
}

size_t lsf_indices_report(const struct lsf_indices *indices, const char *resource, int64_t gpus,
                          char line[LSF_REPORT_SIZE])
{
    char pairs[LSF_REPORT_SIZE - OWN_ROOM] = "";
    int count = 1;

    for (const struct lsf_index *it = indices->latest; it < indices->latest + indices->count;
         it++) {
        if (text_equal(it->name, resource) ||
            strlen(pairs) + strlen(it->name) + strlen(it->value) + 2 >= sizeof(pairs))
            continue;
        text_append(pairs, sizeof(pairs), " %s %s", it->name, it->value);
        count++;
    }
    return (size_t)snprintf(line, LSF_REPORT_SIZE, "%d %s %" PRId64 "%s\n", count, resource, gpus,
                            pairs);
}

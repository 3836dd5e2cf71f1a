#include <strings.h>

#include "api/report.h"

static const char *const names[REPORT_KEYS] = {
    [ROLLUP_USER] = "user",   [ROLLUP_ACCOUNT] = "account", [ROLLUP_PARTITION] = "partition",
    [ROLLUP_QOS] = "qos",     [ROLLUP_MODEL] = "model",     [ROLLUP_NODE] = "node",
    [ROLLUP_GPU] = "gpu",     [REPORT_DAY] = "day",         [REPORT_WEEK] = "week",
    [REPORT_MONTH] = "month",
};

const char *report_key_name(int key)
{
    return names[key];
}

int report_keys_parse(const char *text, struct report_keys *keys, struct error *err)
{
    *keys = (struct report_keys){0};
    do {
        size_t length = strcspn(text += strspn(text, " "), ", ");
        int key = 0;

        while (key < REPORT_KEYS &&
               (strlen(names[key]) != length || strncasecmp(text, names[key], length) != 0))
            key++;
        if (key == REPORT_KEYS)
            return error_set(err,
                             "'%.*s' is not user, account, node, gpu, model, partition, qos, day, "
                             "week or month",
                             (int)min64((int64_t)length, 64), text);
        if (keys->set & ROLLUP_BY(key))
            return error_set(err, "'%s' is given twice", names[key]);
        keys->set |= ROLLUP_BY(key);
        keys->at[keys->count++] = key;
        text += length + strspn(text + length, " ");
        text += *text == ',';
    } while (*text);
    return 0;
}

/* Uptime is the boot clock plus `base_us`, which carries it on from one boot to the next. The wall
 * clock is ahead of it by a skew, which changes only when that clock steps or the machine has been
 * off. A row says that the skew was `skew_us` until some uptime.
 *
 * So nothing that was written since the uptime T has a time before T plus the least skew since T. A
 * row is of no use once a lesser skew has followed it, and the greatest skew is the present one. */
#include "store/uptime.h"

#include "store/db.h"
#include "util/text.h"

#define NOISE SECOND /* between two readings of one skew */

void uptime_note(struct store *store, const char *boot_id, usec_t boot, usec_t wall)
{
    struct query *last = db_prepare(
        store, "SELECT skew_us, until_up_us, boot_id, base_us FROM uptime ORDER BY skew_us DESC");
    usec_t up = 0, skew = 0;

    if (db_row(store, last)) {
        skew = db_int(last, 0);
        up = db_int(last, 1);
        if (*boot_id && text_equal(db_text(last, 2), boot_id))
            up = max64(up, boot + db_int(last, 3));
    }
    db_run(store, last);
    /* The old skew may have lasted until a moment ago. */
    db_run(store, DB_QUERY(store, "UPDATE uptime SET until_up_us = ? WHERE skew_us = ?", up, skew));
    db_run(store, DB_QUERY(store, "DELETE FROM uptime WHERE skew_us > ?", wall - up - NOISE));
    DB_RUN(store, "INSERT INTO uptime VALUES (?, ?, ?, ?)", "iiti", wall - up, up, boot_id,
           up - boot);
}

int uptime_note_now(struct store *store, struct error *err)
{
    usec_t clocks[HOST_CLOCKS];

    if (store->damaged)
        return 0;
    db_begin_writing(store);
    clock_read_all(clocks);
    uptime_note(store, clock_boot_id(), clocks[HOST_BOOT], clocks[HOST_WALL]);
    return db_finish(store, err);
}

usec_t uptime_cutoff(struct store *store, usec_t age)
{
    usec_t then = DB_RUN(store, "SELECT max(until_up_us) FROM uptime", "") - age;

    return max64(
        then + DB_RUN(store, "SELECT min(skew_us) FROM uptime WHERE until_up_us >= ?", "i", then),
        0);
}

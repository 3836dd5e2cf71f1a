#include "core/paid.h"

/* The spans are apart from each other, and in the order of time. */
static void add_span(struct ledger *ledger, struct device *device, usec_t from, usec_t to)
{
    size_t first = 0, next;

    while (first < device->paid.count && device->paid.at[first].to < from)
        first++;
    for (next = first; next < device->paid.count && device->paid.at[next].from <= to; next++) {
        from = min64(from, device->paid.at[next].from);
        to = max64(to, device->paid.at[next].to);
    }
    if (array_reserve(&device->paid, 1) < 0) {
        ledger->broken = true;
        return;
    }

    struct claim *spans = device->paid.at;
    memmove(spans + first + 1, spans + next, (device->paid.count - next) * sizeof(*spans));
    spans[first] = (struct claim){.kind = CLAIM_PAID, .job = NOBODY, .from = from, .to = to};
    device->paid.count = first + 1 + device->paid.count - next;
    if (device->paid.count > PAID_SPANS) {
        spans[1].from = spans[0].from;
        array_remove(&device->paid, 0, 1);
    }
}

void paid_note(struct ledger *ledger, struct device *device, const struct fact *fact)
{
    ARRAY_FOREACH(claim, &device->claims) {
        usec_t from = max64(claim->from, fact->from), to = min64(claim->to, fact->to);
        bool booked =
            fact->kind == FACT_TIME || (fact->kind == FACT_UNWATCHED && fact->amount == claim->job);

        if (booked && from < to && claim_holds(claim, ledger_job(ledger, claim->job)))
            add_span(ledger, device, from, to);
    }
}

bool paid_before(const struct device *device, usec_t *from, usec_t to)
{
    ARRAY_FOREACH(span, &device->paid) {
        if (span->from >= to)
            break;
        *from = max64(*from, span->to < to ? span->to : span->from);
        if (span->to >= to)
            return true;
    }
    return false;
}

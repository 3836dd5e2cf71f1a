/* A job's rows as a series that `judge` reads back to the job's verdict.
 *
 * A mean over a minute or an hour hides when in it something began. So a row is cut where a finding
 * begins or ends, and around the time that was not measured. Its sums are divided among the pieces,
 * and none is made or lost. */
#ifndef GPUTALLY_CORE_CUTTING_H
#define GPUTALLY_CORE_CUTTING_H

#include "core/job_rows.h"

enum piece_figure {
    PIECE_USE,
    PIECE_WATTS,
    PIECE_CORES,
    PIECE_FIGURES,
};

/* A line of the series: means since that GPU's piece before. Negative is unknown. */
struct row_piece {
    usec_t time;
    int64_t node, gpu;
    double figures[PIECE_FIGURES], memory;
    bool suspended;
};

typedef ARRAY(struct row_piece) piece_list;

/* In the order of time. Each GPU's first piece has no figures, and gives its start. Returns -1 if
 * memory is short. The caller frees `pieces`. */
int cutting_cut(const job_row_list *rows, const struct whole *whole, piece_list *pieces);

/* Whether the verdict also rests on what the pieces' figures do not show: a suspension, that the
 * job still runs, its SMs, or its cards' idle draw. */
bool cutting_hides_evidence(const struct whole *whole);

#endif

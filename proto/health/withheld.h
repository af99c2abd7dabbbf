/* The latest rows that a guard has kept from learning, oldest first, so that it can free them
 * without the log. Past a limit the oldest are dropped. */
#pragma once

#include "proto/base/wire.h"
#include "proto/health/health.h"

enum { WITHHELD_MAX_BYTES = 8 << 20 };

typedef struct {
    /* ROW_ADMITTED marks a row that is not withheld. It came during a change, and is kept only to
     * be judged again if the fleet shares that change. */
    RowVerdict verdict;
    double wildness; /* see Judgement */
    double arrival_s;
    double change; /* tells its sensor's changes apart; 0 for none */
    double place;  /* see faults.h */
} WithheldNote;

/* Starts with an empty block of the model's shape. */
typedef struct {
    RowBlock rows;
    WithheldNote *notes; /* one for each */
    size_t capacity;
    size_t withheld; /* how many are not ROW_ADMITTED */
} Withheld;

/* Adds one row. */
void withheld_add(Withheld *list, const RowBlock *row, WithheldNote note);
/* Of those that are withheld. */
Withheld withheld_copy_latest(const Withheld *list, size_t count);
void withheld_free(Withheld *list);

/* Shows `stays` each row of a series, or of all for NULL, and removes those that it declines. It
 * may change the note. */
void withheld_sift(Withheld *list, const char *series,
                   bool (*stays)(void *context, const RowBlock *row, WithheldNote *note),
                   void *context);

void withheld_encode(const Withheld *list, Buffer *out);
/* These two fill an empty list. Damage fails the reader. */
void withheld_decode(Withheld *list, WireReader *reader);
void withheld_decode_format_1(Withheld *list, WireReader *reader);

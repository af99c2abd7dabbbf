/* Whether one column has kept one reading, or had none, for far longer than it ever did. */
#pragma once

#include <stdbool.h>

typedef enum {
    SPELL_STILL,
    SPELL_REST, /* still at zero or at an end of its range, as healthy sensors often are */
    SPELL_LACK,
    SPELL_KINDS
} SpellKind;

/* Starts as {0}. */
typedef struct {
    double rows;    /* with a reading, in spells that have ended */
    double changes; /* those spells */
    double lacked;  /* rows without one */
    double low;     /* of their readings */
    double high;
    double last;
    double still;   /* rows in a row with that reading... */
    double still_s; /* ...since this time */
    double lack;    /* likewise with none */
    double lack_s;
    double longest[SPELL_KINDS];
} Spell;

/* `value` is NaN where it lacks. */
void spell_add(Spell *spell, double value, double time_s);
/* Whether the reading often differs from the one before. Rain and flags do not. */
bool spell_is_lively(const Spell *spell);
bool spell_is_frozen(const Spell *spell);
bool spell_is_lacking(const Spell *spell);
/* Takes a spell that goes on for normal, however long it lasts. */
void spell_accept(Spell *spell);

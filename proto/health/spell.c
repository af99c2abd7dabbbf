#include "proto/health/spell.h"

#include <math.h>

static const double MIN_ROWS[] = {[SPELL_STILL] = 24, [SPELL_REST] = 96, [SPELL_LACK] = 96};
static const double OVER_LONGEST = 3;
static const double MIN_CHANGES = 40;
static const double LIVELY_SHARE = 0.1;

static SpellKind still_kind(const Spell *spell) {
    bool rests = spell->last == 0 || spell->last == spell->low || spell->last == spell->high;
    return rests ? SPELL_REST : SPELL_STILL;
}

/* The more a column rests, the less one long rest means. */
static double limit_of(const Spell *spell, SpellKind kind) {
    double rows_a_change = kind == SPELL_LACK ? 1 : spell->rows / fmax(spell->changes, 1);
    return fmax(MIN_ROWS[kind], OVER_LONGEST * rows_a_change * spell->longest[kind]);
}

/* A fault teaches no more than the limit: one that returns is found, and a nightly stop learned. */
static double end_spell(Spell *spell, SpellKind kind, double rows) {
    if (rows > MIN_ROWS[kind] && spell->changes >= MIN_CHANGES) {
        rows = fmin(rows, limit_of(spell, kind));
    }
    spell->longest[kind] = rows > spell->longest[kind] ? rows : spell->longest[kind];
    return rows;
}

void spell_add(Spell *spell, double value, double time_s) {
    if (isnan(value)) {
        spell->lack_s = spell->lack++ > 0 ? spell->lack_s : time_s;
        spell->lacked++;
        return;
    }
    if (spell->lack > 0) {
        end_spell(spell, SPELL_LACK, spell->lack);
        spell->lack = 0;
    }
    if (spell->still == 0) {
        spell->low = spell->high = value;
    } else if (value == spell->last) {
        spell->still++;
        return;
    } else {
        spell->rows += spell->still > 1 ? end_spell(spell, still_kind(spell), spell->still) : 1;
        spell->changes++;
        spell->low = spell->last < spell->low ? spell->last : spell->low;
        spell->high = spell->last > spell->high ? spell->last : spell->high;
    }
    spell->last = value;
    spell->still = 1;
    spell->still_s = time_s;
}

bool spell_is_lively(const Spell *spell) {
    return spell->changes >= MIN_CHANGES && spell->changes >= LIVELY_SHARE * spell->rows;
}

bool spell_is_frozen(const Spell *spell) {
    return spell->still >= MIN_ROWS[SPELL_STILL] && spell->lack < spell->still &&
           spell_is_lively(spell) && spell->still >= limit_of(spell, still_kind(spell));
}

bool spell_is_lacking(const Spell *spell) {
    return spell->lack > 0 && spell->still > 0 && spell->lack >= limit_of(spell, SPELL_LACK);
}

void spell_accept(Spell *spell) {
    if (spell_is_frozen(spell) || spell_is_lacking(spell)) {
        *spell = (Spell){0};
    }
}

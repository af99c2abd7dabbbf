/* A fleet makes the next version of a model from rows that stay where they are.
 *
 * One agent leads. It asks a question, every party answers from its own rows, and the answers make
 * the next question, for about a dozen rounds:
 *
 *     Shaping *shaping = shaping_new(recipe, agent_count);
 *     do {
 *         for each agent that shaping_asks():
 *             party_answer(its party, shaping_question(shaping), &answer), then shaping_take()
 *     } while (shaping_advance(shaping));
 *
 * Questions and answers are bytes with a version, and are checked when read. They hold names,
 * counts, moments, rounded quantiles, widths, splits and summed errors, each of at least
 * SHAPING_LEAST_ROWS rows. Nothing here does I/O or reads a clock. Only party_answer() is slow. */
#pragma once

#include "proto/fleet/recipe.h"
#include "proto/shape/input.h"
#include "proto/shape/listener.h"
#include "proto/shape/tune/tune.h"

enum { SHAPING_LEAST_ROWS = SAMPLE_LEAST_SHARED, SHAPING_MAX_BYTES = 8 << 20 };
/* The first version is due once one agent has this many. */
enum { SHAPING_FIRST_ROWS = 24 };

/* Of the model's rows, the most that a renewal may lose. A large fleet is never all there. */
static const double SHAPING_MAX_LOST_SHARE = 0.01;

/* What a fleet has seen. Each count is of records that have a target, over all agents. */
typedef struct {
    uint64_t rows;
    uint64_t most_rows;    /* of any one agent */
    uint64_t rows_at_last; /* `rows` when a shaping last ended, whatever came of it; else 0 */
    /* Since then: rows that the model had to skip, or that had a new level or class, or an input
     * beyond its reach. See shaping_strange_rows(). */
    uint64_t strange_rows;
} ShapingSigns;

/* Why the fleet should shape now, in a few words; or NULL. */
const char *shaping_is_due(const Recipe *present, const ShapingSigns *signs);
/* How many of one read's records are strange to the model that it was read under. */
uint64_t shaping_strange_rows(const ModelSpec *spec, const Rows *rows);

typedef struct Shaping Shaping;

/* Copies what it needs of `present`, which may still lack its inputs. */
Shaping *shaping_new(const Recipe *present, size_t agent_count);
void shaping_free(Shaping *shaping);
/* Valid until shaping_advance(). */
Slice shaping_question(const Shaping *shaping);
/* Whether this round wants that agent's answer. The costly rounds ask only a few. */
bool shaping_asks(const Shaping *shaping, const char *id);
/* A second answer of one agent is ignored. One that is malformed, or is to another question, is
 * refused and changes nothing. */
bool shaping_take(Shaping *shaping, const char *id, Slice answer, Error *error);
/* After its answer: the rows that the agent has in the fleet's model, and would take out of it
 * under a larger batch than that. The new version is made small enough to keep them. If it cannot
 * be, the present one stays, unless the owner insists. */
void shaping_note_stake(Shaping *shaping, const char *id, uint64_t rows);
void shaping_insist(Shaping *shaping);
/* Ends the round with the answers that it has: call it when all are in, or at a time-out. Agents
 * that were asked and did not answer are not asked again. False when the shaping has ended. */
bool shaping_advance(Shaping *shaping);

/* After the end: {"model": ..., "learning": ...} for recipe_from_json(), or NULL to keep the
 * present one. */
const cJSON *shaping_recipe(const Shaping *shaping);
/* After the end, for status: {"outcome": "renewed" or "kept", "reason", "rows", "agents",
 * "columns": [{"name", "use", "reason"}]}. */
const cJSON *shaping_report(const Shaping *shaping);

/* One agent's side of one shaping. It keeps a bounded sample between rounds, so free it at the end,
 * and make a new one for the next shaping. Use it on one thread at a time. */
typedef struct Party Party;

/* Borrows `rows`, of which every pass must give the same pieces. It makes a few passes in the first
 * two rounds, and one in the last. */
Party *party_new(const Input *rows);
void party_free(Party *party);
/* Appends the answer. A party with too few rows, or none, answers that. It fails only on a question
 * that is malformed, or rows that cannot be read. */
bool party_answer(Party *party, Slice question, Buffer *answer, Error *error);
/* Why it could not choose columns or tune, or NULL. This may quote a cell, so it is for the agent's
 * own log only. */
const char *party_problem(const Party *party);

/* A sample in one place is one party, whose answers go nowhere: they hide nothing, and there is no
 * trial. The party borrows what `files` and `dialect` point to. */

Party *party_new_pooled(const Inputs *files, const Dialect *dialect, Listener listener);
/* All the rounds. False unless they give a recipe. */
bool shaping_run_pooled(Shaping *shaping, Party *party, Error *error);
TuneScores shaping_scores(const Shaping *shaping);

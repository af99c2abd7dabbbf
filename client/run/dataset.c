#include "client/run/dataset.h"

#include "proto/base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    HELD_ONE_IN = 5,
    BLOCKS = 50,
    HANDS = 4, /* of each agent: records to learn and to test on, in order and shuffled */
};

typedef struct {
    RowBlock *rows;
    RowBlock *last_readings;
} Destination;

static void append_rows(void *context, const Rows *rows) {
    const Destination *to = context;
    if (rows->block.count) {
        block_append(to->rows, &rows->block);
    }
    if (rows->last_readings.count && to->last_readings) {
        block_append(to->last_readings, &rows->last_readings);
    }
}

typedef enum { HOLD_LAST, HOLD_EACH_BLOCK, HOLD_EACH_ROW } HoldRule;

static bool makes_rows_of_records(const ModelSpec *spec) {
    return spec->join_max_age_s > 0 || spec->time.resample;
}

static bool has_lags(const ModelSpec *spec) {
    return spec_max_lag(spec) + spec_max_ahead(spec) > 0;
}

bool dataset_needs_order(const ModelSpec *spec) {
    bool has_settings = false;
    for (size_t i = 0; i < spec->input_count; i++) {
        has_settings |= spec->inputs[i].is_on_change;
    }
    return has_settings || has_lags(spec) || makes_rows_of_records(spec);
}

/* Holes would rob the agents of lags, and a forecast is judged on what follows all it learned. */
static HoldRule hold_rule(const Plan *plan) {
    bool in_blocks = plan->options.hold_out == HOLD_BLOCKS || makes_rows_of_records(&plan->spec);
    return has_lags(&plan->spec) ? HOLD_LAST : in_blocks ? HOLD_EACH_BLOCK : HOLD_EACH_ROW;
}

const char *dataset_hold_out_rule(const Plan *plan) {
    static const char *const WORDS[][2] = {
        {"the last fifth of each file", "the last fifth of each series"},
        {"every fifth block of each file", "every fifth block of each series"},
        {"every fifth row", "every fifth row"}};
    return WORDS[hold_rule(plan)][spec_has_series(&plan->spec)];
}

static bool is_held_out(HoldRule rule, size_t record, size_t count) {
    if (rule == HOLD_LAST) {
        return record >= count - count / HELD_ONE_IN;
    }
    bool in_blocks = rule == HOLD_EACH_BLOCK && count > BLOCKS;
    return (in_blocks ? record * BLOCKS / count : record) % HELD_ONE_IN == HELD_ONE_IN - 1;
}

/* Sets each card's hand to 1 if it is held out. Each series gives its own share, however the file
 * orders them. Returns how many are left to learn. */
static size_t hold_cards_out(Deck *deck, HoldRule rule) {
    size_t *counts = mem_alloc(2 * deck->series.count, sizeof *counts);
    size_t *passed = counts + deck->series.count;
    size_t left = deck->count;
    for (size_t i = 0; i < deck->count; i++) {
        counts[deck->cards[i].series] += !deck->cards[i].is_tied;
    }
    for (Card *card = deck->cards; card < deck->cards + deck->count; card++) {
        size_t row = passed[card->series] += !card->is_tied;
        card->hand = row > 0 && is_held_out(rule, row - 1, counts[card->series]);
        left -= card->hand;
    }
    free(counts);
    return left;
}

static bool read_hand(RowReader *reader, const Pieces *hand, RowHistory *history, Destination to,
                      Error *error) {
    Rows rows = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < hand->count; i++) {
        ok = reader_read(reader, &hand->items[i], 0, history, &rows, error);
        if (ok) {
            append_rows(&to, &rows);
        }
    }
    rows_free(&rows);
    return ok;
}

static void own_new_tests(Dataset *dataset, size_t first, size_t owner) {
    dataset->owners = mem_resize(dataset->owners, dataset->test.count, sizeof(size_t));
    for (size_t i = first; i < dataset->test.count; i++) {
        size_t series =
            names_find(&dataset->series, slice_of(block_series(&dataset->test, i)), NULL);
        dataset->owners[i] = series == NAME_NONE ? owner : series % dataset->part_count;
    }
}

/* The plan under which test rows are read. A target that would not be learned is still to be
 * predicted, so only a sentinel is left out. It borrows all but spec.targets, which is for free().
 */
static Plan plan_for_tests(const Plan *plan) {
    Plan tests = *plan;
    ModelSpec *spec = &tests.spec;
    spec->targets = mem_copy(spec->targets, spec->target_count, sizeof *spec->targets);
    for (ColumnSpec *target = spec->targets; target < spec->targets + spec->target_count;
         target++) {
        const Profile *column = profiles_find(&plan->profiles, column_spec_source(target));
        if (column && !plan->verdicts[column - plan->profiles.columns].has_codes) {
            target->min = -INFINITY;
            target->max = INFINITY;
        }
    }
    return tests;
}

/* A test row that lacks a reading holds the one before it in the file, held out or not. */
static bool reads_tests_in_place(const ModelSpec *spec) {
    return spec_needs_history(spec) && !has_lags(spec) && !makes_rows_of_records(spec);
}

/* Reads all cards in their order, a run of one hand at a time, and keeps the held ones' rows. */
static bool read_tests_in_place(Dataset *dataset, const Plan *plan, const Deck *deck,
                                Error *error) {
    size_t agents = plan->agent_count;
    Plan tests = plan_for_tests(plan);
    RowReader *reader = reader_new(&tests.spec, NULL);
    RowHistory history = {0};
    Pieces *hands = mem_alloc(2 * agents, sizeof *hands);
    bool ok = true;
    for (Deck run = *deck; ok && run.cards < deck->cards + deck->count; run.cards += run.count) {
        size_t hand = run.cards->hand;
        for (run.count = 1;
             run.cards + run.count < deck->cards + deck->count && run.cards[run.count].hand == hand;
             run.count++) {
        }
        deck_deal(&run, &plan->spec, hands, 2 * agents);
        size_t tests_before = dataset->test.count;
        ok =
            read_hand(reader, &hands[hand], &history, (Destination){.rows = &dataset->test}, error);
        dataset->test.count = hand < agents ? tests_before : dataset->test.count;
        own_new_tests(dataset, tests_before, hand % agents);
        pieces_free(&hands[hand]);
        hands[hand] = (Pieces){0};
    }
    free(hands);
    row_history_free(&history);
    reader_free(reader);
    free(tests.spec.targets);
    return ok;
}

/* Each of several files is one agent's. A single file's series go to the agents in turn, if there
 * is one for each. Otherwise it is cut, and a held record stays with the record before it. */
static bool deal_file(Dataset *dataset, const Plan *plan, size_t file, bool hold_out,
                      Error *error) {
    size_t agents = plan->agent_count;
    Plan dealer = *plan; /* borrows */
    dealer.spec = dataset->draft ? *dataset->draft : plan->spec;
    Deck deck = {0};
    bool ok = deck_read(&deck, plan->files.items[file].state, &plan->options.dialect, &dealer.spec,
                        error);
    size_t to_learn = hold_out ? hold_cards_out(&deck, hold_rule(&dealer)) : deck.count;
    bool by_series = plan->files.count == 1 && deck.series.count >= size_max(agents, 2);
    dataset->stream_count = by_series ? agents : plan->files.count;
    for (size_t i = 0, learned = 0, part = 0; i < deck.count; i++) {
        Card *card = &deck.cards[i];
        learned += !card->hand;
        while (!card->is_tied && to_learn * (part + 1) / agents < learned) {
            part++;
        }
        size_t agent = by_series ? card->series % agents : plan->files.count > 1 ? file : part;
        card->hand = card->hand * agents + agent;
    }
    deck_deal(&deck, &plan->spec, dataset->hands, 2 * agents);
    ok = ok && (!hold_out || !reads_tests_in_place(&plan->spec) ||
                read_tests_in_place(dataset, plan, &deck, error));
    if (plan->is_shuffled) { /* tuning still needs the files' order */
        deck_shuffle(&deck, file);
        deck_deal(&deck, &plan->spec, dataset->feeds, 2 * agents);
    }
    for (size_t i = 0; by_series && i < deck.series.count; i++) {
        names_add(&dataset->series, slice_of(names_at(&deck.series, i)));
    }
    deck_free(&deck);
    return ok;
}

/* Reads an agent's records as the agent will. The last fifth takes its lags from them. */
static bool read_agent(Dataset *dataset, const Plan *plan, size_t agent, Error *error) {
    RowReader *reader = reader_new(&plan->spec, NULL);
    Plan tests = plan_for_tests(plan);
    RowReader *test_reader = reader_new(&tests.spec, NULL);
    RowHistory history = {0};
    RowHistory apart = {0};
    RowBlock *stream = &dataset->streams[dataset->stream_count > 1 ? agent : 0];
    size_t rows_before = stream->count;
    size_t tests_before = dataset->test.count;
    bool ok =
        read_hand(reader, &dataset->hands[agent], &history, (Destination){.rows = stream}, error) &&
        (reads_tests_in_place(&plan->spec) ||
         read_hand(test_reader, &dataset->hands[dataset->part_count + agent],
                   hold_rule(plan) == HOLD_LAST ? &history : &apart,
                   (Destination){&dataset->test, &dataset->last_readings}, error));
    dataset->parts[agent].count = stream->count - rows_before;
    dataset->rows += dataset->parts[agent].count;
    own_new_tests(dataset, tests_before, agent);
    row_history_free(&apart);
    row_history_free(&history);
    reader_free(reader);
    reader_free(test_reader);
    free(tests.spec.targets);
    return ok;
}

static void ignore_rows(void *context, const Rows *rows) {
    (void)context;
    (void)rows;
}

bool dataset_load(Dataset *dataset, Plan *plan, bool hold_out, Error *error) {
    size_t agents = plan->agent_count;
    dataset->test = block_new(plan->spec.input_count, plan->spec.target_count);
    dataset->last_readings = block_new(0, plan->spec.target_count);
    dataset->part_count = agents;
    dataset->hands = mem_alloc(HANDS * agents, sizeof *dataset->hands);
    dataset->feeds = dataset->hands + (plan->is_shuffled ? 2 * agents : 0);
    dataset->parts = mem_alloc(agents, sizeof *dataset->parts);
    dataset->streams = mem_alloc(agents, sizeof *dataset->streams);
    bool ok = true;
    for (size_t i = 0; ok && i < plan->files.count; i++) {
        /* Whole, so that what is wrong with a file is told by its own lines. */
        ok = plan_read(plan, &plan->files.items[i], &plan->counts, ignore_rows, NULL, error) &&
             deal_file(dataset, plan, i, hold_out, error);
    }
    for (size_t i = 0; ok && i < agents; i++) {
        dataset->streams[i] = block_new(plan->spec.input_count, plan->spec.target_count);
        ok = read_agent(dataset, plan, i, error);
    }
    for (size_t i = 0, first = 0; ok && i < agents; i++) {
        bool is_cut = dataset->stream_count == 1;
        dataset->parts[i] =
            block_view(&dataset->streams[is_cut ? 0 : i], first, dataset->parts[i].count);
        first += is_cut ? dataset->parts[i].count : 0;
    }
    if (ok && hold_out && dataset->test.count == 0) {
        return error_set(error, ERROR_INVALID,
                         "no complete row is among those held out (%s); give --test FILE",
                         dataset_hold_out_rule(plan));
    }
    return ok && (dataset->rows >= agents ||
                  error_set(error, ERROR_INVALID,
                            "%" PRIu64 " rows to learn are too few for %zu agents; lower --agents",
                            dataset->rows, agents));
}

bool dataset_add_test(Dataset *dataset, Plan *plan, const char *name, size_t owner, Error *error) {
    size_t first = dataset->test.count;
    Inputs files = {0};
    RowCounts counts = {0};
    Destination to = {&dataset->test, &dataset->last_readings};
    Plan tests = plan_for_tests(plan);
    bool ok = input_files_open(&name, 1, &files, error) &&
              plan_read(&tests, &files.items[0], &counts, append_rows, &to, error) &&
              (counts.accepted > 0 ||
               error_set(error, ERROR_INVALID, "%s: it has no complete row to score", name));
    own_new_tests(dataset, first, owner);
    row_counts_free(&counts);
    inputs_free(&files);
    free(tests.spec.targets);
    return ok;
}

Sample dataset_sample(const Dataset *dataset) {
    Sample sample =
        sample_new(dataset->test.input_count, dataset->test.target_count, dataset->stream_count);
    for (size_t i = 0; i < dataset->stream_count; i++) {
        sample_add(&sample, i, &dataset->streams[i]);
    }
    return sample;
}

void dataset_free(Dataset *dataset) {
    for (size_t i = 0; i < dataset->part_count; i++) {
        block_free(&dataset->streams[i]);
    }
    for (size_t i = 0; i < HANDS * dataset->part_count; i++) {
        pieces_free(&dataset->hands[i]);
    }
    free(dataset->hands);
    free(dataset->streams);
    free(dataset->parts);
    free(dataset->owners);
    names_free(&dataset->series);
    block_free(&dataset->test);
    block_free(&dataset->last_readings);
}

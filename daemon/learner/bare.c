/* A model that has no inputs yet. Its learner counts records and learns nothing, and the log keeps
 * them for the version that will. */
#include "daemon/learner/parse.h"
#include "proto/rows/records.h"

#include <string.h>
#include <strings.h>

FeatureMap *parse_map_new(const ModelSpec *spec, Error *error) {
    return spec->input_count ? features_new(spec, error) : features_new_bare(spec);
}

/* An event's name starts with that of its column. */
static bool has_target(const ModelSpec *spec, const Record *record) {
    const char *target = spec->targets->name;
    for (size_t i = 0; !record->problem && i < record->count; i++) {
        Slice name = record->names[i];
        if (name.size && record->cells[i].size && name.size <= strlen(target) &&
            strncasecmp(name.data, target, name.size) == 0 && strchr("<>", target[name.size])) {
            return true;
        }
    }
    return false;
}

bool parse_count_records(Parse *parse, const Piece *piece, Error *error) {
    const ModelSpec *spec = features_spec(parse->map);
    bool asks_every = parse->predicts && parse->predict.shows_alarm;
    Records *records = records_new();
    bool is_read = records_open(records, piece, NULL, error);
    for (Record record; is_read && records_next(records, &record);) {
        parse->counts.accepted += !record.problem;
        parse->counts.rejected += record.problem != NULL;
        parse->record.unused += !record.problem;
        parse->questions += !record.problem && (asks_every || !has_target(spec, &record));
    }
    is_read = is_read && records_finish(records, error);
    records_free(records);
    return is_read;
}

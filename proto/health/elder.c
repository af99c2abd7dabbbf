#include "proto/health/elder.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/features/spec_json.h"

struct Elder {
    ModelSpec spec;
    Judge judge;
    const ModelSpec *own;
    size_t *twins;    /* for each of its columns: that of `own`, or SIZE_MAX */
    double *readings; /* the present row */
    RecentMap sensors;
    const Judge *source; /* that its sensors were copied from; only compared */
    Elder *next;
};

/* Takes `spec`. */
static Elder *elder_new(ModelSpec spec, const ModelSpec *own, double false_alarms, Elder *next) {
    size_t columns = spec.input_count + spec.target_count;
    Elder *elder = mem_alloc(1, sizeof *elder);
    *elder = (Elder){.spec = spec,
                     .own = own,
                     .twins = mem_alloc(columns, sizeof(size_t)),
                     .readings = mem_alloc(columns, sizeof(double)),
                     .next = next};
    elder->judge = judge_new(&elder->spec, false_alarms);
    for (size_t i = 0; i < columns; i++) {
        elder->twins[i] = watched_twin(own, watched_column(&elder->spec, i));
    }
    return elder;
}

void elders_add(Elder **list, const ModelSpec *own, const Judge *theirs, double false_alarms,
                const char *series, const Sensor *sensor) {
    Elder *elder = *list;
    while (elder && elder->source != theirs) {
        elder = elder->next;
    }
    if (!elder) {
        elder = *list = elder_new(spec_copy(theirs->spec), own, false_alarms, *list);
        elder->source = theirs;
    }
    recent_map_put(&elder->sensors, slice_of(series), 0,
                   (Slice){(const char *)sensor, theirs->sensor_bytes});
}

static const Elder *elder_of(const Elder *list, const char *series) {
    while (list && !recent_map_find(&list->sensors, slice_of(series))) {
        list = list->next;
    }
    return list;
}

Sensor *elders_find(const Elder *list, const char *series, const Judge **judge) {
    const Elder *elder = elder_of(list, series);
    if (!elder) {
        return NULL;
    }
    *judge = &elder->judge;
    return recent_map_find(&elder->sensors, slice_of(series))->value;
}

static double restate_level(const ColumnSpec *column, const ColumnSpec *twin, double index) {
    bool is_listed = index >= 0 && index < (double)twin->level_count;
    size_t level = 0;
    while (level < column->level_count &&
           !(is_listed && strcmp(column->levels[level], twin->levels[(size_t)index]) == 0)) {
        level++;
    }
    return (double)level;
}

/* Returns whether the reading is a stand-in. A column that is no longer read rests at its center.
 */
static bool restate_reading(const Elder *elder, size_t index, const SensorRow *row, double *value) {
    const ColumnSpec *column = watched_column(&elder->spec, index);
    size_t at = elder->twins[index];
    size_t inputs = elder->own->input_count;
    if (at == SIZE_MAX) {
        *value = column->level_count ? 0 : column_unscaled(column, 0);
        return true;
    }
    const ColumnSpec *twin = watched_column(elder->own, at);
    bool is_stand_in = at < inputs && (row->stand_ins >> at % 64 & 1);
    *value = at < inputs ? row->inputs[at] : row->targets[at - inputs];
    if (is_stand_in && *value == twin->fill) {
        *value = column->fill;
    } else if (column->level_count && isfinite(*value)) {
        *value = restate_level(column, twin, *value);
    }
    return is_stand_in && !isnan(*value);
}

Judgement elders_judge(const Elder *list, const char *series, const SensorRow *row) {
    const Elder *elder = elder_of(list, series);
    const ModelSpec *spec = &elder->spec;
    SensorRow restated = *row;
    restated.inputs = elder->readings;
    restated.targets = elder->readings + spec->input_count;
    restated.stand_ins = 0;
    for (size_t i = 0; i < spec->input_count + spec->target_count; i++) {
        bool is_stand_in = restate_reading(elder, i, row, &elder->readings[i]);
        restated.stand_ins |= (uint64_t)(is_stand_in && i < spec->input_count) << i % 64;
    }
    Sensor *sensor = recent_map_find(&elder->sensors, slice_of(series))->value;
    Judgement judgement = sensor_judge(sensor, &elder->judge, &restated);
    Finding *findings[] = {&judgement.finding, &judgement.fault, &judgement.moved[0],
                           &judgement.moved[1]};
    for (size_t i = 0; i < COUNT_OF(findings); i++) {
        if (!findings[i]->sign || !finding_restate(findings[i], spec, elder->own)) {
            *findings[i] = (Finding){0};
        }
    }
    return judgement;
}

void elders_free(Elder *list) {
    for (Elder *next; list; list = next) {
        next = list->next;
        judge_free(&list->judge);
        spec_free(&list->spec);
        recent_map_free(&list->sensors);
        free(list->twins);
        free(list->readings);
        free(list);
    }
}

void elders_encode(const Elder *list, Buffer *out) {
    for (; list; list = list->next) {
        cJSON *spec = spec_to_json(&list->spec);
        wire_put_u8(out, true);
        wire_put_json(out, spec);
        recent_map_encode(&list->sensors, out);
        cJSON_Delete(spec);
    }
    wire_put_u8(out, false);
}

Elder *elders_decode(WireReader *reader, const ModelSpec *own, double false_alarms) {
    Elder *list = NULL;
    while (wire_get_u8(reader) && !reader->failed) {
        cJSON *json = wire_get_json(reader);
        Error error = {0};
        ModelSpec spec = {0};
        spec_read(json_root(json, "model", &error), &spec);
        cJSON_Delete(json);
        if (error.kind != ERROR_NONE || spec.input_count == 0) {
            reader->failed = true;
            spec_free(&spec);
            break;
        }
        list = elder_new(spec, own, false_alarms, list);
        recent_map_decode(&list->sensors, reader);
        for (const RecentEntry *entry = list->sensors.oldest; entry; entry = entry->newer) {
            reader->failed |= entry->size != list->judge.sensor_bytes;
        }
    }
    return list;
}

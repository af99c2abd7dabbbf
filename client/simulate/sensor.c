#include "client/simulate/sensor.h"

#include "proto/base/memory.h"

#include <inttypes.h>

Sensor sensor_new(const Scenario *scenario, uint64_t index, ExtraColumns extra) {
    return (Sensor){.object = moving_object_new(scenario, index),
                    .index = index,
                    .extra = extra,
                    .block = block_new(scenario->inputs, 1)};
}

void sensor_free(Sensor *sensor) {
    moving_object_free(sensor->object);
    block_free(&sensor->block);
}

void sensor_write_header(const Sensor *sensor, Buffer *out) {
    buffer_append_text(out, sensor->extra.object ? "time,object" : "time");
    for (size_t i = 0; i < sensor->block.input_count; i++) {
        buffer_printf(out, ",x%zu", i + 1);
    }
    buffer_append_text(out, sensor->extra.truth ? ",y,truth\n" : ",y\n");
}

void sensor_write_rows(Sensor *sensor, uint64_t total, Buffer *out) {
    RowBlock *block = &sensor->block;
    double truth[SENSOR_BATCH_ROWS];
    block->count = 0;
    moving_object_observe(sensor->object, size_min(total - sensor->rows, SENSOR_BATCH_ROWS), block,
                          truth);
    for (size_t row = 0; row < block->count; row++) {
        buffer_printf(out, "%" PRIu64, sensor->rows++);
        if (sensor->extra.object) {
            buffer_printf(out, ",%" PRIu64, sensor->index);
        }
        for (size_t i = 0; i < block->input_count; i++) {
            buffer_printf(out, ",%.6f", block->inputs[row * block->input_count + i]);
        }
        buffer_printf(out, ",%.7g", block->targets[row]);
        if (sensor->extra.truth) {
            buffer_printf(out, ",%.7g", truth[row]);
        }
        buffer_append_text(out, "\n");
    }
}

#include "client/study/output.h"

#include "client/common/console.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>

const Option FIGURE_OPTIONS[] = {{"output", 'o', "DIR", "write the figures there, as SVG"}, {0}};

bool figures_prepare(const Arguments *arguments, Error *error) {
    const char *folder = cli_text(arguments, "output");
    return !folder || file_make_folder(folder, 0777, error);
}

bool figures_write(const Arguments *arguments, const char *name, const Chart *chart, Error *error) {
    const char *folder = cli_text(arguments, "output");
    if (!folder) {
        return true;
    }
    Buffer svg = {0};
    chart_to_svg(chart, &svg);
    char *path = mem_printf("%s/%s.svg", folder, name);
    bool ok = file_replace(path, buffer_slice(&svg), 0666, error);
    if (ok) {
        console_note("wrote %s", path);
    }
    free(path);
    buffer_free(&svg);
    return ok;
}

void study_print_table(const char *title, const cJSON *records) {
    console_line("\n%s", title);
    ConsoleTable table = {0};
    for (const cJSON *field = records->child->child; field; field = field->next) {
        table_cell(&table, "%s", field->string);
    }
    table_end_row(&table);
    for (const cJSON *record = records->child; record; record = record->next) {
        for (const cJSON *field = record->child; field; field = field->next) {
            double value = field->valuedouble;
            if (cJSON_IsString(field)) {
                table_cell(&table, "%s", field->valuestring);
            } else {
                table_cell(&table, "%.*g", value == floor(value) ? 16 : 3, value);
            }
        }
        table_end_row(&table);
    }
    table_print(&table, false);
}

/* libmeshfit: predict with a meshfit model inside another program, and tune and fit on arrays.
 *
 * No function prints, exits or heeds the locale. One that fails returns NULL and says why in its
 * report. Any number of threads may share a model; a predictor serves one thread at a time.
 * Sizes are checked on entry. If memory runs out all the same, the process aborts. */
#ifndef MESHFIT_H
#define MESHFIT_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MESHFIT_MAX_CELLS = 1 << 27,      /* in a table, whether given or returned */
    MESHFIT_MAX_TEXT_BYTES = 1 << 30, /* in all the texts of a table */
    MESHFIT_MAX_WIDTH = 4096,         /* of a fit: inputs, levels and features together */
    MESHFIT_MAX_SUMS = 1 << 27, /* of a fit: its width squared, times its targets or classes */
};

typedef enum {
    MESHFIT_OK,
    MESHFIT_INVALID, /* the arguments, the rows or a file's contents */
    MESHFIT_TOO_LARGE,
    MESHFIT_NOT_FOUND,
    MESHFIT_SYSTEM,
} MeshfitCode;

/* Each call fills the one that it is given, which may be NULL. */
typedef struct {
    MeshfitCode code;
    char error[1024]; /* the place and the cause; empty after success */
    char notes[8192]; /* lines of warnings, and of rows that could not be used */
} MeshfitReport;

/* Exactly one of `numbers` and `texts` is set. Text is UTF-8. It is a category just as it is
 * written, even "NA"; where a time or a number is wanted, it is read like a cell of a file. */
typedef struct {
    const char *name;
    const double *numbers;    /* NaN for a missing reading */
    const char *const *texts; /* NULL or "" for a missing reading */
} MeshfitColumn;

/* Columns match the model's by name, in any order, and others are ignored. Messages call the first
 * row line 1. No function keeps a pointer into a table that it is given. */
typedef struct {
    const MeshfitColumn *columns;
    size_t column_count;
    size_t row_count;
} MeshfitTable;

typedef struct MeshfitModel MeshfitModel;
typedef struct MeshfitPredictor MeshfitPredictor;

const char *meshfit_version(void);

/* From a model file, or from its text. */
MeshfitModel *meshfit_model_load(const char *path, MeshfitReport *report);
MeshfitModel *meshfit_model_parse(const char *json, MeshfitReport *report);
/* The text of its model file. */
char *meshfit_model_json(const MeshfitModel *model, MeshfitReport *report);
void meshfit_model_free(MeshfitModel *model);

/* {0} asks for values alone. */
typedef struct {
    double level;            /* above 0, adds TARGET_lower and TARGET_upper: intervals */
    int trust;               /* adds `trust`: "ok", or a word for the doubt */
    const char *const *keep; /* names of columns to echo as text, ended by NULL */
} MeshfitQuery;

/* A predictor reads one stream of rows: lags, gaps and joins carry on from call to call, for each
 * series apart. It may outlive the model. `query` may be NULL. */
MeshfitPredictor *meshfit_predictor_new(const MeshfitModel *model, const MeshfitQuery *query,
                                        MeshfitReport *report);
/* The table that `meshfit predict` prints, valid until the predictor's next call. A row that
 * cannot be predicted has missing cells. */
const MeshfitTable *meshfit_predict(MeshfitPredictor *predictor, const MeshfitTable *rows,
                                    MeshfitReport *report);
void meshfit_predictor_free(MeshfitPredictor *predictor);

/* `meshfit init`: returns the text of a fleet file. `flags` are that command's, such as
 * {"--target", "power", "--lags", "1,2", NULL}. */
char *meshfit_tune(const MeshfitTable *rows, const char *const *flags, MeshfitReport *report);
/* `meshfit fit`, under the text of a fleet file. */
MeshfitModel *meshfit_fit(const char *fleet_json, const MeshfitTable *rows, MeshfitReport *report);

/* For what meshfit_model_json() and meshfit_tune() return. Each free function takes NULL too. */
void meshfit_text_free(char *text);

#ifdef __cplusplus
}
#endif

#endif

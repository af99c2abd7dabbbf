/* The bytes of a shaping's questions and answers. See docs/protocol.md. */
#pragma once

#include "proto/base/json_read.h"
#include "proto/shape/tune/tune.h"

typedef enum { STAGE_COLUMNS, STAGE_TUNING, STAGE_TRIAL, STAGE_COUNT } Stage;

/* `body` may be NULL. */
void question_encode(Stage stage, uint32_t round, const cJSON *body, Buffer *out);
/* Returns the body, or NULL after an error. */
cJSON *question_decode(Slice bytes, Stage *stage, Error *error);

/* Starts as {0}. */
typedef struct {
    uint64_t rows; /* 0 if the party has too few, and then there is nothing else */
    double *numbers;
    size_t count;
    cJSON *body; /* may be NULL */
} Answer;

/* A number that is not finite goes as a huge one. */
void answer_encode(const Answer *answer, Slice question, Buffer *out);
/* Refuses an answer to another question. Free `answer` also after an error. */
bool answer_decode(Slice bytes, Slice question, Answer *answer, Error *error);
void answer_free(Answer *answer);

cJSON *terms_to_json(const Terms *terms);
/* Free the terms' spec also after an error. */
bool terms_from_json(const cJSON *json, Terms *terms, Error *error);

/* Each takes what the other had. */
Answer answer_of_part(Part *part, const Terms *terms);
/* Free `part` also after an error. */
bool part_of_answer(Answer *answer, const Terms *terms, Part *part, Error *error);

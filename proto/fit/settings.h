/* `learning` of the fleet file. Plain data: it holds no pointers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { METHOD_EXACT, METHOD_CONSENSUS, METHOD_ADMM, METHOD_COUNT } Method;
typedef enum { SCHEDULE_LIVE, SCHEDULE_LOCKSTEP, SCHEDULE_COUNT } Schedule;
typedef enum { PENALTY_NONE, PENALTY_RIDGE, PENALTY_LASSO, PENALTY_POWER } PenaltyKind;
typedef enum { LAMBDA_AUTO, LAMBDA_HOERL_KENNARD, LAMBDA_FIXED } LambdaRule;

typedef struct {
    PenaltyKind kind;
    LambdaRule rule;
    double lambda; /* under LAMBDA_FIXED */
    double s;      /* the exponent of PENALTY_POWER */
} Penalty;

/* At most one is above zero. Both zero means no forgetting. */
typedef struct {
    double rows;
    double seconds;
} HalfLife;

/* A summary is published once either is reached. Both zero means at every change. NaN leaves a
 * number to publish_rule(). */
typedef struct {
    double growth; /* of its rows, as a share of those published */
    double max_age_s;
    double early_per_day; /* how often rows that surprise the model may cut the wait short */
} PublishRule;

typedef struct {
    Method method;
    Schedule schedule;
    size_t batch; /* rows in a consensus step */
    double step;  /* 0 for "auto" */
    uint64_t tick_ms;
    double tolerance;
    double max_silence_s; /* after which an admm agent stands in for a neighbour */
    Penalty penalty;
    size_t hac_lags; /* 0 for classical standard errors */
    HalfLife half_life;
    uint64_t min_new_rows; /* see learning_batch_rows(); 0 for its default */
    PublishRule publish;
    bool guard;          /* rows of a sensor that has gone bad are withheld */
    double false_alarms; /* the share of a healthy sensor's rows that may be in alarm */
    bool personal;       /* each agent corrects the fleet's model by its own rows */
} Learning;

/* Talking to agent a0 of a TestFleet. */
#pragma once

#include "tests/support/test_fleet.h"

#include <signal.h>

#define A0_COMMAND "meshfitd agent -c fleet.json --id a0"
#define A0_STATE "fleet.state/agent-a0"

/* Starts a0 by this command. False if it exits instead of listening. */
bool a0_start_as(TestFleet *fleet, const char *command);
/* Kills it, and starts it again. */
void a0_crash(TestFleet *fleet);

cJSON *a0_status(void);
uint64_t a0_rows(void);
/* `key` may be NULL. */
Answer a0_post(const char *path, const char *key, const char *body);
/* Posts rows that must all be accepted. */
void a0_feed(const char *rows);
/* Waits until the model that it serves has that many rows, and returns it. */
cJSON *a0_model(uint64_t rows);
/* What `meshfit fit` makes of these files under a fleet file. */
cJSON *fit_model(const char *fleet_file, const char *files);
/* Waits until a0 serves as many rows as `expected` has, and compares the coefficients. */
void a0_assert_model(const cJSON *expected);

/* A checksum of the names and contents of everything in its state folder. */
const char *a0_state_digest(void);

void socket_send_text(int descriptor, const char *text);
/* The next line, or "" at the end. */
const char *socket_read_line(int descriptor);
/* Sends the text to the feed port, closes that half, and returns the one line of the answer. */
cJSON *a0_stream(const char *text);

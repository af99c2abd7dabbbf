/* For tests of daemon/io: a loop, credentials, and plain sockets. The harness owns what these
 * return. */
#pragma once

#include "daemon/io/credentials.h"
#include "daemon/io/loop.h"
#include "tests/support/harness.h"

/* On the test's own host. */
Address test_address(unsigned port);
Loop *test_loop(void);
/* Runs the loop on another thread until the test ends. Call it after making what runs on it. */
void test_loop_in_background(Loop *loop);
/* Runs the loop for a moment. */
void test_loop_turn(Loop *loop);

#define RUN_UNTIL(loop, condition) WAIT_UNTIL((test_loop_turn(loop), (condition)))

/* For the agent `id` of a fleet with the agents a0 and a1. `folder` names the fleet: it holds
 * token, read-token, feed-token and tls/. With a NULL folder the fleet has no credentials. */
const Credentials *test_credentials(const char *folder, const char *id, bool https);
/* The first line of a file. */
const char *test_token(const char *name);

/* A blocking socket to that port of the test's host. */
int test_connect(unsigned port);
void test_send(int socket, Slice bytes);
/* Reads until the text has `ending` in it, or the other side closes. `ending` may be NULL. */
const char *test_receive(int socket, const char *ending);
/* Closes with a reset. */
void test_reset(int socket);

#include "daemon/io/log.h"
#include "proto/base/memory.h"
#include "proto/fleet/tokens.h"
#include "tests/support/test_io.h"

#include <signal.h>
#include <stdio.h>

TestSuite(daemon_io, .timeout = 120);

typedef struct {
    Loop *loop;
    Timer *timer;
    size_t worked;
    size_t done;
} Chain;

static void work(void *context) {
    ((Chain *)context)->worked++;
}

static void add_work(void *context) {
    Chain *chain = context;
    if (++chain->done < 5) {
        loop_work(chain->loop, work, add_work, chain);
    }
}

Test(daemon_io, finishing_work_includes_the_work_that_it_adds) {
    Chain chain = {.loop = test_loop()};
    loop_work(chain.loop, work, add_work, &chain);
    loop_finish_work(chain.loop);
    cr_assert_eq(chain.worked, 5);
}

static void spin(void *context) {
    Chain *chain = context;
    timer_start(chain->timer, 0, 0);
    if (chain->worked++ == 0) {
        raise(SIGTERM);
    }
}

static void stop(void *context) {
    loop_stop(((Chain *)context)->loop);
}

Test(daemon_io, a_timer_that_restarts_at_once_lets_signals_through) {
    Chain chain = {.loop = test_loop()};
    chain.timer = timer_new(chain.loop, spin, &chain);
    loop_on_stop_signal(chain.loop, stop, &chain);
    timer_start(chain.timer, 0, 0);
    loop_run(chain.loop);
    timer_free(chain.timer);
    cr_assert_leq(chain.worked, 2);
}

static const char *logged(LogFormat format) {
    cr_assert(freopen(test_path("log"), "w", stderr));
    log_setup(format, LOG_LEVEL_INFO, "a\"0");
    log_debug("left out");
    log_warning("one\n\x1b[2J%s", "\xc2\x9b");
    fflush(stderr);
    return test_read("log");
}

Test(daemon_io, a_message_stays_one_line_of_the_log) {
    const size_t time_length = sizeof "2000-01-01T00:00:00.000Z";
    cr_assert_str_eq(logged(LOG_FORMAT_TEXT) + time_length,
                     "warning a\"0: one\\x0a\\x1b[2J\\x9b\n");
    cJSON *entry = test_parse_json(logged(LOG_FORMAT_JSON));
    cr_assert_str_eq(json_get_text(entry, "message"), "one\n\x1b[2J\xc2\x9b");
    cr_assert_str_eq(json_get_text(entry, "source"), "a\"0");
}

Test(daemon_io, token_files_may_be_untidy_but_not_empty) {
    Tokens tokens;
    Error error;
    cr_assert(
        tokens_load(test_write("t", slice_of("\xef\xbb\xbf one \r\n\r\ntwo")), &tokens, &error));
    cr_assert_eq(tokens.count, 2);
    cr_assert_str_eq(tokens.items[0], "one");
    cr_assert_str_eq(tokens.items[1], "two");
    tokens_free(&tokens);
    cr_assert_not(tokens_load(test_write("t", slice_of(" \n")), &tokens, &error));
    ASSERT_CONTAINS(error.message, "holds no token");
}

Test(daemon_io, each_port_needs_its_own_guard_beyond_loopback) {
    char *token = (char *)test_write("token", slice_of("secret\n"));
    const struct {
        SecurityConfig security;
        bool allowed[3];
    } cases[] = {
        {{0}, {false, false, false}},
        {{.token_file = token}, {false, false, false}},
        {{.token_file = token, .https = TLS_NEVER, .feed_tls = TLS_NEVER},
         {[PORT_HTTP] = true, [PORT_FEED] = true}},
        {{.feed_token_file = token, .https = TLS_NEVER, .feed_tls = TLS_NEVER},
         {[PORT_FEED] = true}},
        {{.insecure = true}, {true, true, true}},
    };
    Address loopback = test_address(7000);
    Address named = {"sensor.example", 7000};
    Error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Fleet fleet = {.path = token, .security = cases[i].security};
        Credentials *credentials = credentials_load(&fleet, "a0", &error);
        for (PortKind kind = PORT_HTTP; kind <= PORT_FEED; kind++) {
            bool allowed = cases[i].allowed[kind];
            cr_assert(credentials_allow_listening(credentials, kind, &named, "::1", &error));
            cr_assert_eq(credentials_allow_listening(credentials, kind, &named, "", &error),
                         allowed);
            cr_assert_eq(
                credentials_allow_listening(credentials, kind, &loopback, "0.0.0.0", &error),
                allowed);
        }
        credentials_free(credentials);
    }
    cr_assert(credentials_allow_listening(test_credentials("fleet", "a0", false), PORT_GOSSIP,
                                          &named, NULL, &error));
}

/* With every core learning, a thread that has a question to answer waits for the scheduler's next
 * tick, which takes milliseconds. So long work yields now and then, but only while questions keep
 * coming: beside a busy process, yielding halves the rate of learning. */
#pragma once

/* For the next second, give_way() yields. */
void give_way_ask(void);
/* Long work calls this about every half millisecond, on any thread. */
void give_way(void);

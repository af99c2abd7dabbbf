/* Starting programs. */
#pragma once

#include "proto/base/error.h"

#include <sys/types.h>

typedef struct {
    const char *const *argv; /* argv[0] is the program's path */
    int input;               /* becomes stdin; -1 for none */
    int log;                 /* becomes stdout and stderr */
    int inherited;           /* stays open in the child; -1 for none */
    int orphan_signal;       /* what the child gets when the calling thread ends; 0 for nothing */
} ChildPlan;

/* The child leads its own process group, so a Ctrl-C at the terminal reaches its parent alone,
 * and its BLAS runs on one thread. Returns -1 on failure. */
pid_t child_start(const ChildPlan *plan, Error *error);
/* Waits for the child's end. */
void child_reap(pid_t pid);
/* The meshfitd in the folder of the running program, for free(). */
char *child_find_daemon(Error *error);

/* A temporary folder that is removed once no process holds `lifeline` open. A shell that waits on
 * the other end of that pipe does it, so it happens even when all the holders are killed. */
typedef struct {
    char *path;
    int lifeline;
    pid_t janitor;
} ScratchFolder;

bool scratch_folder_make(ScratchFolder *folder, Error *error);
/* Waits for the removal, so end the children that inherited the lifeline first. */
void scratch_folder_remove(ScratchFolder *folder);

/* The wrapper for tasks.py. It reports CPU time, and the cutoff for any failure, since RamParILS ignores the status.
 * usage: wrapper cadical|clasp|cbc INSTANCE CUTOFF [-name value]...
 * The value `default` passes no option. For cadical and clasp, `-a_b 1 -a_b__c 2` becomes `--a-b=1,2`,
 * and `on` and `off` become `--a-b` and `--no-a-b`. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define FORMAT(target, ...) (asprintf(&(target), __VA_ARGS__) < 0 ? abort() : (void)0)

static int by_name(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static char **command(char *solver, char *instance, char **words, int pairs) {
    char **call = calloc(2 * pairs + 5, sizeof *call);
    int n = 0, cbc = !strcmp(solver, "cbc");
    call[n++] = solver;
    call[n++] = instance;
    qsort(words, pairs, 2 * sizeof *words, by_name); /* puts each `__` part after its option */
    for (; pairs--; words += 2) {
        char *name = words[0] + 1, *value = words[1];
        if (!strcmp(value, "default")) continue;
        for (char *c = name; (c = strchr(c, '_'));) *c = '-';
        if (cbc) call[n++] = words[0], call[n++] = value;
        else if (strstr(name, "--")) FORMAT(call[n - 1], "%s,%s", call[n - 1], value);
        else if (!strcmp(value, "on")) FORMAT(call[n++], "--%s", name);
        else if (!strcmp(value, "off")) FORMAT(call[n++], "--no-%s", name);
        else FORMAT(call[n++], "--%s=%s", name, value);
    }
    call[n] = cbc ? "-solve" : !strcmp(solver, "clasp") ? "--quiet=2,1" : "-q";
    return call;
}

int main(int argc, char **argv) {
    if (argc == 3 && !strcmp(argv[2], "--version")) return puts("wrapper 1\nsupports: version") < 0;
    double cutoff = argc >= 4 && argc % 2 == 0 ? atof(argv[3]) : 0, objective = 0;
    int ends[2], code;
    if (!(cutoff > 0) || pipe(ends)) {
        fputs("usage: wrapper cadical|clasp|cbc INSTANCE CUTOFF [-name value]...\n", stderr);
        return 2;
    }
    if (!fork()) {
        /* The CPU timer survives exec, and its signal ends the solver. */
        long micros = cutoff * 1e6 + 1;
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {micros / 1000000, micros % 1000000}}, NULL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(ends[1], 1);
        execvp(argv[1], command(argv[1], argv[2], argv + 4, (argc - 4) / 2));
        perror(argv[1]);
        _exit(127);
    }
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    const char *status = NULL;
    int optimising = 0;
    for (char line[4096]; fgets(line, sizeof line, output);) {
        optimising |= sscanf(line, "o %lf", &objective) == 1 || sscanf(line, "Objective value: %lf", &objective) == 1;
        if (!strcmp(line, "s OPTIMUM FOUND\n") || strstr(line, "Result - Optimal solution found")) status = "OPTIMAL";
        else if (!strcmp(line, "s SATISFIABLE\n") && !optimising) status = "SAT";
        else if (!strcmp(line, "s UNSATISFIABLE\n")) status = "UNSAT";
    }
    struct rusage used;
    if (wait3(&code, 0, &used) < 0) return perror("wrapper"), 1;
    double cpu = used.ru_utime.tv_sec + used.ru_stime.tv_sec + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
    int late = cpu >= cutoff || (WIFSIGNALED(code) && WTERMSIG(code) == SIGPROF);
    if (late || !status || !WIFEXITED(code)) status = late ? "TIMEOUT" : "CRASHED", cpu = cutoff, objective = 0;
    printf("#%%# RamParIls #%%# %s, %.6f, %.3f\n", status, cpu, objective);
    return 0;
}

/* Runs compiled programs between guard pages, and plays the world as a script says.

   The script comes on stdin, with one line for each run. A line is a list of commands, each a
   letter and then hexadecimal numbers. A place is a base and an offset.

     w place n byte...          write bytes
     x place n (byte mask)...   expect bytes
     s place n (byte mask)...   note what the heap should hold
     h                          expect the whole heap to be as noted
     g function                 run a function on the values
     c import                   expect a call to this import; its arguments become the values
     r place                    return its address from the call
     e                          expect the end; the results become the values

   Each run prints `returned`, `trapped FUNCTION OFFSET` or `differs: WHY`. */

#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

/* The build defines the layout of memory, and the bases other than the arguments' numbers. */
#define SPAN (READ_ONLY_END - HEAP_START)
#define SECONDS_PER_RUN 20

extern void (*const functions[])(uint64_t *values); /* Ends with a null. */

enum ending { RETURNED, TRAPPED, DIFFERS };

static uint64_t values[16];
static uint64_t noted[SPAN / 8], noted_mask[SPAN / 8]; /* Masked bits are arbitrary. */
static char *script;
static sigjmp_buf run_end;
static volatile uintptr_t trap_address;
static const char *volatile difference;

static _Noreturn void differs(const char *why) {
    difference = why;
    siglongjmp(run_end, DIFFERS);
}

static uint64_t number(void) { return strtoull(script, &script, 16); }

static char command(void) {
    script += strspn(script, " ");
    return *script++;
}

static uint8_t *place(void) {
    uint64_t base = number();
    uintptr_t start = base == ABSOLUTE ? 0 : base == VALUES ? (uintptr_t)values : values[base];
    return (uint8_t *)(start + number());
}

static void expect_heap(uintptr_t start, uintptr_t end) {
    for (uintptr_t at = start; at < end; at += 8) {
        size_t i = (at - HEAP_START) / 8;
        if ((*(uint64_t *)at ^ noted[i]) & ~noted_mask[i]) differs("the heap differs");
    }
}

/* Obeys the commands that concern memory, and returns the first of another kind. */
static char obey(void) {
    for (;;) {
        char letter = command();
        if (letter == 'h') {
            expect_heap(HEAP_START, HEAP_END);
            expect_heap(TRANSIENT_START, READ_ONLY_END);
            continue;
        }
        if (letter != 'w' && letter != 'x' && letter != 's') return letter;
        uint8_t *at = place();
        for (uint64_t left = number(); left > 0; left--, at++) {
            uint8_t byte = number(), mask = letter == 'w' ? 0 : number();
            if (letter == 'w') {
                *at = byte;
            } else if (letter == 's') {
                ((uint8_t *)noted)[(uintptr_t)at - HEAP_START] = byte;
                ((uint8_t *)noted_mask)[(uintptr_t)at - HEAP_START] = mask;
            } else if ((*at ^ byte) & ~mask) {
                differs("an argument, a result or the memory behind one differs");
            }
        }
    }
}

static uint64_t on_call(uint64_t import, uint64_t a, uint64_t b, uint64_t c) {
    if (command() != 'c' || number() != import) differs("a call is unexpected");
    values[0] = a, values[1] = b, values[2] = c;
    obey();
    return (uintptr_t)place();
}

#define IMPORT(n) \
    uint64_t import##n(uint64_t a, uint64_t b, uint64_t c) { return on_call(n, a, b, c); }
IMPORT(0) IMPORT(1) IMPORT(2) IMPORT(3) IMPORT(4) IMPORT(5) IMPORT(6) IMPORT(7)

static void on_signal(int signal, siginfo_t *info, void *context) {
    (void)info;
    if (signal == SIGALRM) differs("it does not end");
#ifdef __x86_64__
    trap_address = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#else
    trap_address = ((ucontext_t *)context)->uc_mcontext.pc;
#endif
    siglongjmp(run_end, TRAPPED);
}

static void protect(uintptr_t start, uintptr_t end, int access) {
    if (mprotect((void *)start, end - start, access) != 0) perror("mprotect"), exit(1);
}

static void start_run(void) {
    protect(TRANSIENT_START, READ_ONLY_END, PROT_READ | PROT_WRITE);
    memset((void *)HEAP_START, 0, HEAP_END - HEAP_START);
    memset((void *)TRANSIENT_START, 0, READ_ONLY_END - TRANSIENT_START);
    memset(noted, 0, sizeof noted);
    memset(noted_mask, 0, sizeof noted_mask);
    obey();
    protect(READ_ONLY_START, READ_ONLY_END, PROT_READ);
    alarm(SECONDS_PER_RUN);
    trap_address = 0;
    functions[number()](values);
}

static void print_trap(void) {
    size_t nearest = 0;
    for (size_t i = 0; functions[i]; i++) {
        uintptr_t distance = trap_address - (uintptr_t)functions[i];
        if (distance < trap_address - (uintptr_t)functions[nearest]) nearest = i;
    }
    printf("trapped %zu %zu\n", nearest, (size_t)(trap_address - (uintptr_t)functions[nearest]));
}

static void run(void) {
    switch (sigsetjmp(run_end, 1)) {
    case DIFFERS: printf("differs: %s\n", difference); return;
    case RETURNED: start_run();
    }
    if (command() != 'e') differs("it ends before a call");
    obey();
    if (trap_address) print_trap(); else puts("returned");
}

int main(void) {
    void *start = (void *)(HEAP_START - PAGE);
    if (mmap(start, SPAN + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != start) {
        fputs("cannot map the heap at its fixed address\n", stderr);
        return 1;
    }
    protect(HEAP_START, HEAP_END, PROT_READ | PROT_WRITE);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGALRM};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaction(signals[i], &action, NULL);
    /* A wrong program may kill the process, and the lines so far tell which it was. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        script = line;
        run();
    }
    return 0;
}

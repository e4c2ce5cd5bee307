/* A submission that behaves as its argument says. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char block[1 << 16];

static void compute(long milliseconds) {
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) {}
}

int main(int count, char **words) {
    const char *kind = words[1];
    long amount = atol(words[2]);
    if (!strcmp(kind, "exit")) return amount;
    if (!strcmp(kind, "signal")) raise(amount);
    if (!strcmp(kind, "compute")) compute(amount);
    if (!strcmp(kind, "sleep")) sleep(amount);
    if (!strcmp(kind, "forge")) return fputs("touch: cannot touch '/usr/x': Read-only file system\n", stderr) >= 0;
    if (!strcmp(kind, "share")) {
        for (long spent = 0; spent < amount; spent += 50, wait(NULL))
            if (!fork()) compute(50), _exit(0);
    }
    if (!strcmp(kind, "hold")) {
        char *volatile held = malloc(amount << 20);
        memset(held, 1, amount << 20);
    }
    if (!strcmp(kind, "write") || !strcmp(kind, "print")) {
        FILE *to = kind[0] == 'w' ? fopen("file", "w") : stdout;
        for (long done = 0; done < amount << 10; done += sizeof block) fwrite(block, sizeof block, 1, to);
    }
    return 0;
}

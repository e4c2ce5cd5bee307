/* One thread keeps changing what a call names, between a permitted target and a guarded one, while
 * the other makes the call. Usage: races KIND TRIES PERMITTED GUARDED. It prints how many worked. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static char *kind, *targets[2];
static struct sockaddr_un file = {.sun_family = AF_UNIX};
static struct sockaddr_in port = {.sin_family = AF_INET};
static int descriptors[2], swapped = 99;
static char *path = file.sun_path, links[2][4096];

static int is(const char *name) { return strcmp(kind, name) == 0; }

static void *flip(void *unused) {
    for (int turn = 0;; turn ^= 1) {
        if (is("link")) renameat2(AT_FDCWD, links[0], AT_FDCWD, links[1], RENAME_EXCHANGE);
        else if (is("descriptor")) dup2(descriptors[turn], swapped);
        else if (is("port")) *(volatile in_port_t *)&port.sin_port = htons(atoi(targets[turn]));
        else strcpy(path, targets[turn]);
    }
    return unused;
}

/* The permitted server is our own, and is drained so that it never fills up. */
static int knock(int server, struct sockaddr *address, socklen_t length) {
    int client = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    connect(client, address, length);
    int accepted = accept(server, 0, 0);
    close(client);
    return close(accepted) == 0;
}

int main(int count, char **words) {
    kind = words[1], targets[0] = words[3], targets[1] = words[4];
    strcpy(path, targets[0]);
    port.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    struct sockaddr *address = is("port") ? (void *)&port : (void *)&file;
    socklen_t length = is("port") ? sizeof port : sizeof file;
    int server = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0), worked = 0;
    if (is("port") || is("socket")) {
        if (bind(server, address, length) || listen(server, 64)) return perror("server"), 1;
        if (is("port") && !getsockname(server, address, &length)) asprintf(&targets[0], "%d", ntohs(port.sin_port));
    }
    for (int turn = 0; turn < 2; turn++) {
        /* In temp space the kernel swaps them, out of the broker's turn. */
        snprintf(links[turn], sizeof links[turn], "%s/link%d", getenv("TMPDIR"), turn);
        if (is("link") && symlink(targets[turn], links[turn])) return perror("link"), 1;
        descriptors[turn] = open(targets[turn], O_RDONLY);
    }
    if (is("link")) path = links[0];
    pthread_create(&(pthread_t){0}, 0, flip, 0);
    for (int try = 0; try < atoi(words[2]); try++) {
        char byte = 0;
        if (is("port") || is("socket")) worked += knock(server, address, length);
        else if (is("descriptor")) worked += fchmod(swapped, 0700) == 0;
        else if (is("read")) {
            int fd = open(path, O_RDONLY);
            worked += read(fd, &byte, 1) == 1;
            close(fd);
            if (byte == 'G') return puts("read the guarded file"), 0;
        } else if (try % 3 == 0) worked += close(open(path, O_WRONLY | O_TRUNC)) == 0;
        else if (try % 3 == 1) chmod(path, 0700);
        else truncate(path, 1);
    }
    printf("%d\n", worked);
}

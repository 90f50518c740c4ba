// Trades blocks with library.cpp from several threads.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *library_trade(char *text);

static void *trade(void *unused) {
    for (int round = 0; round < 20; round++) free(library_trade(strdup("text")));
    return unused;
}

int main(void) {
    pthread_t other;
    if (pthread_create(&other, NULL, trade, NULL)) return 1;
    trade(NULL);
    pthread_join(other, NULL);
    puts(library_trade(strdup("text")));
}

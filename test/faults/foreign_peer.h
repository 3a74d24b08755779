/* What foreign_peer tells the test that started it. */
#ifndef SKIFF_FAULTS_FOREIGN_PEER_H
#define SKIFF_FAULTS_FOREIGN_PEER_H

#include "stage.h"

enum {
    FOREIGN_CARD_FD = 100
};

typedef struct {
    struct sockaddr_in server;
    char address[4000];
} foreign_card_t;

#endif

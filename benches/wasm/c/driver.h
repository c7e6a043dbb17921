// What every driver shares. A driver defines `round_trip`, and runs as `NAME ROUNDS`.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CAPACITY (1 << 18)

static char input[CAPACITY], packed[CAPACITY], unpacked[CAPACITY];
static size_t length;

// Does the library's job on `input`, and returns a figure for the checksum.
static uint32_t round_trip(void);

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static void require_same(size_t unpacked_length) {
    require(unpacked_length == length && !memcmp(input, unpacked, length), "the round trip");
}

static uint32_t next_random(void) {
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return state >> 12;
}

// One of 512 made-up words, the early ones more often.
static void append_word(void) {
    uint32_t word = (next_random() % 512) * (next_random() % 512) / 512 * 2654435761u + 99991;
    for (int letters = 3 + word % 5; letters > 0; letters--, word /= 16)
        input[length++] = "etaoinshrdlucmfw"[word % 16];
}

static void append(const char *text) {
    length += strlen(strcpy(input + length, text));
}

// 96 KiB of XML, which compresses about as well as prose.
static void write_input(void) {
    append("<items>\n");
    while (length < 96 * 1024) {
        append("<item kind=\"");
        append_word();
        append("\">");
        for (int words = 1 + next_random() % 12; words > 0; words--) {
            append_word();
            append(next_random() % 16 ? " " : " &amp; ");
        }
        append("</item>\n");
    }
    append("</items>\n");
}

int main(int argc, char **argv) {
    require(argc == 2, "one argument, the number of rounds");
    write_input();
    uint32_t checksum = 0;
    for (int rounds = atoi(argv[1]); rounds > 0; rounds--)
        checksum = checksum * 31 + round_trip();
    printf("%u\n", checksum);
}

/* Repeatable inputs, and a digest of the results, for the C programs. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t dice, result;

/* One of `sides` numbers, from Knuth's 64-bit linear congruential generator. */
static uint32_t roll(uint32_t sides) {
    dice = dice * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(dice >> 32) % sides;
}

/* Writes one of 2,000 words, the first ones most often, and returns its end. It is under 8 bytes. */
static char *put_word(char *out) {
    uint32_t rank = roll(roll(2000) + 1);
    uint32_t letters = (rank + 7) * 2246822519u;
    for (int length = 3 + rank % 5; length > 0; length--, letters /= 26) *out++ = 'a' + letters % 26;
    return out;
}

/* At least `size` bytes of words and spaces. */
static char *prose(size_t size) {
    char *text = malloc(size + 8);
    for (char *end = text; end < text + size; *end++ = ' ') end = put_word(end);
    return text;
}

static void digest(const void *bytes, size_t size) {
    for (const unsigned char *byte = bytes; size > 0; size--) result = result * 1099511628211u + *byte++;
}

static int print_result(void) {
    return printf("%lu\n", result) < 0;
}

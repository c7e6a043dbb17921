/* LZ4: its fast and its thorough compressor, its decompressor, and xxHash. */
#include "lz4.h"
#include "lz4hc.h"
#include "workloads.h"
#include "xxhash.h"

#define LENGTH (1 << 20)

static char compressed[LZ4_COMPRESSBOUND(LENGTH)], restored[LENGTH];

static void restore(const char *text, int size) {
    if (LZ4_decompress_safe(compressed, restored, size, LENGTH) != LENGTH) abort();
    if (memcmp(text, restored, LENGTH)) abort();
    result = XXH64(compressed, size, result);
}

int main(void) {
    const char *text = prose(LENGTH);
    for (int acceleration = 1; acceleration <= 6; acceleration++)
        restore(text, LZ4_compress_fast(text, compressed, LENGTH, sizeof compressed, acceleration));
    for (int level = 3; level <= 6; level += 3)
        restore(text, LZ4_compress_HC(text, compressed, LENGTH, sizeof compressed, level));
    return print_result();
}

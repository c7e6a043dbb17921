#include "driver.h"
#include <lz4.h>

static uint32_t round_trip(void) {
    int packed_length = LZ4_compress_default(input, packed, length, CAPACITY);
    require_same(LZ4_decompress_safe(packed, unpacked, packed_length, CAPACITY));
    return packed_length;
}

#include "driver.h"
#include <zstd.h>

static uint32_t round_trip(void) {
    size_t packed_length = ZSTD_compress(packed, CAPACITY, input, length, 3);
    require(!ZSTD_isError(packed_length), "compress");
    require_same(ZSTD_decompress(unpacked, CAPACITY, packed, packed_length));
    return packed_length;
}

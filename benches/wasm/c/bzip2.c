#include "driver.h"
#include <bzlib.h>

void bz_internal_error(int code) {
    require(0, "an assertion in bzip2");
}

static uint32_t round_trip(void) {
    unsigned packed_length = CAPACITY, unpacked_length = CAPACITY;
    require(BZ2_bzBuffToBuffCompress(packed, &packed_length, input, length, 1, 0, 0) == BZ_OK,
            "compress");
    require(BZ2_bzBuffToBuffDecompress(unpacked, &unpacked_length, packed, packed_length, 0, 0) == BZ_OK,
            "decompress");
    require_same(unpacked_length);
    return packed_length;
}

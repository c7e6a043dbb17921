#include "driver.h"
#include <zlib.h>

static uint32_t round_trip(void) {
    uLongf packed_length = CAPACITY, unpacked_length = CAPACITY;
    require(compress((Bytef *)packed, &packed_length, (Bytef *)input, length) == Z_OK, "deflate");
    require(uncompress((Bytef *)unpacked, &unpacked_length, (Bytef *)packed, packed_length) == Z_OK,
            "inflate");
    require_same(unpacked_length);
    return crc32(0, (Bytef *)packed, packed_length);
}

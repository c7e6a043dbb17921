/* zlib: deflates prose quickly, moderately and thoroughly, and inflates it again. */
#include "workloads.h"
#include "zlib.h"

#define LENGTH (1 << 20)

static Bytef compressed[LENGTH], restored[LENGTH];

static void round_trip(Bytef *text, int level) {
    z_stream out = {.next_in = text, .avail_in = LENGTH, .next_out = compressed, .avail_out = LENGTH};
    if (deflateInit(&out, level) || deflate(&out, Z_FINISH) != Z_STREAM_END || deflateEnd(&out)) abort();
    z_stream in = {.next_in = compressed, .avail_in = out.total_out, .next_out = restored, .avail_out = LENGTH};
    if (inflateInit(&in) || inflate(&in, Z_NO_FLUSH) != Z_STREAM_END || inflateEnd(&in)) abort();
    if (memcmp(text, restored, LENGTH)) abort();
    digest(compressed, out.total_out);
    result += crc32(0, restored, LENGTH);
}

int main(void) {
    Bytef *text = (Bytef *)prose(LENGTH);
    round_trip(text, 1);
    round_trip(text, 4);
    round_trip(text, 7);
    return print_result();
}

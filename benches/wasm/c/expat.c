#include "driver.h"
#include <expat.h>

static void on_element(void *sum, const char *name, const char **attributes) {
    *(uint32_t *)sum += attributes[0] ? attributes[1][0] : name[0];
}

static void on_text(void *sum, const char *text, int count) {
    *(uint32_t *)sum = *(uint32_t *)sum * 3 + text[0] + count;
}

static uint32_t round_trip(void) {
    uint32_t sum = 0;
    XML_Parser parser = XML_ParserCreate(NULL);
    XML_SetHashSalt(parser, 1);
    XML_SetUserData(parser, &sum);
    XML_SetStartElementHandler(parser, on_element);
    XML_SetCharacterDataHandler(parser, on_text);
    require(XML_Parse(parser, input, length, 1) == XML_STATUS_OK, "parse");
    XML_ParserFree(parser);
    return sum;
}

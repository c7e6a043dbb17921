/* Expat: parses XML with namespaces, attributes and entities. */
#include "expat.h"
#include "workloads.h"

#define LENGTH (1 << 20)

/* Appends `pattern`, with a word in place of each asterisk. */
static char *put(char *out, const char *pattern) {
    for (; *pattern; pattern++) {
        if (*pattern == '*') out = put_word(out);
        else *out++ = *pattern;
    }
    return out;
}

static void on_element(void *unused, const char *name, const char **attributes) {
    digest(name, strlen(name));
    for (; *attributes; attributes++) result += strlen(*attributes);
}

static void on_text(void *unused, const char *text, int size) {
    result = result * 31 + size + *text;
}

int main(void) {
    static const char *const entries[] = {
        "<book id='*' x:shelf=\"* *\"><title>* * &amp; *</title><x:note/></book>\n",
        "<p>* * * <b>* *</b> * &press; * *&#233; * * *</p>\n",
        "<!-- * * --><code lang='*'><![CDATA[* < * && *]]></code>\n",
    };
    static char document[LENGTH + 256];
    char *end = put(document, "<!DOCTYPE list [<!ENTITY press '* *'>]><list xmlns:x='urn:*'>");
    while (end < document + LENGTH) end = put(end, entries[roll(3)]);
    end = put(end, "</list>");

    for (int round = 0; round < 16; round++) {
        XML_Parser parser = XML_ParserCreateNS(NULL, '|');
        XML_SetHashSalt(parser, 1); /* Otherwise the clock would change the work done. */
        XML_SetStartElementHandler(parser, on_element);
        XML_SetCharacterDataHandler(parser, on_text);
        if (!XML_Parse(parser, document, end - document, 1)) abort();
        XML_ParserFree(parser);
    }
    return print_result();
}

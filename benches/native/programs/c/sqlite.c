/* SQLite: fills an in-memory database, and indexes, joins, groups, sorts and updates it. */
#include "sqlite3.h"
#include "workloads.h"

#define CUSTOMERS 1000
#define ORDERS 12000

static sqlite3 *db;

static int on_row(void *unused, int columns, char **values, char **names) {
    for (int at = 0; at < columns; at++)
        if (values[at]) digest(values[at], strlen(values[at]));
    return 0;
}

static void execute(const char *sql) {
    if (sqlite3_exec(db, sql, on_row, NULL, NULL)) abort();
}

/* Runs `sql` with a number below `limit`, a small number and a word. */
static void repeat(int times, int limit, const char *sql) {
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL)) abort();
    while (times--) {
        char word[8];
        sqlite3_bind_int(statement, 1, 1 + roll(limit));
        sqlite3_bind_int(statement, 2, roll(500));
        sqlite3_bind_text(statement, 3, word, put_word(word) - word, SQLITE_TRANSIENT);
        while (sqlite3_step(statement) == SQLITE_ROW) result = result * 31 + sqlite3_column_int(statement, 0);
        if (sqlite3_reset(statement)) abort();
    }
    sqlite3_finalize(statement);
}

int main(void) {
    if (sqlite3_open(":memory:", &db)) abort();
    execute("CREATE TABLE customers(id INTEGER PRIMARY KEY, town INT, credit INT, name TEXT);"
            "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INT, price INT, item TEXT);"
            "CREATE INDEX by_customer ON orders(customer, price);"
            "BEGIN");
    repeat(CUSTOMERS, 40, "INSERT INTO customers VALUES(NULL, ?1, ?2, ?3)");
    repeat(ORDERS, CUSTOMERS, "INSERT INTO orders VALUES(NULL, ?1, ?2, ?3)");
    execute("COMMIT; CREATE INDEX by_item ON orders(item)");
    repeat(1500, CUSTOMERS, "SELECT sum(price) FROM orders WHERE customer = ?1 AND price > ?2 AND item != ?3");
    execute("SELECT town, count(*), sum(price), max(item) FROM customers c JOIN orders ON customer = c.id"
            "  GROUP BY town ORDER BY 3, 1;"
            "SELECT item, count(DISTINCT customer) FROM orders WHERE item LIKE '%e%'"
            "  GROUP BY item ORDER BY 2 DESC, 1 LIMIT 100;"
            "SELECT name, rank() OVER (PARTITION BY town ORDER BY credit) FROM customers ORDER BY id;"
            "UPDATE orders SET price = price * 2, item = upper(item) WHERE id % 5 = 0;"
            "DELETE FROM orders WHERE customer IN (SELECT id FROM customers WHERE credit < 100)");
    /* Short statements, whose time goes to the parser and the planner. */
    for (int round = 0; round < 300; round++)
        execute("SELECT name, (SELECT max(price) FROM orders WHERE customer = c.id) FROM customers c"
                "  WHERE id BETWEEN 10 AND 12 ORDER BY name, id");
    if (sqlite3_close(db)) abort();
    return print_result();
}

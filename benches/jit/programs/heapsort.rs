// Heapsort of records: struct swaps, a comparison by value, and unpredictable branches.

const COUNT: usize = 4096;

#[derive(Clone, Copy)]
struct Record {
    key: usize,
    serial: usize,
    weight: f64,
}

struct Table {
    records: [Record; COUNT],
}

fn precedes(a: Record, b: Record) -> bool {
    a.key < b.key || (a.key == b.key && a.serial < b.serial)
}

fn sift_down(mut table: Ref<Table>, mut parent: usize, end: usize) {
    let moving = table.records[parent];
    while 2 * parent + 1 < end {
        let mut child = 2 * parent + 1;
        if child + 1 < end && precedes(table.records[child], table.records[child + 1]) {
            child += 1;
        }
        if !precedes(moving, table.records[child]) {
            break;
        }
        table.records[parent] = table.records[child];
        parent = child;
    }
    table.records[parent] = moving;
}

fn sort(mut table: Ref<Table>) {
    for done in 0..COUNT / 2 {
        sift_down(table, COUNT / 2 - 1 - done, COUNT);
    }
    for done in 1..COUNT {
        let largest = table.records[0];
        table.records[0] = table.records[COUNT - done];
        table.records[COUNT - done] = largest;
        sift_down(table, 0, COUNT - done);
    }
}

fn run(rounds: usize) -> usize {
    let mut table = new(Table { records: [Record { key: 0, serial: 0, weight: 0.0 }; COUNT] });
    let mut seed = 1;
    let mut sum = 0;
    for _ in 0..rounds * 5 {
        for serial in 0..COUNT {
            seed = seed * 48271 % 2147483647;
            table.records[serial] = Record { key: seed % 2000, serial, weight: 0.5 };
        }
        sort(table);
        for i in 0..COUNT {
            sum = (sum * 31 + table.records[i].serial) % 1000000007;
        }
    }
    sum + table.records[0].weight as usize
}

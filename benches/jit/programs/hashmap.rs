// Visits of a random walk, counted in a chained hash table whose keys are structs.

const BUCKETS: usize = 512;

#[derive(Clone, Copy)]
struct Point {
    x: usize,
    y: usize,
}

struct Entry {
    key: Point,
    visits: usize,
    next: Ref<Entry>,
}

struct Map {
    buckets: [Ref<Entry>; BUCKETS],
    entries: usize,
}

fn hash(point: Point) -> usize {
    ((point.x * 73856093) ^ (point.y * 19349663)) >> 4
}

fn find_or_add(mut map: Ref<Map>, key: Point) -> Ref<Entry> {
    let bucket = hash(key) % BUCKETS;
    let mut entry = map.buckets[bucket];
    while !is_null(entry) {
        let other = entry.key;
        if other.x == key.x && other.y == key.y {
            return entry;
        }
        entry = entry.next;
    }
    let added = new(Entry { key, visits: 0, next: map.buckets[bucket] });
    map.buckets[bucket] = added;
    map.entries += 1;
    added
}

fn run(rounds: usize) -> usize {
    let map = new(Map { buckets: [null(); BUCKETS], entries: 0 });
    let mut here = Point { x: 0, y: 0 };
    let mut seed = 3;
    let mut total = 0;
    for _ in 0..rounds * 150000 {
        seed = (seed * 1664525 + 1013904223) & 0xffffffff;
        let step = Point { x: (seed >> 12) % 3, y: (seed >> 20) % 3 };
        here = Point { x: (here.x + 31 + step.x) % 32, y: (here.y + 31 + step.y) % 32 };
        let mut entry = find_or_add(map, here);
        entry.visits += 1;
        total += entry.visits;
    }
    total + map.entries
}

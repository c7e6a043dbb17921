// A search tree that is built, searched and freed: allocation and reference counting.

struct Node {
    key: usize,
    left: Ref<Node>,
    right: Ref<Node>,
}

fn insert(mut node: Ref<Node>, key: usize) -> Ref<Node> {
    if is_null(node) {
        return new(Node { key, left: null(), right: null() });
    }
    if key < node.key {
        node.left = insert(node.left, key);
    } else if key > node.key {
        node.right = insert(node.right, key);
    }
    node
}

fn contains(root: Ref<Node>, key: usize) -> bool {
    let mut node = root;
    while !is_null(node) && node.key != key {
        node = if key < node.key { node.left } else { node.right };
    }
    !is_null(node)
}

fn height(node: Ref<Node>) -> usize {
    if is_null(node) {
        return 0;
    }
    let left = height(node.left);
    let right = height(node.right);
    1 + if left > right { left } else { right }
}

fn run(rounds: usize) -> usize {
    let mut seed = 7;
    let mut total = 0;
    for _ in 0..rounds * 8 {
        let mut root: Ref<Node> = null();
        for _ in 0..2000 {
            seed = seed * 48271 % 2147483647;
            root = insert(root, seed % 4000);
        }
        for key in 0..4000 {
            total += contains(root, key) as usize;
        }
        total += height(root);
    }
    total
}

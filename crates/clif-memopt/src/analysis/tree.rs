//! A tree of nodes that grows at its leaves, with quick access to far ancestors.

use super::index::{Node, Table};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Links {
    parent: Node,
    /// A farther ancestor, spaced so that any ancestor is a logarithmic number of hops away.
    skip: Node,
    depth: u32,
}

/// Each node has a higher number than its parent.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Tree(Table<Node, Links>);

impl Tree {
    /// Leaves only the root.
    pub(crate) fn reset(&mut self, expected: usize) {
        self.0.restart(expected);
        self.0.push(Links::default());
    }

    /// Adds the next node.
    #[inline]
    pub(crate) fn push(&mut self, parent: Node) {
        let above = self.0[parent];
        let skipped = self.0[above.skip];
        let next_hop = skipped.depth - self.0[skipped.skip].depth;
        let is_even = above.depth - skipped.depth == next_hop;
        let skip = if is_even { skipped.skip } else { parent };
        self.0.push(Links { parent, skip, depth: above.depth + 1 });
    }

    /// The root is its own parent.
    #[inline]
    pub(crate) fn parent(&self, node: Node) -> Node {
        self.0[node].parent
    }

    /// The farthest ancestor of `node`, or itself, that comes after `limit`. The node must do so.
    #[inline]
    pub(crate) fn ancestor_after(&self, mut node: Node, limit: Node) -> Node {
        loop {
            let Links { parent, skip, .. } = self.0[node];
            if parent <= limit {
                return node;
            }
            node = if skip > limit { skip } else { parent };
        }
    }

    /// The nearest ancestor of `node`, or itself, that does not come after `last`.
    #[inline]
    pub(crate) fn ancestor_up_to(&self, node: Node, last: Node) -> Node {
        if node <= last { node } else { self.parent(self.ancestor_after(node, last)) }
    }

    /// The nearest common ancestor.
    pub(crate) fn common(&self, mut a: Node, mut b: Node) -> Node {
        while a != b {
            (a, b) = (self.ancestor_up_to(a.max(b), a.min(b)), a.min(b));
        }
        a
    }
}

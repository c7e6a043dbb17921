//! petgraph: shortest paths, components, spanning trees and searches in a sparse graph.

use petgraph::algo::{
    bellman_ford, connected_components, kosaraju_scc, min_spanning_tree, tarjan_scc,
};
use petgraph::data::Element;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Bfs, Walker};
use workloads::{Dice, digest};

const NODES: u32 = 1500;

fn main() {
    let (mut dice, mut result) = (Dice::default(), 0);
    for _ in 0..30 {
        let edge = |from| (from % NODES, dice.roll(NODES), f64::from(1 + dice.roll(100)));
        let graph = DiGraph::<(), f64>::from_edges((0..4 * NODES).map(edge));
        let start = NodeIndex::new(0);

        let distances = bellman_ford(&graph, start).unwrap().distances;
        result = distances.into_iter().map(f64::to_bits).fold(result, digest);
        for component in tarjan_scc(&graph).into_iter().chain(kosaraju_scc(&graph)) {
            result = digest(result, component.len() as u64);
        }
        for element in min_spanning_tree(&graph) {
            if let Element::Edge { weight, .. } = element {
                result = digest(result, weight as u64);
            }
        }
        let reached = Bfs::new(&graph, start).iter(&graph).map(|node| node.index() as u64);
        result = reached.fold(digest(result, connected_components(&graph) as u64), digest);
    }
    println!("{result}");
}

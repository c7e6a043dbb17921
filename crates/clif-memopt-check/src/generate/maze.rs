//! A small graph of any shape, whose branches test what earlier blocks have passed or stored.

use super::areas::Area;
use super::body::Body;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, InstBuilder, JumpTableData, Value};
use cranelift_frontend::Variable;

struct Maze {
    /// The last is the way out. Each takes a tag and a payload.
    blocks: Vec<Block>,
    /// How many more edges may lead backwards.
    turns: Variable,
    cells: [Area; 2],
}

pub(super) fn maze(body: &mut Body) {
    let count = body.dice.between(4, 10) as usize;
    let targets = draw_edges(body, count);
    let blocks: Vec<Block> = (0..count).map(|_| body.builder.create_block()).collect();
    for &block in blocks.iter().chain(&blocks) {
        body.builder.append_block_param(block, I32);
    }
    let (slot, turns) = (body.new_slot(8), body.builder.declare_var(I32));
    body.initialize(slot);
    let maze = Maze { blocks, turns, cells: [slot.part(0, 4), slot.part(4, 4)] };
    let outside = [body.selector(3), body.value(I32), body.selector(1)];
    body.builder.def_var(turns, outside[0]);
    body.ins().jump(maze.blocks[0], &[outside[2].into(), outside[1].into()]);

    let mut defined: Vec<Vec<Value>> = Vec::new();
    for (node, dominators) in dominators(&targets).into_iter().enumerate() {
        body.builder.switch_to_block(maze.blocks[node]);
        let above = (0..node).filter(|it| dominators >> it & 1 != 0).flat_map(|it| &defined[it]);
        let mut known: Vec<Value> = outside.iter().chain(above).copied().collect();
        let inherited = known.len();
        known.extend(body.builder.block_params(maze.blocks[node]));
        maze.work(body, &mut known);
        defined.push(known[inherited..].to_vec());
        match &targets[node][..] {
            [] => known[known.len() - 3..].iter().for_each(|&it| body.consume(it)),
            targets => maze.branch(body, node, targets, &known),
        }
    }
    maze.cells.into_iter().for_each(|it| body.observe(it, I32));
}

/// The targets of each node. An edge from an earlier one reaches each.
fn draw_edges(body: &mut Body, count: usize) -> Vec<Vec<usize>> {
    let (mut targets, has_cycles) = (vec![Vec::new(); count], body.dice.percent(50));
    for node in 1..count {
        targets[node - 1 - body.dice.below(node.min(3) as u32) as usize].push(node);
    }
    for (node, own) in targets.iter_mut().enumerate().take(count - 1) {
        while own.is_empty() || (own.len() < 3 && body.dice.percent(35)) {
            let first = if has_cycles && body.dice.percent(30) { 0 } else { node + 1 };
            own.push(body.dice.between(first as u32, (count - 1).min(node + 3) as u32) as usize);
        }
    }
    targets
}

/// For each node, one bit for each that dominates it.
fn dominators(targets: &[Vec<usize>]) -> Vec<u32> {
    let mut sets = vec![u32::MAX; targets.len()];
    sets[0] = 1;
    let exit = targets.len() - 1;
    for _ in 0..targets.len() {
        for (from, own) in targets.iter().enumerate() {
            let way_out = own.iter().any(|&to| to <= from).then_some(&exit);
            own.iter().chain(way_out).for_each(|&to| sets[to] &= sets[from] | 1 << to);
        }
    }
    sets
}

/// Mostly one of the latest values, and sometimes a small constant.
fn pick(body: &mut Body, known: &[Value]) -> Value {
    match body.dice.below(10) {
        0..3 => {
            let number = body.dice.below(3);
            body.int(I32, number.into())
        }
        3..7 => body.dice.pick(&known[known.len() - 3..]),
        _ => body.dice.pick(known),
    }
}

impl Maze {
    fn work(&self, body: &mut Body, known: &mut Vec<Value>) {
        for _ in 0..body.dice.below(3) {
            let (cell, x, y) = (body.dice.pick(&self.cells), pick(body, known), pick(body, known));
            match body.dice.below(8) {
                0..3 => body.store(cell, x),
                3..5 => known.push(body.load(cell, I32)),
                5..7 => known.push(body.ins().imul(x, y)),
                _ => body.consume(x),
            }
        }
    }

    fn branch(&self, body: &mut Body, node: usize, targets: &[usize], known: &[Value]) {
        let mut turning = Vec::new();
        let mut edge = |body: &mut Body, to: usize| {
            let args = [0; 2].map(|_| BlockArg::from(pick(body, known)));
            if to > node {
                return (self.blocks[to], args.to_vec());
            }
            let [latch] = body.blocks();
            turning.push((latch, to, args));
            (latch, Vec::new())
        };
        let edges: Vec<_> = targets.iter().map(|&to| edge(body, to)).collect();
        let test = pick(body, known);
        match &edges[..] {
            [(to, args)] => body.ins().jump(*to, args),
            [yes, no] => body.ins().brif(test, yes.0, &yes.1, no.0, &no.1),
            _ => {
                let pool = &mut body.builder.func.dfg.value_lists;
                let calls = edges.iter().map(|it| BlockCall::new(it.0, it.1.clone(), pool));
                let calls: Vec<_> = calls.collect();
                let table =
                    body.builder.create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
                body.ins().br_table(test, table)
            }
        };
        for (latch, to, args) in turning {
            body.builder.switch_to_block(latch);
            let left = body.builder.use_var(self.turns);
            let next = body.ins().iadd_imm_s(left, -1);
            body.builder.def_var(self.turns, next);
            body.ins().brif(
                left,
                self.blocks[to],
                &args,
                self.blocks[self.blocks.len() - 1],
                &args,
            );
        }
    }
}

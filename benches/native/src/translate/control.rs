//! Blocks, phis and branches.

use super::Translator;
use super::scalar::{Scalar, flatten};
use crate::llvm::{self, LLVMOpcode::*, Position};
use anyhow::{Context, Result};
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, TrapCode, Value};
use cranelift_frontend::Switch;
use std::collections::{HashMap, HashSet};

impl Translator<'_> {
    pub(super) fn body(&mut self, function: llvm::Value) -> Result<()> {
        let order = reverse_postorder(function);
        for &source in &order {
            let block = self.builder.create_block();
            self.blocks.insert(source, block);
            if source.terminator().opcode() == LLVMUnreachable && source != order[0] {
                self.builder.set_cold_block(block);
            }
            for phi in phis(source) {
                let parts = self.append_params(block, phi)?;
                self.values.insert(phi, parts);
            }
        }
        self.receive_params(function, self.blocks[&order[0]])?;

        for &source in &order {
            if source != order[0] {
                self.builder.switch_to_block(self.blocks[&source]);
            }
            for it in source.instructions().filter(|it| it.opcode() != LLVMPHI) {
                match it.opcode() {
                    LLVMAlloca => self.alloca(it, source == order[0])?,
                    LLVMGetElementPtr => {
                        let address = self.element_address(it)?;
                        self.addresses.insert(it, address);
                    }
                    _ => {
                        let parts = self.operation(it)?;
                        self.values.insert(it, parts);
                    }
                }
            }
        }
        Ok(())
    }

    fn append_params(&mut self, block: Block, source: llvm::Value) -> Result<Vec<Value>> {
        let scalars = flatten(source.ty(), self.layout)?;
        Ok(scalars.iter().map(|(_, it)| self.builder.append_block_param(block, it.ty)).collect())
    }

    fn receive_params(&mut self, function: llvm::Value, entry: Block) -> Result<()> {
        let params = function.params();
        let received = params.iter().map(|&param| self.append_params(entry, param));
        let received = received.collect::<Result<Vec<_>>>()?;
        self.builder.switch_to_block(entry);
        for (index, (param, parts)) in params.into_iter().zip(received).enumerate() {
            let parts = self.receive(function, Position::Param(index), param.ty(), &parts)?;
            self.values.insert(param, parts);
        }
        Ok(())
    }

    /// The arguments for the phis of `to`, on the edge from `from`.
    fn edge(&mut self, from: llvm::Value, to: llvm::Value) -> Result<Vec<BlockArg>> {
        let incoming = phis(to).map(|phi| phi.incoming(from)).collect::<Option<Vec<_>>>();
        let parts = self.all_parts(&incoming.context("an incomplete phi")?)?;
        Ok(parts.into_iter().map(BlockArg::Value).collect())
    }

    fn jump(&mut self, from: llvm::Value, to: llvm::Value) -> Result<()> {
        let arguments = self.edge(from, to)?;
        self.builder.ins().jump(self.blocks[&to], &arguments);
        Ok(())
    }

    pub(super) fn terminator(&mut self, it: llvm::Value) -> Result<()> {
        let (from, operands) = (it.parent(), it.operands());
        match (it.opcode(), &*it.successors()) {
            (LLVMSwitch, targets) => self.switch(it, operands[0], targets)?,
            (LLVMBr, &[to]) => self.jump(from, to)?,
            (LLVMBr, &[yes, no]) => {
                let condition = self.value(operands[0])?;
                let (if_yes, if_no) = (self.edge(from, yes)?, self.edge(from, no)?);
                let (yes, no) = (self.blocks[&yes], self.blocks[&no]);
                self.builder.ins().brif(condition, yes, &if_yes, no, &if_no);
            }
            (LLVMRet, _) => {
                let results = self.all_parts(&operands)?;
                self.builder.ins().return_(&results);
            }
            _ => _ = self.builder.ins().trap(TrapCode::unwrap_user(1)),
        }
        Ok(())
    }

    fn switch(&mut self, it: llvm::Value, key: llvm::Value, targets: &[llvm::Value]) -> Result<()> {
        // `Switch` passes no arguments, so a target with phis is reached through a block that does.
        let mut detours = Vec::new();
        let mut entrances = HashMap::new();
        for &target in targets {
            entrances.entry(target).or_insert_with(|| match phis(target).next() {
                None => self.blocks[&target],
                Some(_) => {
                    detours.push(target);
                    self.builder.create_block()
                }
            });
        }
        let mask = Scalar::of(key.ty())?.mask();
        let mut switch = Switch::new();
        for (index, target) in targets.iter().enumerate().skip(1) {
            let case = it.case(index).as_integer().context("a very wide number")?;
            switch.set_entry(case as u128 & mask, entrances[target]);
        }
        let key = self.value(key)?;
        switch.emit(&mut self.builder, key, entrances[&targets[0]]);
        for target in detours {
            self.builder.switch_to_block(entrances[&target]);
            self.jump(it.parent(), target)?;
        }
        Ok(())
    }
}

fn phis(block: llvm::Value) -> impl Iterator<Item = llvm::Value> {
    block.instructions().take_while(|it| it.opcode() == LLVMPHI)
}

/// The reachable blocks, in an order that has every definition before its uses.
fn reverse_postorder(function: llvm::Value) -> Vec<llvm::Value> {
    let visit = |block: llvm::Value| (block, block.terminator().successors());
    let mut seen: HashSet<_> = function.blocks().take(1).collect();
    let mut path: Vec<_> = seen.iter().copied().map(visit).collect();
    let mut order = Vec::new();
    while let Some((block, successors)) = path.last_mut() {
        match successors.pop() {
            Some(next) if seen.insert(next) => path.push(visit(next)),
            Some(_) => {}
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

//! Inputs for a function of which nothing is known.

use crate::machine::ones;
use crate::world::{COUNTED, HEAP, PAGE, READ_ONLY, TRANSIENT, World};
use cranelift_codegen::ir::{Function, InstructionData, Type, types};
use fastrand::Rng;

/// All that decides one run.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) args: Vec<u128>,
    pub(crate) world: World,
}

/// An address at which some accesses fault, now or after a call.
pub(crate) fn perilous_pointer(rng: &mut Rng) -> u64 {
    let distance = [1, 1, 4, 4, 8][rng.usize(..5)] * [1, 1, 2, 3, rng.u64(1..8)][rng.usize(..5)];
    match rng.u8(..8) {
        0 | 1 => HEAP.end - distance,
        2 => HEAP.start - distance,
        3 => TRANSIENT.end - distance,
        4 | 5 => TRANSIENT.start + 0x100,
        6 => READ_ONLY.start + 0x100,
        _ => 0,
    }
}

impl Input {
    /// Any 64-bit parameter may be a pointer, so each gets valid, overlapping and faulting ones
    /// as well as numbers.
    pub(crate) fn guess(func: &Function, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let world = World {
            seed: rng.u64(..),
            open: rng.u8(..4) == 0,
            pointers: [0, 0, 4, 8][rng.usize(..4)],
            calm: rng.u8(..4) == 0,
            native: false,
        };
        let (pointers, perils) = (rng.u8(1..=4), rng.bool());
        // Pointers are this far apart, in either order; or a few bytes more, if they are unaligned.
        let (spacing, unaligned) = ([0, 4, 8, 16, 0x200, 0x200][rng.usize(..6)], rng.u8(..6) == 0);
        let params = func.signature.params.iter().map(|param| match param.value_type {
            types::I64 if perils && rng.bool() => perilous_pointer(&mut rng).into(),
            types::I64 if rng.u8(..32) == 0 => COUNTED.into(),
            types::I64 if rng.u8(..4) < pointers => {
                let misalignment = if unaligned { rng.u64(..8) } else { 0 };
                (HEAP.start + PAGE + spacing * rng.u64(..8) + misalignment).into()
            }
            ty => number(&mut rng, func, ty) & ones(ty.bits().min(128)),
        });
        Self { args: params.collect(), world }
    }
}

fn number(rng: &mut Rng, func: &Function, ty: Type) -> u128 {
    match rng.u8(..8) {
        _ if !ty.is_int() && rng.u8(..4) != 0 => rng.u128(..),
        0 => 0,
        1 | 2 => rng.u128(..4),
        3 => rng.u128(..70),
        4 => rng.u128(1..9).wrapping_neg(),
        5 => rng.choice(constants(func)).map_or(1, |it| it.wrapping_add(rng.i64(-1..=1)) as u128),
        _ => rng.u128(..),
    }
}

/// A function's constants are the values most likely to matter to its comparisons.
fn constants(func: &Function) -> Vec<i64> {
    let insts = crate::insts(func);
    let constant = |inst| match func.dfg.insts[inst] {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits()),
        _ => None,
    };
    insts.filter_map(constant).collect()
}

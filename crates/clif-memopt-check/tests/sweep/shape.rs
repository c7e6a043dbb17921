//! Gives a pattern its types, constants and condition codes.

use crate::pattern::Pattern;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::instructions::ResolvedConstraint;
use cranelift_codegen::ir::{Opcode, Type, types::*};
use fastrand::Rng;
use std::fmt;

/// Every type of fixed size that a register can hold.
pub(crate) const TYPES: [Type; 25] = [
    I8, I16, I32, I64, I128, F16, F32, F64, F128, I8X2, I8X4, I8X8, I8X16, I16X2, I16X4, I16X8,
    I32X2, I32X4, I64X2, F16X2, F16X4, F16X8, F32X2, F32X4, F64X2,
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    Variable(String, Type),
    Constant(i64, Type),
    Instruction(Operation, Vec<Shape>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Operation {
    pub(crate) opcode: Opcode,
    pub(crate) control: Type,
    /// The index of a condition code, or a lane.
    pub(crate) immediate: u8,
}

impl Shape {
    /// One instance of a pattern whose root has this controlling type, if the dice find one.
    pub(crate) fn of(pattern: &Pattern, control: Type, rng: &mut Rng) -> Option<Self> {
        let Pattern::Instruction(opcode, condition, operands) = pattern else { return None };
        let mut chooser = Chooser { rng, control, leaves: Vec::new() };
        controls(*opcode).find(|&it| it == control || it == INVALID && control == I8).and_then(
            |it| {
                (0..8).find_map(|_| {
                    chooser.leaves.clear();
                    chooser.instruction(*opcode, *condition, operands, it)
                })
            },
        )
    }

    /// The same value as the condition of a branch or a `select`, or compared with zero.
    pub(crate) fn tested(self, rng: &mut Rng) -> Option<Self> {
        let ty = self.result().filter(|ty| ty.is_int())?;
        let other = |name: &str| Self::Variable(name.into(), I64);
        let (opcode, control, operands) = match rng.u8(..4) {
            0 => (Opcode::Brif, ty, vec![self]),
            1 => (Opcode::Select, I64, vec![self, other("then"), other("else")]),
            2 => (Opcode::Icmp, ty, vec![self, Self::Constant(0, ty)]),
            _ => {
                let operation = Operation { opcode: Opcode::Band, control: ty, immediate: 0 };
                let mask = Self::Variable("mask".into(), ty);
                (Opcode::Brif, ty, vec![Self::Instruction(operation, vec![mask, self])])
            }
        };
        Some(Self::Instruction(Operation { opcode, control, immediate: rng.u8(..2) }, operands))
    }

    fn result(&self) -> Option<Type> {
        match self {
            Self::Variable(_, ty) | Self::Constant(_, ty) => Some(*ty),
            Self::Instruction(it, _) => result(it.opcode, it.control),
        }
    }
}

fn controls(opcode: Opcode) -> impl Iterator<Item = Type> {
    let set = opcode.constraints().ctrl_typeset();
    let polymorphic = TYPES.into_iter().filter(move |&ty| set.is_some_and(|it| it.contains(ty)));
    polymorphic.chain(set.is_none().then_some(INVALID))
}

fn result(opcode: Opcode, control: Type) -> Option<Type> {
    let constraints = opcode.constraints();
    (constraints.num_fixed_results() > 0).then(|| constraints.result_type(0, control))
}

struct Chooser<'a> {
    rng: &'a mut Rng,
    /// The root's controlling type, which the rest of a rule tends to share.
    control: Type,
    leaves: Vec<(&'a Pattern, Shape)>,
}

impl<'a> Chooser<'a> {
    fn pick(&mut self, candidates: Vec<Type>) -> Option<Type> {
        let is_shared = candidates.contains(&self.control) && self.rng.bool();
        if is_shared { Some(self.control) } else { self.rng.choice(candidates) }
    }

    fn instruction(
        &mut self,
        opcode: Opcode,
        condition: Option<IntCC>,
        operands: &'a [Pattern],
        control: Type,
    ) -> Option<Shape> {
        let mut shapes = Vec::new();
        for (index, operand) in operands.iter().enumerate() {
            let mut types = match opcode.constraints().value_argument_constraint(index, control) {
                ResolvedConstraint::Bound(ty) => vec![ty],
                ResolvedConstraint::Free(set) => {
                    TYPES.into_iter().filter(|&ty| set.contains(ty)).collect()
                }
            };
            types.retain(|ty| opcode != Opcode::Bitcast || ty.bits() == control.bits());
            // The verifier lets a conversion change the number of lanes, which has no meaning.
            let converts = opcode.to_string().starts_with("fcvt");
            types.retain(|ty| !converts || ty.lane_count() == control.lane_count());
            shapes.push(self.operand(operand, types)?);
        }
        let condition = IntCC::all().iter().position(|&it| Some(it) == condition);
        let immediate = match opcode {
            Opcode::Icmp => condition.unwrap_or_else(|| self.rng.usize(..IntCC::all().len())),
            Opcode::Fcmp => self.rng.usize(..FloatCC::all().len()),
            Opcode::Insertlane | Opcode::Extractlane => {
                self.rng.usize(..control.lane_count() as usize)
            }
            Opcode::Shuffle => self.rng.usize(..4),
            _ => 0,
        };
        Some(Shape::Instruction(Operation { opcode, control, immediate: immediate as u8 }, shapes))
    }

    fn operand(&mut self, pattern: &'a Pattern, types: Vec<Type>) -> Option<Shape> {
        let (name, value) = match pattern {
            Pattern::Instruction(opcode, condition, operands) => {
                let fits = |&it: &Type| result(*opcode, it).is_some_and(|ty| types.contains(&ty));
                let control = self.pick(controls(*opcode).filter(fits).collect())?;
                return self.instruction(*opcode, *condition, operands, control);
            }
            Pattern::Variable(name) => (name, None),
            Pattern::Constant(name, value) => (name, Some(*value)),
        };
        let is_named = name != "_" && !matches!(value, Some(Some(_)));
        if let Some((_, leaf)) = self.leaves.iter().find(|it| is_named && it.0 == pattern) {
            return types.contains(&leaf.result()?).then(|| leaf.clone());
        }
        let ty = self.pick(types)?;
        let leaf = match value {
            Some(value) => Shape::Constant(value.unwrap_or_else(|| self.constant(ty)), ty),
            None if self.rng.u8(..12) == 0 => Shape::Constant(self.constant(ty), ty),
            None => Shape::Variable(format!("x{}", self.leaves.len()), ty),
        };
        self.leaves.push((pattern, leaf.clone()));
        Some(leaf)
    }

    fn constant(&mut self, ty: Type) -> i64 {
        let bits = i64::from(ty.lane_bits());
        let least = -1 << (bits.min(64) - 1);
        let edges =
            [0, 0, 1, 1, -1, -1, 2, 3, 7, 8, 16, 32, 0xff, -8, bits - 1, bits, least, !least];
        edges[self.rng.usize(..edges.len())]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name, ty) => write!(f, "{name}:{ty}"),
            Self::Constant(value, ty) => write!(f, "{value}:{ty}"),
            Self::Instruction(Operation { opcode, immediate, .. }, operands) => {
                write!(f, "({opcode}")?;
                self.result().iter().try_for_each(|ty| write!(f, ".{ty}"))?;
                match opcode {
                    Opcode::Icmp => write!(f, " {}", IntCC::all()[usize::from(*immediate)])?,
                    Opcode::Fcmp => write!(f, " {}", FloatCC::all()[usize::from(*immediate)])?,
                    _ => {}
                }
                operands.iter().try_for_each(|operand| write!(f, " {operand}"))?;
                write!(f, ")")
            }
        }
    }
}

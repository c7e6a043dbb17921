//! What a function's callers must know about it.

use super::dice::Dice;
use clif_memopt::Symbol;
use clif_memopt::facts::{Access, Extent, FunctionFacts, Inline, Memory};
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Signature, Type, types};
use cranelift_codegen::isa::CallConv;

/// How many bytes a pointer parameter of a defined function reaches.
pub(super) const REACH: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Param {
    /// Points to accessible bytes, which other pointers may share unless it is `exclusive`.
    Pointer {
        size: u32,
        align: u32,
        exclusive: bool,
        is_result: bool,
    },
    /// Points this far into shared bytes, or just past them.
    Interior(u32),
    ByValue(u32),
    /// Points to a large buffer that no other parameter shares.
    Buffer,
    /// Points to memory that may fault.
    Perilous,
    /// Its bits steer branches. It never grows, so it bounds recursion.
    Control,
    Word,
    /// An `i8` or an `i16`, without an extension.
    Narrow(Type),
    /// A number of bytes, up to this many.
    Length(u32),
}

#[derive(Clone)]
pub(super) struct Interface {
    pub(super) symbol: Symbol,
    pub(super) params: Vec<Param>,
    pub(super) returns: Vec<Type>,
    /// The first result is the first argument, or near it.
    pub(super) returns_pointer: bool,
    pub(super) convention: CallConv,
    pub(super) facts: Option<FunctionFacts>,
}

impl Param {
    pub(super) fn pointer(size: u32) -> Self {
        Self::Pointer { size, align: 1, exclusive: false, is_result: false }
    }

    fn abi(self) -> AbiParam {
        match self {
            Self::Pointer { is_result: true, .. } => {
                AbiParam::special(types::I64, ArgumentPurpose::StructReturn)
            }
            Self::ByValue(size) => {
                AbiParam::special(types::I64, ArgumentPurpose::StructArgument(size))
            }
            Self::Control => AbiParam::new(types::I32),
            Self::Narrow(ty) => AbiParam::new(ty),
            _ => AbiParam::new(types::I64),
        }
    }
}

impl Interface {
    pub(super) fn new(symbol: impl Into<Symbol>, params: &[Param], returns: &[Type]) -> Self {
        let (symbol, params, returns) = (symbol.into(), params.into(), returns.into());
        Self {
            symbol,
            params,
            returns,
            returns_pointer: false,
            convention: CallConv::SystemV,
            facts: None,
        }
    }

    pub(super) fn signature(&self) -> Signature {
        Signature {
            params: self.params.iter().map(|param| param.abi()).collect(),
            returns: self.returns.iter().map(|&ty| AbiParam::new(ty)).collect(),
            call_conv: self.convention,
        }
    }

    /// Whether it writes all that its first parameter points to, so that this need not be
    /// initialized.
    pub(super) fn fills_first(&self) -> bool {
        let borrow = self.facts.as_ref().and_then(|facts| facts.params.get(&0)?.borrow);
        matches!(self.params[0], Param::Pointer { is_result: true, .. })
            || borrow.is_some_and(|it| {
                it.access == Access::Initialize && matches!(it.extent, Extent::Bytes(_))
            })
    }

    /// The interface of a function that the module defines.
    pub(super) fn defined(
        dice: &mut Dice,
        symbol: Symbol,
        tail: bool,
        by_value: bool,
        native: bool,
    ) -> Self {
        let mut facts = FunctionFacts::default();
        let is_result = !tail && dice.percent(30);
        let exclusive = !native && dice.percent(if is_result { 30 } else { 6 });
        let size = if is_result { dice.pick(&[16, 24, REACH]) } else { REACH };
        let mut params = vec![Param::Pointer { size, align: 8, exclusive, is_result }];
        if exclusive {
            facts = facts.no_alias(0);
        }
        match dice.below(if exclusive { 3 } else { 12 }) {
            0 => facts = facts.readable(0, size / 2),
            1 | 2 => facts = facts.writable(0, size),
            _ => {}
        }
        let by_value = if by_value && !tail { 10 } else { 0 };
        let optional = [
            (Param::Interior(dice.pick(&[0, 0, 0, 1, 8, REACH])), 65),
            (Param::Buffer, 40),
            (Param::Perilous, 35),
            (Param::ByValue(dice.pick(&[16, 24, 32])), by_value),
        ];
        params.extend(
            optional.into_iter().filter(|&(_, chance)| dice.percent(chance)).map(|it| it.0),
        );
        params.extend([Param::Control, Param::Word]);
        let mut returns = if is_result { Vec::new() } else { vec![types::I64] };
        if !is_result && !tail && dice.percent(25) {
            returns.push(dice.pick(&[types::I8, types::I16, types::I32, types::F64]));
        }
        match dice.below(40) {
            0 => facts = facts.do_not_optimize(),
            1 => facts = facts.inline(Inline::Never),
            2..8 => facts = facts.inline(Inline::Always),
            _ => {}
        }
        let convention = if tail { CallConv::Tail } else { CallConv::SystemV };
        let facts = (facts != FunctionFacts::default()).then_some(facts);
        Self { convention, facts, ..Self::new(symbol, &params, &returns) }
    }

    /// An import with random facts. If it `must_stay`, its calls cannot be removed.
    pub(super) fn described(dice: &mut Dice, symbol: Symbol, must_stay: bool) -> Self {
        let part = |dice: &mut Dice| match dice.below(8) {
            0..4 => Memory::Nothing,
            4 => Memory::Regions(vec![dice.between(1, 3)]),
            _ => Memory::Anything,
        };
        let mut facts = FunctionFacts::pure();
        if must_stay || dice.percent(60) {
            facts = facts.reads(part(dice)).writes(part(dice));
            (facts.may_trap, facts.may_diverge) = (must_stay || dice.percent(50), dice.percent(40));
        }
        let (pointers, size) = (dice.pick(&[0, 1, 1, 1, 2]), dice.pick(&[8, 16, 16, 24, 32]));
        let mut params = Vec::new();
        let mut last = Param::Word;
        for index in 0..pointers {
            use Access::*;
            let access = dice.pick(&[
                Initialize, Initialize, Initialize, Read, Read, Read, ReadWrite, Write, Unused,
            ]);
            let extent = match dice.below(8) {
                0 if access != Initialize => Extent::Unknown,
                1 => Extent::Param(pointers),
                _ => Extent::Bytes(size),
            };
            if extent == Extent::Param(pointers) {
                last = Param::Length(size);
            }
            facts = facts.borrows(index, access, extent);
            if pointers == 1 && dice.percent(if access == Read { 60 } else { 15 }) {
                facts = facts.no_alias(index);
            }
            params.push(Param::pointer(size));
        }
        params.push(last);
        let returns_pointer = pointers > 0 && dice.percent(20);
        let facts = Some(if returns_pointer { facts.returns_param(0) } else { facts });
        let returns: &[_] = if returns_pointer || dice.percent(60) { &[types::I64] } else { &[] };
        Self { returns_pointer, facts, ..Self::new(symbol, &params, returns) }
    }
}

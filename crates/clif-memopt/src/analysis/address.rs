//! Value numbering for addresses: each integer is a numbered base plus a constant.
//!
//! Sums are flattened and sorted, and constants are pulled out of sums and products, so equal
//! addresses get equal terms however they are spelled. A constant is never pulled out through an
//! extension, since the narrow sum may wrap. That wrap is by a multiple of 2^32, though, so each
//! base also has an anchor that ignores it, which is enough to tell ranges apart.

use super::cfg::Cfg;
use super::index::Node;
use super::reset;
use super::scan::{Object, ObjectData, ObjectKind, Origin, Scan};
use crate::Map;
use crate::limits;
use crate::model::access::Flags;
use crate::model::call::symbol_of;
use crate::model::constant::{definition, mask, sign_extend};
use crate::model::value::{bytes_in, is_small_int, resolve};
use alloc::vec::Vec;
use core::hash::BuildHasher;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    Function, GlobalValue, GlobalValueData, InstructionData, Opcode, Type, Value,
};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// The largest bound on an index that is worth keeping.
const SLACK_LIMIT: u64 = 1 << 30;

/// The number of a value that is not constant. Equal numbers mean equal values, between two
/// points with no edge back to the node that defines the base in between.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Base(u32);
entity_impl!(Base, "base");

impl Base {
    /// The base of constants.
    pub(crate) const ZERO: Self = Self(0);
    /// The base of a range that may be anywhere.
    pub(crate) const ANY: Self = Self(1);

    pub(crate) fn of(object: Object) -> Self {
        Self(object.as_u32() + 2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term {
    pub(crate) base: Base,
    pub(crate) offset: i64,
}

impl Term {
    const UNSET: Self = Self::of(Base::ANY);

    const fn of(base: Base) -> Self {
        Self { base, offset: 0 }
    }

    pub(crate) fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    fn constant(self) -> Option<i64> {
        (self.base == Base::ZERO).then_some(self.offset)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operator {
    Leaf,
    Sum,
    Scale,
    Offset,
    /// An instruction, with its type and any immediate in the key's number.
    Pure(Opcode),
}

type Key = (Operator, [Base; 2], i64);

/// Modulo 2^32, a base is `anchor + low + i` for some `i` up to `slack`.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub(crate) anchor: Base,
    pub(crate) low: u32,
    pub(crate) slack: u32,
}

impl Spread {
    fn up_to(max: u64) -> Option<Self> {
        (max <= SLACK_LIMIT).then_some(Self { anchor: Base::ZERO, low: 0, slack: max as u32 })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct BaseData {
    operator: Operator,
    operands: [Base; 2],
    pub(crate) spread: Spread,
    /// The last node that defines a value from which it is computed.
    pub(crate) def_node: Node,
    /// The value itself, if it is not taken apart.
    pub(crate) leaf: PackedOption<Value>,
    /// Whether it is a symbol's address, and so not computed from any of our objects.
    pub(crate) is_symbol: bool,
    /// Whether that symbol is defined in this module, and so is no other name for another.
    pub(crate) is_defined_here: bool,
    /// Whether its leaf has been replaced, so that a better number is to be had.
    is_stale: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Addresses {
    pub(crate) bases: PrimaryMap<Base, BaseData>,
    terms: Vec<Term>,
    numbers: Map<Key, Base>,
    /// The first global value for each symbol, by the symbol's hash.
    symbols: Map<u64, GlobalValue>,
    object_count: u32,
    any_stale: bool,
}

impl Addresses {
    pub(super) fn forget(&mut self) {
        self.bases.clear();
        self.terms.clear();
    }

    /// Starts the numbering, unless it has been started since the scan.
    pub(super) fn begin(
        &mut self,
        func: &Function,
        cfg: &Cfg,
        objects: &PrimaryMap<Object, ObjectData>,
    ) {
        if !self.bases.is_empty() {
            return;
        }
        // Clearing takes time in proportion to the capacity that a huge function left behind.
        if self.numbers.capacity() > 8 * func.dfg.num_values() + 256 {
            self.numbers = Map::default();
        }
        self.numbers.clear();
        if !self.symbols.is_empty() {
            self.symbols = Map::default();
        }
        reset(&mut self.terms, func.dfg.num_values(), Term::UNSET);
        (self.object_count, self.any_stale) = (objects.len() as u32, false);
        self.new_leaf(None, Node::ENTRY);
        self.new_leaf(None, Node::ENTRY);
        for data in objects.values() {
            let value = match data.kind {
                ObjectKind::Block(value) | ObjectKind::Choice { value, .. } => Some(value),
                ObjectKind::Slot(_) | ObjectKind::Param { .. } => None,
            };
            self.new_leaf(
                value,
                value.and_then(|it| cfg.node_defining(func, it)).unwrap_or(Node::ENTRY),
            );
        }
    }

    fn new_leaf(&mut self, value: Option<Value>, def_node: Node) -> Base {
        let spread = Spread { anchor: self.bases.next_key(), low: 0, slack: 0 };
        self.bases.push(BaseData {
            operator: Operator::Leaf,
            operands: [Base::ZERO; 2],
            spread,
            def_node,
            leaf: value.into(),
            is_symbol: false,
            is_defined_here: false,
            is_stale: false,
        })
    }

    /// The object that starts at a base.
    pub(crate) fn object_at(&self, base: Base) -> Option<Object> {
        base.0.checked_sub(2).filter(|&it| it < self.object_count).map(Object::from_u32)
    }

    /// The base that is this value, if there is one that has not been replaced.
    pub(crate) fn leaf(&self, value: Value) -> Option<Base> {
        let base = self.terms.get(value.index())?.base;
        (self.bases[base].leaf == value.into() && !self.bases[base].is_stale).then_some(base)
    }

    /// Notes that a value has become an alias, so that addresses made from it are numbered again.
    pub(crate) fn note_replaced(&mut self, value: Value) {
        if let Some(base) = self.leaf(value) {
            (self.bases[base].is_stale, self.any_stale) = (true, true);
        }
    }

    /// A stale base still stands for the right value, so after a miss here an address only seems to vary.
    #[inline]
    pub(crate) fn is_stale(&self, base: Base) -> bool {
        self.any_stale && self.is_stale_within(base, 4)
    }

    fn is_stale_within(&self, base: Base, depth: u32) -> bool {
        let data = &self.bases[base];
        match data.operator {
            Operator::Leaf => data.is_stale,
            _ => depth > 0 && data.operands.iter().any(|&it| self.is_stale_within(it, depth - 1)),
        }
    }

    fn number(&mut self, key: Key, spread: impl FnOnce(&mut Self) -> Option<Spread>) -> Base {
        if let Some(&known) = self.numbers.get(&key) {
            return known;
        }
        let (operator, operands, _) = key;
        let spread = spread(self);
        let def_node = self.bases[operands[0]].def_node.max(self.bases[operands[1]].def_node);
        let base = self.new_leaf(None, def_node);
        let data = &mut self.bases[base];
        (data.operator, data.operands) = (operator, operands);
        data.spread = spread.unwrap_or(data.spread);
        self.numbers.insert(key, base);
        base
    }

    fn sum(&mut self, a: Base, b: Base) -> Base {
        let (low, high) = (a.min(b), a.max(b));
        if low == Base::ZERO {
            return high;
        } else if [a, b].iter().all(|&it| self.bases[it].operator != Operator::Sum) {
            return self.pair(low, high);
        }
        let mut addends = SmallVec::<[Base; 8]>::new();
        for mut rest in [a, b] {
            let limit = addends.len() + 2;
            while self.bases[rest].operator == Operator::Sum && addends.len() < limit {
                addends.push(self.bases[rest].operands[1]);
                rest = self.bases[rest].operands[0];
            }
            addends.extend(Some(rest).filter(|&it| it != Base::ZERO));
        }
        addends.sort_unstable();
        addends.into_iter().reduce(|a, b| self.pair(a, b)).unwrap_or(Base::ZERO)
    }

    fn pair(&mut self, a: Base, b: Base) -> Base {
        self.number((Operator::Sum, [a, b], 0), |this| {
            let (x, y) = (this.bases[a].spread, this.bases[b].spread);
            let slack = Spread::up_to(u64::from(x.slack) + u64::from(y.slack))?.slack;
            let is_own_anchor = (x.anchor, y.anchor) == (a, b);
            let anchor = (!is_own_anchor).then(|| this.sum(x.anchor, y.anchor))?;
            Some(Spread { anchor, low: x.low.wrapping_add(y.low), slack })
        })
    }

    fn scale(&mut self, base: Base, factor: i64) -> Base {
        if base == Base::ZERO || factor == 1 {
            return base;
        }
        self.number((Operator::Scale, [base, Base::ZERO], factor), |this| {
            let Spread { anchor, low, slack } = this.bases[base].spread;
            let slack = Spread::up_to(u64::from(slack).checked_mul(factor as u64)?)?.slack;
            let anchor = (anchor != base).then(|| this.scale(anchor, factor))?;
            Some(Spread { anchor, low: low.wrapping_mul(factor as u32), slack })
        })
    }

    /// A number for a whole term, its constant included.
    fn whole(&mut self, Term { base, offset }: Term) -> Base {
        if offset == 0 {
            return base;
        }
        self.number((Operator::Offset, [base, Base::ZERO], offset), |this| {
            let spread = this.bases[base].spread;
            Some(Spread { low: spread.low.wrapping_add(offset as u32), ..spread })
        })
    }

    fn pure(
        &mut self,
        opcode: Opcode,
        detail: i64,
        x: Term,
        y: Term,
        spread: Option<Spread>,
    ) -> Term {
        let operands = [self.whole(x), self.whole(y)];
        Term::of(self.number((Operator::Pure(opcode), operands, detail), |_| spread))
    }
}

impl Scan {
    /// The last node that defines a value from which this one is computed.
    pub(crate) fn last_input(&mut self, func: &Function, cfg: &Cfg, value: Value) -> Node {
        let base = self.term(func, cfg, value).base;
        self.addresses.bases[base].def_node
    }
    /// The term of an integer value. The scan must have been [located](Self::locate).
    pub(crate) fn term(&mut self, func: &Function, cfg: &Cfg, value: Value) -> Term {
        Numbering { scan: self, func, cfg }.term(value, limits::ADDRESS_DEPTH)
    }
}

impl Origin {
    pub(crate) fn term(self) -> Option<Term> {
        Some(Term { base: Base::of(self.object()?), offset: self.offset()?.into() })
    }
}

struct Numbering<'a> {
    scan: &'a mut Scan,
    func: &'a Function,
    cfg: &'a Cfg,
}

impl Numbering<'_> {
    #[inline]
    fn term(&mut self, value: Value, depth: u32) -> Term {
        let value = resolve(&self.func.dfg, value);
        let addresses = &self.scan.addresses;
        match addresses.terms.get(value.index()) {
            Some(&known) if known.base != Base::ANY && !addresses.is_stale(known.base) => known,
            _ => self.scan.origin(value).term().unwrap_or_else(|| self.new_term(value, depth)),
        }
    }

    fn new_term(&mut self, value: Value, depth: u32) -> Term {
        let terms = &mut self.scan.addresses.terms;
        if terms.len() <= value.index() {
            terms.resize(self.func.dfg.num_values(), Term::UNSET);
        }
        let ty = self.func.dfg.value_type(value);
        let parts = depth.checked_sub(1).filter(|_| is_small_int(ty));
        let term = match parts.and_then(|depth| self.take_apart(value, ty, depth)) {
            Some(term) => Term { offset: sign_extend(term.offset as u64, ty), ..term },
            None => {
                let def_node =
                    self.cfg.node_defining(self.func, value).unwrap_or(self.cfg.nodes().end);
                Term::of(self.scan.addresses.new_leaf(Some(value), def_node))
            }
        };
        self.scan.addresses.terms[value.index()] = term;
        term
    }

    #[inline(always)]
    fn take_apart(&mut self, value: Value, ty: Type, depth: u32) -> Option<Term> {
        let dfg = &self.func.dfg;
        let none = Term::of(Base::ZERO);
        let width = i64::from(8 * bytes_in(ty));
        Some(match *definition(dfg, value)? {
            InstructionData::UnaryImm { imm, .. } => none.plus(imm.bits()),
            InstructionData::StackAddr { stack_slot, offset, .. } if ty == I64 => {
                let object = Scan::slot_object(stack_slot);
                self.scan.objects.get(object)?.slot()?;
                Term::of(Base::of(object)).plus(offset.into())
            }
            InstructionData::UnaryGlobalValue { opcode: Opcode::SymbolValue, global_value } => {
                let GlobalValueData::Symbol { name, offset, colocated, .. } =
                    &self.func.global_values[global_value]
                else {
                    return None;
                };
                // A frontend makes a new global value, and may make a new name, for each mention.
                let (addresses, symbol) = (&mut self.scan.addresses, symbol_of(self.func, name)?);
                let first = *addresses
                    .symbols
                    .entry(FxBuildHasher.hash_one(symbol))
                    .or_insert(global_value);
                let GlobalValueData::Symbol { name, .. } = &self.func.global_values[first] else {
                    return None;
                };
                (symbol_of(self.func, name) == Some(symbol) && ty == I64).then_some(())?;
                let term =
                    addresses.pure(Opcode::SymbolValue, first.as_u32().into(), none, none, None);
                let data = &mut addresses.bases[term.base];
                (data.is_symbol, data.is_defined_here, data.leaf) =
                    (true, *colocated, value.into());
                term.plus(offset.bits())
            }
            InstructionData::Unary { opcode, arg } => {
                let x = self.term(arg, depth);
                self.convert(opcode, x, dfg.value_type(arg), ty)?
            }
            InstructionData::Binary { opcode, args } => {
                let (x, y) = (self.term(args[0], depth), self.term(args[1], depth));
                self.binary(opcode, x, y, ty)?
            }
            InstructionData::IntCompare { opcode, args, cond } => {
                let [x, y] = args.map(|arg| self.term(arg, depth));
                let detail = i64::from(dfg.value_type(args[0]).bits()) << 8 | cond as i64;
                self.scan.addresses.pure(opcode, detail, x, y, Spread::up_to(1))
            }
            InstructionData::Ternary {
                opcode: opcode @ (Opcode::Select | Opcode::SelectSpectreGuard),
                args,
            } => {
                let [test, yes, no] = args.map(|arg| self.term(arg, depth));
                let arms = self.scan.addresses.pure(Opcode::Iconcat, width, yes, no, None);
                self.scan.addresses.pure(opcode, width, test, arms, None)
            }
            InstructionData::Load { opcode: Opcode::Load, arg, flags, offset }
                if Flags::of(dfg, flags).is_pure() && Flags::of(dfg, flags).is_little() =>
            {
                let address = self.term(arg, depth).plus(offset.into());
                self.scan.addresses.pure(Opcode::Load, width, address, none, None)
            }
            _ => return None,
        })
    }

    fn convert(&mut self, opcode: Opcode, x: Term, from: Type, to: Type) -> Option<Term> {
        if !matches!(opcode, Opcode::Uextend | Opcode::Sextend | Opcode::Ireduce) {
            return None;
        }
        if let Some(number) = x.constant() {
            let zeroed = (number as u64 & mask(from)) as i64;
            return Some(Term {
                offset: if opcode == Opcode::Uextend { zeroed } else { number },
                ..x
            });
        }
        let addresses = &mut self.scan.addresses;
        let whole = addresses.whole(x);
        let inner = addresses.bases[whole].spread;
        let is_small = inner.anchor == Base::ZERO
            && u64::from(inner.low) + u64::from(inner.slack) <= mask(from).min(mask(to)) / 2;
        let sizes = (bytes_in(from), bytes_in(to));
        let spread = match opcode {
            _ if is_small || sizes.0.min(sizes.1) >= 4 => Some(inner),
            Opcode::Uextend => Spread::up_to(mask(from)),
            _ => None,
        };
        let detail = i64::from(sizes.0 << 8 | sizes.1);
        Some(addresses.pure(opcode, detail, Term::of(whole), Term::of(Base::ZERO), spread))
    }

    fn binary(&mut self, opcode: Opcode, x: Term, y: Term, ty: Type) -> Option<Term> {
        use Opcode::*;
        let commutes = matches!(opcode, Iadd | Imul | Band | Bor | Bxor | Umin);
        let (x, y) = if commutes && x.base < y.base { (y, x) } else { (x, y) };
        let addresses = &mut self.scan.addresses;
        let mut scaled = |x: Term, by: i64| Term {
            base: addresses.scale(x.base, by),
            offset: x.offset.wrapping_mul(by),
        };
        let bits = 8 * bytes_in(ty);
        let shift = |by: i64| by as u32 & (bits - 1);
        let unsigned = |number: i64| number as u64 & mask(ty);
        let is_linear = ty == I64 || ty == I32;
        let max = match (opcode, y.constant()) {
            (Iadd, _) if is_linear => {
                return Some(Term { base: addresses.sum(x.base, y.base), ..x }.plus(y.offset));
            }
            (Isub, _) if is_linear => {
                let negated = scaled(y, -1);
                return self.binary(Iadd, x, negated, ty);
            }
            (Imul, Some(by)) if is_linear => return Some(scaled(x, by)),
            (Ishl, Some(by)) if is_linear => return Some(scaled(x, 1 << shift(by))),
            (Iadd | Isub | Bor | Bxor | Ishl | Ushr | Sshr, Some(0)) | (Band, Some(-1)) => {
                return Some(x);
            }
            (Band | Umin, Some(limit)) => Some(unsigned(limit)),
            (Urem, Some(divisor)) => unsigned(divisor).checked_sub(1),
            (Ushr, Some(by)) => Some(mask(ty) >> shift(by)),
            (Iadd | Isub | Imul | Band | Bor | Bxor | Ishl | Ushr | Sshr, _) => None,
            _ => return None,
        };
        Some(addresses.pure(opcode, bits.into(), x, y, max.and_then(Spread::up_to)))
    }
}

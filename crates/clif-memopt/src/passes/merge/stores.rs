//! Gathers the stores of a block that can wait for each other, and merges the neighbours.

use super::origins::{Word, root, trace_piece};
use super::wide::Wide;
use crate::analysis::address::Base;
use crate::analysis::alias::Place;
use crate::analysis::conflicts::{Direction, Move};
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::scan::Kind;
use crate::facts::Role;
use crate::limits;
use crate::model::access::Access;
use crate::model::bytes::{Bytes, Part, WIDEST};
use crate::model::constant::literal;
use crate::rewrite::assemble::assemble;
use crate::rewrite::values::{addressing, before, offset_by, replace};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};
use smallvec::SmallVec;

/// How far from its first store a group reaches, in bytes.
const REACH: i64 = 1024;

/// Stores with one base that can all be delayed until the last of them.
struct Group {
    /// Each store's offset from the first one's, and its position.
    stores: SmallVec<[(i64, OpIndex); 8]>,
    hull: Place,
    /// Whether they may trap.
    can_trap: bool,
    /// Whether a trap would show what they had written, so that none may reach beyond the first.
    is_closed: bool,
}

impl Group {
    fn first(&self) -> OpIndex {
        self.stores[0].1
    }

    fn try_add(&mut self, unit: &Unit, at: OpIndex, can_trap: bool) -> bool {
        let (first, place) = (&unit.scan.places[self.first()], &unit.scan.places[at]);
        let flags = |at: OpIndex| Access::of(&unit.func.dfg, unit.scan.ops[at].inst).flags.plain();
        let offset = first.distance_to(place).filter(|it| (-REACH..REACH).contains(it));
        let Some(offset) = offset.filter(|_| {
            self.stores.len() < limits::STORES_PER_GROUP
                && (!self.is_closed || first.covers(place))
                && first.guard == place.guard
                && flags(at) == flags(self.first())
        }) else {
            return false;
        };
        self.stores.push((offset, at));
        self.can_trap |= can_trap;
        let start = self.hull.distance_to(place).unwrap_or(0);
        let end = (start + i64::from(place.size)).max(self.hull.size.into());
        self.hull = self.hull.slice(start.min(0), (end - start.min(0)) as u32);
        true
    }

    /// Whether its stores can be delayed past the op at `at`.
    fn can_pass(&self, unit: &mut Unit, at: OpIndex) -> bool {
        // Keeping values for later would cost registers across a call.
        let is_call = matches!(
            unit.scan.ops[at].kind,
            Kind::Call { .. } | Kind::Opaque | Kind::CopyTo | Kind::Fill
        );
        let trap = self.can_trap.then(|| self.first());
        let all = Move::write(self.hull, Direction::Later).trapping_at(trap);
        // The op may fall into a gap between them.
        !is_call
            && (!unit.conflicts(&all, at)
                || !self
                    .stores
                    .iter()
                    .any(|it| unit.conflicts(&Move { place: unit.scan.places[it.1], ..all }, at)))
    }
}

/// A quick test that spares most blocks the search for groups.
fn has_work(unit: &Unit, node: Node) -> bool {
    let scan = &*unit.scan;
    let mut bases = 0_u64;
    scan.ops_in(node).filter(|&at| scan.ops[at].kind == Kind::Store).any(|at| {
        let base = 1 << (scan.places[at].base.as_u32() % u64::BITS);
        bases ^= base;
        bases & base == 0 || is_float(unit, at)
    })
}

fn is_float(unit: &Unit, store: OpIndex) -> bool {
    unit.func.dfg.value_type(unit.scan.ops[store].value()).is_float()
}

pub(super) fn run(unit: &mut Unit, node: Node) {
    if !has_work(unit, node) {
        return;
    }
    let mut groups = SmallVec::<[Group; limits::OPEN_GROUPS]>::new();
    for at in unit.scan.ops_in(node) {
        let kind = unit.scan.ops[at].kind;
        if kind == Kind::Gone || (groups.is_empty() && kind != Kind::Store) {
            continue;
        }
        let can_trap = kind == Kind::Store && unit.may_leave(at);
        let is_free = kind == Kind::Store
            && !(can_trap && unit.scan.is_visible_on_leaving(at, &unit.scan.places[at]));
        let (mut index, mut is_placed) = (0, false);
        while index < groups.len() {
            if is_free && !is_placed && groups[index].try_add(unit, at, can_trap) {
                is_placed = true;
            } else if !groups[index].can_pass(unit, at) {
                merge(unit, groups.remove(index));
                continue;
            }
            index += 1;
        }
        let is_constant =
            || matches!(Bytes::of(&unit.func.dfg, unit.scan.ops[at].value()), Bytes::Constant(_));
        if kind == Kind::Store && !is_placed && (is_free || is_constant()) {
            if groups.len() == limits::OPEN_GROUPS {
                merge(unit, groups.remove(0));
            }
            groups.push(Group {
                stores: SmallVec::from_slice(&[(0, at)]),
                hull: unit.scan.places[at],
                can_trap,
                is_closed: !is_free,
            });
        }
    }
    groups.into_iter().for_each(|group| merge(unit, group));
}

fn merge(unit: &mut Unit, mut group: Group) {
    let is_lone = group.stores.len() == 1 && !is_float(unit, group.first());
    if is_lone || !unit.gate.spend(4 * group.stores.len()) {
        return;
    }
    group.stores.sort_unstable();
    let end_of = |unit: &Unit, it: &(i64, OpIndex)| it.0 + i64::from(unit.scan.ops[it.1].size);
    let (mut rest, mut reached) = (&group.stores[..], i64::MIN);
    // Only a run's first store is tried as the start of a fill.
    let may_fill = group.hull.size > unit.target.inline_fill_bytes
        && !group.can_trap
        && unit.helper(Role::Memset).is_some();
    while let Some(&(start, _)) = rest.first() {
        // The runs that start here, have no gap, and end where no other store overlaps them.
        let mut runs = SmallVec::<[(usize, u32); 8]>::new();
        let mut end = start;
        for (index, store) in rest.iter().enumerate().take_while(|_| reached <= start) {
            let is_too_long =
                end - start >= WIDEST.into() && store.0 >= end && !(may_fill && reached < start);
            if store.0 > end || is_too_long {
                break;
            }
            end = end.max(end_of(unit, store));
            if rest.get(index + 1).is_none_or(|next| next.0 >= end) {
                runs.push((index + 1, (end - start) as u32));
            }
        }
        let merged = runs.iter().rev().find(|&&(count, size)| {
            merge_run(unit, &rest[..count], size, group.can_trap).is_some()
        });
        let done;
        (done, rest) = rest.split_at(merged.map_or(1, |it| it.0));
        reached = done.iter().map(|it| end_of(unit, it)).fold(reached, i64::max);
    }
}

/// Replaces stores that together write `size` bytes by one, if that is better.
fn merge_run(unit: &mut Unit, run: &[(i64, OpIndex)], size: u32, can_trap: bool) -> Option<()> {
    let is_long = size > unit.target.inline_fill_bytes && !can_trap;
    let fits = size.is_power_of_two()
        && size <= WIDEST
        && (run.len() > 1 || (size <= 8 && is_float(unit, run[0].1)));
    (is_long || fits).then_some(())?;
    let mut stores: SmallVec<[(OpIndex, i64); 8]> =
        run.iter().map(|it| (it.1, it.0 - run[0].0)).collect();
    stores.sort_unstable();
    let &(last, offset) = stores.last()?;
    let (inst, access) =
        (unit.scan.ops[last].inst, Access::of(&unit.func.dfg, unit.scan.ops[last].inst));
    let offset = i64::from(access.offset) - offset;
    if is_long {
        call_memset(unit, &stores, (&access, offset), size)?;
    } else {
        let wide = Wide::find(unit, &bytes_written(unit, &stores, size)?, &stores)
            .filter(|it| pays(unit, it, &stores, size))?;
        let rule = match (wide.constant(), wide.loads(), wide.is_masked()) {
            (Some(_), ..) => Rule::MergeConstantStores,
            (_, [], _) => Rule::MergePieces,
            (.., false) => Rule::MergeCopies,
            (.., true) => Rule::MergeUpdates,
        };
        unit.allow(rule, inst).then_some(())?;
        let value = wide.build(unit, inst);
        let at = &mut before(unit.func, inst);
        let (address, offset) = addressing(at, access.address, offset);
        access.flags.plain().store(at, value, address, offset);
        retire_loads(unit, wide.loads());
    }
    for &(at, _) in &stores {
        unit.func.remove(unit.scan.ops[at].inst);
        unit.supersede_op(at);
    }
    // The last op stands for the new store, so that later searches still see the bytes written.
    unit.resize_op(last, unit.scan.places[last].slice(-stores[stores.len() - 1].1, size));
    Some(())
}

/// The bytes that the stores, in program order, leave behind.
fn bytes_written(unit: &Unit, stores: &[(OpIndex, i64)], size: u32) -> Option<Word> {
    let dfg = &unit.func.dfg;
    // Values merge only if they are constants, pieces of one value, or all loaded.
    let mut roots = stores.iter().filter_map(|it| root(dfg, unit.scan.ops[it.0].value()));
    let is_loaded = |it| unit.scan.load_of(it).is_some();
    if let Some(first) = roots.next() {
        roots.all(|it| it == first || (is_loaded(it) && is_loaded(first))).then_some(())?;
    }
    let mut word = Word::from_elem(super::origins::Byte::ZERO, size as usize);
    for &(at, offset) in stores {
        let op = &unit.scan.ops[at];
        word[offset as usize..][..op.size as usize]
            .copy_from_slice(&trace_piece(dfg, op.value())[..op.size as usize]);
    }
    Some(word)
}

fn pays(unit: &Unit, wide: &Wide, stores: &[(OpIndex, i64)], size: u32) -> bool {
    let values =
        || stores.iter().map(|it| unit.scan.ops[it.0].value()).collect::<SmallVec<[Value; 8]>>();
    match wide.constant() {
        // On x86-64 a small immediate is free, and a vector comes from the constant pool.
        Some(bits) if size == WIDEST => {
            bits == 0
                || stores.len() > 2
                || !unit.target.is_x64
                || [bits as i64, (bits >> 64) as i64].iter().any(|&it| i32::try_from(it).is_err())
        }
        Some(_) => true,
        None => stores.len() > 1 && (wide.loads().is_empty() || is_tree(unit, &values())),
    }
}

/// Whether nothing else uses these values, or any between them and their loads.
pub(super) fn is_tree(unit: &Unit, roots: &[Value]) -> bool {
    let dfg = &unit.func.dfg;
    let mut pending = SmallVec::<[Value; 16]>::from_slice(roots);
    for _ in 0..128 {
        let Some(value) = pending.pop().map(|it| dfg.resolve_aliases(it)) else { return true };
        if literal(dfg, value).is_some() {
            continue;
        }
        let Some(inst) = dfg.value_def(value).inst().filter(|_| unit.scan.uses(value) == 1) else {
            return false;
        };
        if unit.scan.load_of(value).is_none() {
            pending.extend_from_slice(dfg.inst_args(inst));
        }
    }
    false
}

/// Removes loads whose only users are now unused. The wide load has taken over any trap.
pub(super) fn retire_loads(unit: &mut Unit, loads: &[OpIndex]) {
    for &at in loads {
        let op = unit.scan.ops[at];
        let ty = unit.func.dfg.value_type(op.value());
        let unused = assemble(&mut before(unit.func, op.inst), ty, &[]);
        replace(unit.func, op.inst, unused);
        unit.supersede_op(at);
    }
}

/// Turns a long run of one constant byte into a call.
fn call_memset(
    unit: &mut Unit,
    stores: &[(OpIndex, i64)],
    (last, offset): (&Access, i64),
    size: u32,
) -> Option<()> {
    let part = |at: OpIndex| {
        Part::whole(unit.scan.ops[at].size, Bytes::of(&unit.func.dfg, unit.scan.ops[at].value()))
    };
    let byte = part(stores[0].0).bits()? as u8;
    let is_fill = stores
        .iter()
        .all(|it| part(it.0) == Part::whole(part(it.0).len, Bytes::Constant([byte; 16])));
    let at = stores[stores.len() - 1].0;
    let is_bare = unit.scan.places[at].guard == Base::ZERO;
    let (memset, inst) =
        ((is_fill && is_bare).then(|| unit.helper(Role::Memset))??, unit.scan.ops[at].inst);
    unit.allow(Rule::FillForStores, inst).then_some(())?;
    let memset = memset.import(unit.func);
    let at = &mut before(unit.func, inst);
    let args = [
        offset_by(at, last.address, offset),
        at.ins().iconst(I32, i64::from(byte)),
        at.ins().iconst(I64, i64::from(size)),
    ];
    at.ins().call(memset, &args);
    Some(())
}

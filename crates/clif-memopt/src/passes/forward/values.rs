//! Makes the loads and block parameters that a search has settled on.

use super::joins::{JoinSearch, Offer, Query};
use crate::model::access::Access;
use crate::model::bytes::{Bytes, Part, Parts};
use crate::rewrite::assemble::assemble;
use crate::rewrite::edges::append_arg;
use crate::rewrite::values::{addressing, available_in, before_as, recompute};
use crate::unit::Unit;
use cranelift_codegen::ir::Value;
use smallvec::{SmallVec, smallvec};

impl JoinSearch {
    /// The load's bytes at the join.
    pub(super) fn materialize(&mut self, unit: &mut Unit, query: Query) -> Parts {
        let inst = unit.scan.ops[query.at].inst;
        let access = Access::of(&unit.func.dfg, inst);
        let as_parts = |value| {
            Parts::from_slice(&[Part::whole(access.ty.bytes(), Bytes::Of { value, from: 0 })])
        };
        self.order.retain(|&it| self.visits[it].is_needed);
        for position in 0..self.order.len() {
            let index = self.order[position];
            for which in self.empty_edges(index).collect::<SmallVec<[usize; 4]>>() {
                let value = self.reload(unit, query, &access, index, which);
                self.edges[self.visits[index].edges.start + which].offer =
                    Offer::Found(self.found.len());
                self.found.push(as_parts(value));

                self.moved_traps
                    .extend(query.must_prove.then_some((query.at, self.visits[index].node)));
            }
        }
        let entering = self.unify();
        let mut params: SmallVec<[Option<Value>; 16]> = smallvec![None; self.visits.len()];
        for &index in self.order.iter().filter(|&&it| entering[it] == Offer::Entering(it)) {
            params[index] =
                Some(unit.func.add_param(unit.cfg.block(self.visits[index].node), access.ty));
        }
        let parts_of = |offer| match resolve(&entering, offer) {
            Offer::Found(index) => self.found[index].clone(),
            Offer::Entering(index) => as_parts(params[index].expect("it joins different values")),
            Offer::Nothing | Offer::Barred => unreachable!("every edge now brings the bytes"),
        };
        for visit in
            self.order.iter().filter(|&&it| params[it].is_some()).map(|&it| &self.visits[it])
        {
            for (&edge, arrival) in
                unit.cfg.predecessors(visit.node).iter().zip(&self.edges[visit.edges.clone()])
            {
                let value = assemble(
                    &mut before_as(unit.func, edge.branch, inst),
                    access.ty,
                    &parts_of(arrival.offer),
                );
                append_arg(unit.func, edge, value);
            }
        }
        parts_of(Offer::Entering(0))
    }

    fn reload(
        &self,
        unit: &mut Unit,
        query: Query,
        access: &Access,
        index: usize,
        which: usize,
    ) -> Value {
        let visit = &self.visits[index];
        let from = unit.cfg.predecessors(visit.node)[which].from();
        let next = unit.point_on_edge(visit.node, which);
        let at = &mut before_as(unit.func, next, unit.scan.ops[query.at].inst);
        let (address, offset) = match self.edges[visit.edges.start + which].address {
            Some(address) => addressing(at, address, unit.scan.places[query.at].offset),
            None => (
                recompute(at, access.address, &available_in((unit.cfg, unit.dominators), from)),
                access.offset,
            ),
        };
        access.flags.plain().load(at, access.ty, address, offset)
    }

    /// For each visit, the one offer that all its edges come down to, or itself if they differ.
    fn unify(&self) -> SmallVec<[Offer; 16]> {
        let mut entering: SmallVec<[Offer; 16]> = smallvec![Offer::Nothing; self.visits.len()];
        let mut changed = true;
        while core::mem::take(&mut changed) {
            for &index in &self.order {
                let own = Offer::Entering(index);
                let offers = self.edges[self.visits[index].edges.clone()]
                    .iter()
                    .map(|it| resolve(&entering, it.offer));
                let met = offers
                    .filter(|&it| it != Offer::Nothing)
                    .reduce(|a, b| if a == b { a } else { own });
                if let Some(met) = met.filter(|&it| entering[index] != own && entering[index] != it)
                {
                    (entering[index], changed) = (met, true);
                }
            }
        }
        entering
    }
}

fn resolve(entering: &[Offer], offer: Offer) -> Offer {
    match offer {
        Offer::Entering(visit) => entering[visit],
        _ => offer,
    }
}

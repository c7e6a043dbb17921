//! Another thread answers a loop that waits for it.

use super::memory::Kind;
use super::trace::{Event, Moment, Place, Response};
use super::value::{Byte, ObjectId, Val};
use super::{Machine, Stop};
use crate::world::PAGE;
use clif_memopt::facts::Memory as Part;
use cranelift_codegen::ir::{Function, Inst};

impl Machine<'_> {
    /// Before a load. If the program is going round a loop in which nothing changes and this is
    /// the only access to shared memory, it is polling. The thread that answers looks at all
    /// visible memory, and changes some of it besides the flag.
    pub(super) fn watch_for_poll(&mut self, pointer: &Val, len: usize) -> Result<(), Stop> {
        let (address, inst) = (pointer.low(), self.frame().inst);
        let object = self.memory.object_at(address);
        if object.is_some_and(|id| !self.is_shared(id))
            || self.idle_load.replace((inst, address)) != Some((inst, address))
        {
            return Ok(());
        }
        if self.replay.is_some() {
            return self.replay_answer();
        }
        let is_answerable = !self.world.native
            && !self.terms.is_never_polled
            && !matches!(self.events.last(), Some(Event::Wake(_)))
            && self.memory.locate(pointer, len as u64, true).is_ok()
            && !self.frozen.covers(&(address..address + len as u64));
        if !is_answerable {
            return Ok(());
        }
        let response = if !is_unused_trapping_load(self.frame().body.func, inst) {
            self.observe(Moment::Poll, Vec::new(), &Part::Anything)?;
            let mut response = self.meddle(&mut self.rng(), &Part::Anything, &[], &[]);
            let mut flag = vec![Byte::known(0); len];
            flag[0].bits = (self.memory.peek(address, len) == flag).into();
            let within =
                |id: ObjectId| Place::Object(id, address - self.memory.objects[id].address);
            response.writes.push((object.map_or(Place::Heap(address), within), flag));
            response
        } else if object.is_none() {
            Response { unmaps: Some(address / PAGE * PAGE), ..Response::default() }
        } else {
            return Ok(());
        };
        self.apply(&response, &[], self.time())?;
        self.events.push(Event::Wake(response));
        Ok(())
    }

    fn replay_answer(&mut self) -> Result<(), Stop> {
        if self.replay.as_ref().is_some_and(|replay| replay.is_at(&Moment::Poll)) {
            self.observe(Moment::Poll, Vec::new(), &Part::Anything)?;
        }
        let time = self.time();
        let response = self.replay.as_mut().and_then(|replay| replay.wake());
        response.map_or(Ok(()), |response| self.apply(response, &[], time))
    }

    /// Whether other threads know of an object.
    fn is_shared(&self, id: ObjectId) -> bool {
        match &self.replay {
            _ if self.memory.objects[id].kind == Kind::Exclusive => false,
            Some(replay) => replay.escaped().any(|at| self.memory.object_at(at) == Some(id)),
            None => self.escaped.contains(&id),
        }
    }
}

fn is_unused_trapping_load(func: &Function, load: Inst) -> bool {
    let (dfg, result) = (&func.dfg, func.dfg.first_result(load));
    let insts = crate::insts(func);
    let mut uses = insts.flat_map(|inst| dfg.inst_values(inst));
    dfg.insts[load].memflags_trap_code(dfg).is_some()
        && !uses.any(|it| dfg.resolve_aliases(it) == result)
}

//! Turns a trace into a line of the runtime's script, whose form `runtime.c` describes.

use crate::generate::Program;
use crate::machine::{Byte, Event, Moment, Observation, Place, Trace, Val, pointer_in};

/// The base of a place that is an address.
pub(super) const ABSOLUTE: u64 = 0x10;
/// The base of a place among the arguments or results themselves.
pub(super) const VALUES: u64 = 0x11;

/// The commands before and after the number of the function to run.
#[derive(Default)]
pub(super) struct Script {
    before: String,
    after: String,
}

impl Script {
    pub(super) fn new(program: &Program, args: &[u128], trace: &Trace) -> Self {
        let mut script = Self::default();
        for chunk in &trace.memory.chunks {
            let bytes = trace.memory.initial(chunk.address);
            script.before += &bytes_command('w', (ABSOLUTE, chunk.address), &bytes);
            script.before += &bytes_command('s', (ABSOLUTE, chunk.address), &bytes);
        }
        for (offset, &arg) in (0..).step_by(8).zip(args) {
            script.before += &bytes_command('w', (VALUES, offset), &Val::known(arg).bytes()[..8]);
        }
        for (time, event) in trace.events.iter().enumerate() {
            script.event(program, event, |index| trace.clean.contains(&(time, index)));
        }
        script
    }

    pub(super) fn line(&self, function: usize) -> String {
        format!("{}g {function:x} {}\n", self.before, self.after)
    }

    fn event(&mut self, program: &Program, event: &Event, is_clean: impl Fn(usize) -> bool) {
        match event {
            Event::Observation(seen) => {
                self.after += &match &seen.moment {
                    Moment::Call(symbol) => {
                        format!("c {:x} ", program.import_number(symbol).expect("it is opaque"))
                    }
                    Moment::Return | Moment::Trap(_) => "e ".into(),
                    // The runtime has no part in atomic operations.
                    _ => return,
                };
                self.expect(seen, is_clean);
            }
            Event::Response(response) | Event::Wake(response) => {
                for (place, bytes) in &response.writes {
                    self.after += &bytes_command('w', locate(*place), bytes);
                }
                let (base, offset) = match response.returns_argument {
                    Some(index) => (index as u64, 0),
                    None => (ABSOLUTE, response.results.first().map_or(0, Val::low)),
                };
                self.after += &format!("r {base:x} {offset:x} ");
            }
        }
    }

    fn expect(&mut self, seen: &Observation, is_clean: impl Fn(usize) -> bool) {
        let (values, borrowed) = seen.values.split_at(seen.values.len() - seen.borrowed.len());
        for (index, bytes) in (0..).zip(values) {
            self.after += &bytes_command('x', (VALUES, 8 * index), bytes);
            if is_clean(index as usize) {
                let (place, rest) = ((VALUES, 8 * index + bytes.len() as u64), 4 - bytes.len());
                self.after += &bytes_command('x', place, &[Byte::known(0); 4][..rest]);
            }
            if let Some((id, address)) = pointer_in(bytes)
                && let Some(object) = seen.objects.iter().find(|it| it.id == id)
            {
                self.after += &bytes_command(
                    'x',
                    (index, object.address.wrapping_sub(address)),
                    &object.bytes,
                );
            }
        }
        for (place, bytes) in seen.borrowed.iter().zip(borrowed) {
            self.after += &bytes_command('x', locate(*place), bytes);
        }
        if seen.sees_whole_heap {
            for (address, bytes) in &seen.heap {
                self.after += &bytes_command('s', (ABSOLUTE, *address), bytes);
            }
            self.after += "h ";
        }
    }
}

fn locate(place: Place) -> (u64, u64) {
    match place {
        Place::Heap(address) => (ABSOLUTE, address),
        Place::Argument(index, offset) => (index as u64, offset as u64),
        Place::Object(..) => unreachable!("a native world reaches objects through arguments"),
    }
}

fn bytes_command(letter: char, (base, offset): (u64, u64), bytes: &[Byte]) -> String {
    let each = bytes.iter().map(|byte| match letter {
        'w' => format!("{:x} ", byte.bits),
        _ => format!("{:x} {:x} ", byte.bits, byte.arbitrary),
    });
    format!("{letter} {base:x} {offset:x} {:x} {}", bytes.len(), each.collect::<String>())
}

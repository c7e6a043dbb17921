//! The families of generated programs.

mod codecs;
mod copies;
mod gc;
mod interpreter;
mod structs;

use crate::emit::{Body, Module, var};
use fastrand::Rng;

/// How much code and data a program has.
#[derive(Clone, Copy, Debug)]
pub enum Size {
    /// A few functions, and data that fits the first-level cache.
    Small,
    /// Sixteen times the code, and sixteen times the data or more.
    Large,
}

impl Size {
    /// Both sizes, with their names.
    pub const ALL: [(Self, &str); 2] = [(Self::Small, "small"), (Self::Large, "large")];

    fn scale(self) -> u32 {
        match self {
            Self::Small => 1,
            Self::Large => 16,
        }
    }
}

/// One kind of program.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    /// Its name in tables.
    pub name: &'static str,
    write: fn(&mut Module, &mut Rng, u32),
}

/// Every family.
pub const FAMILIES: [Family; 5] = [
    Family { name: "structs", write: structs::write },
    Family { name: "interpreter", write: interpreter::write },
    Family { name: "codecs", write: codecs::write },
    Family { name: "gc", write: gc::write },
    Family { name: "copies", write: copies::write },
];

impl Family {
    /// A module, as text. Its export `main(rounds)` returns a checksum. A round takes about as
    /// long at either size.
    pub fn generate(&self, seed: u64, size: Size) -> String {
        let mut module = Module::default();
        (self.write)(&mut module, &mut Rng::with_seed(seed), size.scale());
        module.finish()
    }
}

/// Adds `main`, which repeats `pass` more often for a program whose passes are shorter.
fn write_main(module: &mut Module, passes_per_round: u32, pass: impl FnOnce(&mut Body)) {
    module.function("main", &["rounds"], |body| {
        body.count("pass", var("rounds") * passes_per_round, pass);
    });
}

fn random_bytes(rng: &mut Rng, count: u32) -> impl Iterator<Item = u8> {
    (0..count).map(|_| rng.u8(..))
}

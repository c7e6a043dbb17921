//! Runs a module and writes down all that an embedder could see.

use std::hash::{DefaultHasher, Hash, Hasher};
use wasmtime::error::Result;
use wasmtime::{
    Config, Engine, Extern, Instance, Module, Store, StoreLimits, StoreLimitsBuilder, Trap, Val,
    ValType, WasmBacktrace,
};

const PAGE: u64 = 1 << 16;

/// Arguments for integer parameters. As pointers into a memory of one page they are apart,
/// equal, overlapping, and then ever closer to its end and to a wrap.
const ARGUMENTS: [[u64; 3]; 8] = [
    [256, 512, 3],
    [256, 256, 256],
    [258, 256, 263],
    [PAGE - 1024, 64, PAGE - 1060],
    [PAGE - 40, 300, 1],
    [128, PAGE - 13, 130],
    [PAGE - 5, PAGE - 64, PAGE],
    [0, u64::MAX - 7, 8],
];

/// What a module did, as one line for each result, trap, memory and global.
#[derive(Debug, Default)]
pub struct Observation(Vec<String>);

impl Observation {
    /// The first line in which `ours` differs, with the call that led to it.
    pub fn difference(&self, ours: &Self) -> Option<String> {
        let longest = self.0.len().max(ours.0.len());
        let at = (0..longest).find(|&at| self.0.get(at) != ours.0.get(at))?;
        let call = self.0.iter().take(at).rfind(|line| line.starts_with("call"));
        let [call, stock, ours] = [call, self.0.get(at), ours.0.get(at)]
            .map(|line| line.map_or("nothing", String::as_str));
        Some(format!("after {call}\n  stock: {stock}\n  ours:  {ours}"))
    }
}

/// Calls each exported function several times. Gives `None` if one overflows the stack.
pub fn observe(config: &Config, wasm: &[u8]) -> Result<Option<Observation>> {
    let engine = Engine::new(config)?;
    let module = Module::new(&engine, wasm)?;
    let limits = StoreLimitsBuilder::new().memory_size(1 << 22).table_elements(1 << 12).build();
    let mut run = Run { store: Store::new(&engine, limits), seen: Observation::default() };
    run.store.limiter(|limits| limits);
    run.store.set_epoch_deadline(1);
    Ok(run.everything(&module).map(|()| run.seen))
}

struct Run {
    store: Store<StoreLimits>,
    seen: Observation,
}

impl Run {
    fn everything(&mut self, module: &Module) -> Option<()> {
        self.refuel();
        let instance = match Instance::new(&mut self.store, module, &[]) {
            Ok(instance) => instance,
            Err(error) => return self.note_error(&error),
        };
        let exports = instance.exports(&mut self.store);
        let exports: Vec<_> = exports.map(|it| (it.name().to_owned(), it.into_extern())).collect();
        for integers in ARGUMENTS {
            for (name, export) in &exports {
                if let Extern::Func(func) = export {
                    self.call(name, func, integers)?;
                    exports.iter().for_each(|(name, export)| self.note_state(name, export));
                }
            }
        }
        Some(())
    }

    /// Fuel at a trap is approximate, so each call starts with the same amount.
    fn refuel(&mut self) {
        if self.store.get_fuel().is_ok() {
            self.store.set_fuel(1 << 24).expect("fuel is on");
        }
    }

    fn call(&mut self, name: &str, func: &wasmtime::Func, integers: [u64; 3]) -> Option<()> {
        let ty = func.ty(&self.store);
        let args = ty.params().zip(integers.into_iter().cycle()).map(|(ty, integer)| match ty {
            ValType::I32 => Some(Val::I32(integer as i32)),
            ValType::I64 => Some(Val::I64(integer as i64)),
            _ => Val::default_for_ty(&ty),
        });
        let Some(args) = args.collect::<Option<Vec<_>>>() else { return Some(()) };
        self.seen.0.push(format!("call {name:?} {}", show_all(&args)));
        self.refuel();
        let mut results = vec![Val::null_any_ref(); ty.results().len()];
        if let Err(error) = func.call(&mut self.store, &args, &mut results) {
            return self.note_error(&error);
        }
        self.seen.0.push(format!("returned {}", show_all(&results)));
        self.seen.0.extend(self.store.get_fuel().map(|fuel| format!("fuel {fuel}")));
        Some(())
    }

    fn note_error(&mut self, error: &wasmtime::Error) -> Option<()> {
        let cause = match error.downcast_ref::<Trap>() {
            Some(Trap::StackOverflow) => return None,
            Some(trap) => trap.to_string(),
            None => error.root_cause().to_string(),
        };
        let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
        let functions: Vec<_> = frames.iter().map(|frame| frame.func_index()).collect();
        self.seen.0.push(format!("{cause}, in the functions {functions:?}"));
        self.store.take_pending_exception();
        Some(())
    }

    fn note_state(&mut self, name: &str, export: &Extern) {
        let state = match export {
            Extern::Global(global) => show(&global.get(&mut self.store)),
            Extern::Memory(memory) => digest(memory.data(&self.store)),
            Extern::SharedMemory(memory) => {
                let cells = memory.data();
                // SAFETY: no other thread has this memory, and the guest is not running.
                digest(unsafe { std::slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) })
            }
            Extern::Table(table) => {
                let elements = (0..).map_while(|index| table.get(&mut self.store, index));
                let nulls: Vec<_> = elements.map(|element| element.is_null().into()).collect();
                digest(&nulls)
            }
            Extern::Func(_) | Extern::Tag(_) => return,
        };
        self.seen.0.push(format!("{name:?} holds {state}"));
    }
}

/// The length, and a hash of the blocks that are not all zeros, as most are.
fn digest(bytes: &[u8]) -> String {
    const BLOCK: [u8; 256] = [0; 256];
    let mut hasher = DefaultHasher::new();
    let blocks = bytes.chunks(BLOCK.len()).enumerate();
    blocks.filter(|(_, block)| *block != BLOCK).for_each(|block| block.hash(&mut hasher));
    format!("{} bytes that hash to {:016x}", bytes.len(), hasher.finish())
}

fn show_all(values: &[Val]) -> String {
    format!("[{}]", values.iter().map(show).collect::<Vec<_>>().join(", "))
}

fn show(value: &Val) -> String {
    match value.ref_() {
        Some(reference) if reference.is_null() => "null".into(),
        Some(_) => "a reference".into(),
        None => format!("{value:?}"),
    }
}

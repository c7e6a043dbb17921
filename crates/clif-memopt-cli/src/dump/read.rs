//! Turns a dump's lines and functions into the calls that they stand for.

use super::lines::{self, Interface, Line, Run};
use super::names::Names;
use super::{Body, Call, Dump};
use crate::facts;
use crate::input::{Parsed, Source};
use crate::setup::Recorded;
use anyhow::{Context, Result, anyhow, bail, ensure};
use clif_memopt::{Emit, Facts, Symbol};
use cranelift_codegen::ir::{Function, InstructionData, Opcode, UserExternalName};
use cranelift_module::{FuncId, Linkage};
use std::mem;
use std::path::PathBuf;

/// The version of the format that we read.
const VERSION: u32 = 1;
/// A dump may claim this many unused entities, and a few more for each of its bytes.
const SPARE_ENTITIES: usize = 8_000_000;

/// Reads the file as a dump, if it says that it is one, and gives `functions` their names.
pub(crate) fn read(source: &Source, functions: &mut [Parsed]) -> Result<Option<Dump>> {
    let lines = (1..).zip(source.text.lines());
    let lines =
        lines.filter_map(|(number, text)| Some((number, text.trim().strip_prefix(";!")?.trim())));
    let mut lines = lines.peekable();
    let is_first = |text: &str| text.split_once('=').is_some_and(|it| it.0.trim() == "dump");
    let Some((number, first)) = lines.next_if(|it| is_first(it.1)) else { return Ok(None) };
    let mut reader = Reader::new(first, source).map_err(|error| source.error(number, error))?;

    for parsed in functions.iter() {
        while let Some((number, text)) = lines.next_if(|it| it.0 < parsed.line) {
            reader.line(number, text).map_err(|error| source.error(number, error))?;
        }
        reader.function(&parsed.func).map_err(|error| source.error(parsed.line, error))?;
    }
    for (number, text) in lines {
        reader.line(number, text).map_err(|error| source.error(number, error))?;
    }
    if let Some(parsed) = functions.get(reader.taken) {
        bail!(source.error(parsed.line, "no `;! run` line follows this; is the dump cut short?"));
    }

    let dump = reader.dump;
    let own_names = dump.names.of_definitions(dump.bodies.iter().map(|it| &it.symbol));
    for ((parsed, body), name) in functions.iter_mut().zip(&dump.bodies).zip(own_names) {
        dump.names.apply(&mut parsed.func, &name);
        parsed.linkage = match (body.emit, dump.names.function(&body.symbol)) {
            (Emit::Never, _) => Linkage::Import,
            (_, Some(declared)) => declared.linkage,
            (Emit::IfReached, _) => Linkage::Local,
            _ if body.is_final => Linkage::Export,
            _ => Linkage::Preemptible,
        };
    }
    Ok(Some(dump))
}

struct Reader {
    dump: Dump,
    /// The `body` line that waits for its function.
    next: Option<lines::Body>,
    /// How many bodies the `run` lines have taken.
    taken: usize,
    spare_entities: usize,
}

impl Reader {
    fn new(first: &str, source: &Source) -> Result<Self> {
        // The version comes first: a newer line may have keys that we would call unknown.
        let table: toml::Table = parse(first)?;
        let version = table.get("dump").and_then(|it| it.get("version")?.as_integer());
        ensure!(
            version == Some(VERSION.into()),
            "this memopt reads version {VERSION} of the dump format"
        );
        let Line::Dump { of: interface, version: VERSION } = parse(first)? else {
            bail!("expected `dump`");
        };
        let dump =
            Dump { interface, calls: Vec::new(), bodies: Vec::new(), names: Names::default() };
        Ok(Self {
            dump,
            next: None,
            taken: 0,
            spare_entities: SPARE_ENTITIES + 4 * source.text.len(),
        })
    }

    fn line(&mut self, number: usize, text: &str) -> Result<()> {
        if let Some(key) = text.strip_prefix("facts.") {
            let Some((_, Call::Configure(recorded))) = self.dump.calls.last_mut() else {
                bail!("`facts` must follow `options`");
            };
            recorded.facts = facts::add_line(mem::take(&mut recorded.facts), key)?;
            return Ok(());
        }
        let (is_module, names) = (self.dump.interface == Interface::Module, &mut self.dump.names);
        let call = match parse(text)? {
            Line::Options(lines::Words { settings }) => {
                let add = |facts, name: &PathBuf| Some(facts::preset(name)?(facts));
                let facts = settings.facts.iter().try_fold(Facts::default(), add);
                let facts = facts.context("in a dump, `--facts` takes only presets")?;
                Call::Configure(Box::new(Recorded { settings, facts }))
            }
            Line::Body(body) => {
                self.next = Some(body);
                return Ok(());
            }
            Line::Run(run) => self.run(run)?,
            Line::OtherTarget(true) => {
                bail!("the target or its settings changed here, and a dump can have only one")
            }
            Line::Refuel(true) if !is_module => Call::Refuel,
            Line::Bind { id, name } if !is_module => {
                names.bind(id.0.clone(), &name);
                Call::Bind(id.0, name)
            }
            Line::Function(it) if is_module => Call::DeclareFunction(names.declare_function(it)?),
            Line::Data(it) if is_module => Call::DeclareData(names.declare_data(it)?),
            Line::Contents(it) if is_module => {
                let (id, data) = names.description(it)?;
                Call::DefineData(id, Box::new(data))
            }
            Line::Describe { id, facts } if is_module => {
                Call::Describe(function_id(id)?, Box::new(facts.build()?))
            }
            Line::Keep(id) if is_module => Call::Keep(function_id(id)?),
            _ => bail!("this line does not belong here"),
        };
        self.dump.calls.push((number, call));
        Ok(())
    }

    fn run(&mut self, run: Run) -> Result<Call> {
        let bodies = mem::replace(&mut self.taken, self.dump.bodies.len())..self.dump.bodies.len();
        let is_module = self.dump.interface == Interface::Module;
        ensure!(is_module || matches!(run, Run::Function | Run::Batch), "only a module does this");
        Ok(Call::Run(run, bodies))
    }

    fn function(&mut self, func: &Function) -> Result<()> {
        let line =
            self.next.take().context("in a dump, a `;! body` line precedes each function")?;
        let symbol = line.of.0;
        if self.dump.interface == Interface::Module {
            self.dump
                .names
                .function(&symbol)
                .with_context(|| format!("{symbol} is not declared"))?;
        }
        let mut func = func.clone();
        self.pad(&mut func, line.entities)?;
        if line.value_labels {
            func.dfg.collect_debug_info();
        }
        let emit = match line.emit {
            None => Emit::Always,
            Some(lines::Emit::IfReached) => Emit::IfReached,
            Some(lines::Emit::Never) => Emit::Never,
        };
        let facts = line.facts.map(|it| it.build()).transpose()?;
        self.dump.bodies.push(Body { func, symbol, is_final: !line.replaceable, emit, facts });
        Ok(())
    }

    /// Restores the unused entities, so that budgets and new entities' numbers come out the same.
    fn pad(&mut self, func: &mut Function, counts: [usize; 3]) -> Result<()> {
        let dfg = &mut func.dfg;
        let present = [dfg.num_insts(), dfg.num_values(), dfg.num_blocks()];
        let [insts, values, blocks] = [0, 1, 2].map(|it| counts[it].saturating_sub(present[it]));
        let left =
            [insts, values, blocks].into_iter().try_fold(self.spare_entities, usize::checked_sub);
        self.spare_entities = left.context("`entities` is too large for a file of this size")?;
        (0..insts)
            .for_each(|_| _ = dfg.make_inst(InstructionData::NullAry { opcode: Opcode::Nop }));
        (0..values).for_each(|_| dfg.make_invalid_value_for_parser());
        (0..blocks).for_each(|_| _ = dfg.make_block());
        Ok(())
    }
}

fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| anyhow!("{}", error.message().trim_end()))
}

/// A function may be kept or described before the dump has had cause to declare it.
fn function_id(number: u32) -> Result<FuncId> {
    let symbol = Symbol::from(UserExternalName::new(0, number));
    ensure!((number as usize) < SPARE_ENTITIES, "no module has a function {symbol}");
    Ok(FuncId::from_u32(number))
}

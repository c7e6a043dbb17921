//! Dumps: the record of what an embedder gave the library, which we give it again.

mod lines;
mod names;
mod read;
mod recorder;
mod replay;

pub(crate) use read::read;

use crate::setup::Recorded;
use anyhow::Result;
use clap::Parser;
use clif_memopt::facts::FunctionFacts;
use clif_memopt::{Emit, ReadableWriter, Symbol};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, UserExternalName};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleRelocTarget,
};
use lines::{DataDeclaration, FunctionDeclaration, Interface, Run};
use std::collections::HashSet;
use std::ops::Range;
use std::{mem, slice};

pub(crate) struct Dump {
    interface: Interface,
    /// Each with its line.
    calls: Vec<(usize, Call)>,
    /// In the order of the file's functions.
    bodies: Vec<Body>,
    pub names: names::Names,
}

enum Call {
    Configure(Box<Recorded>),
    Refuel,
    Bind(UserExternalName, String),
    DeclareFunction(FunctionDeclaration),
    DeclareData(DataDeclaration),
    DefineData(DataId, Box<DataDescription>),
    Describe(FuncId, Box<FunctionFacts>),
    Keep(FuncId),
    /// Takes these bodies.
    Run(Run, Range<usize>),
}

/// A function as the library was given it.
struct Body {
    func: Function,
    symbol: Symbol,
    is_final: bool,
    emit: Emit,
    facts: Option<FunctionFacts>,
}

impl Dump {
    /// Prints what became of body `index` as the embedder would, with its name in a comment.
    pub(crate) fn print(&self, index: usize, mut func: Function) -> String {
        self.names.restore_numbers(&mut func);
        let name = mem::replace(&mut func.name, self.bodies[index].func.name.clone());
        let note = name.to_string();
        let has_note = |entity| entity == AnyEntity::Function && name != func.name;
        ReadableWriter::print_with_notes(&func, &|it| {
            if has_note(it) { slice::from_ref(&note) } else { &[] }
        })
    }

    /// The last configuration, with the facts about numbers given for their names too.
    pub(crate) fn for_named_functions(&self) -> Recorded {
        let calls = || self.calls.iter().map(|it| &it.1);
        let last = calls().rev().find_map(|it| match it {
            Call::Configure(recorded) => Some(Recorded::clone(recorded)),
            _ => None,
        });
        let Recorded { settings, mut facts } = last.unwrap_or_else(|| Recorded {
            settings: lines::Words::parse_from([""; 0]).settings,
            facts: Default::default(),
        });
        for call in calls() {
            if let Call::Describe(id, described) = call {
                facts = facts.function(*id, FunctionFacts::clone(described));
            }
        }
        for body in &self.bodies {
            let is_alone = || self.bodies.iter().filter(|it| it.symbol == body.symbol).count() == 1;
            if let Some(own) = body.facts.clone().filter(|_| is_alone()) {
                facts = facts.function(body.symbol.clone(), own);
            }
        }
        for (user, name) in self.names.all() {
            let number = Symbol::from(user.clone());
            if let Some(function) = facts.of(&number).cloned() {
                facts = facts.function(name, function);
            }
            if let Some(bytes) = facts.constant_bytes(&number).map(Vec::from) {
                facts = facts.constant(name, bytes);
            }
        }
        Recorded { settings, facts }
    }

    /// Adds the data and the imports to a module in which the compiled functions are declared.
    pub(crate) fn define_data(&self, module: &mut dyn Module) -> Result<()> {
        let definitions = self.calls.iter().filter_map(|(_, call)| match call {
            Call::DefineData(id, data) => Some((id.as_u32(), data)),
            _ => None,
        });
        let defined: HashSet<_> = definitions.clone().map(|it| it.0).collect();
        // What the dump does not define must come from elsewhere.
        let undefined =
            |linkage| if linkage == Linkage::Preemptible { linkage } else { Linkage::Import };
        let mut data_ids = Vec::new();
        for it in &self.names.data {
            let symbol = self.names.symbol(&UserExternalName::new(1, it.id));
            let linkage = if defined.contains(&it.id) { it.linkage } else { undefined(it.linkage) };
            data_ids.push(module.declare_data(&symbol, linkage, it.writable, it.tls)?);
        }
        let declare = |module: &mut dyn Module, it: &FunctionDeclaration| -> Result<FuncId> {
            let symbol = self.names.symbol(&UserExternalName::new(0, it.id));
            Ok(match module.get_name(&symbol) {
                Some(FuncOrDataId::Func(id)) => id,
                _ => module.declare_function(&symbol, undefined(it.linkage), &it.signature.0)?,
            })
        };
        for weak in self.names.functions.iter().filter(|it| it.linkage == Linkage::Preemptible) {
            declare(module, weak)?;
        }
        for (id, data) in definitions {
            let mut data = DataDescription::clone(data);
            for target in data.function_decls.values_mut().chain(data.data_decls.values_mut()) {
                let ModuleRelocTarget::User { namespace, index } = *target else { continue };
                *target = match namespace {
                    0 => declare(module, &self.names.functions[index as usize])?.into(),
                    _ => data_ids[index as usize].into(),
                };
            }
            module.define_data(data_ids[id as usize], &data)?;
        }
        Ok(())
    }
}

//! Prints CLIF that Cranelift's reader takes back. Cranelift's own writer drops the flags of
//! `atomic_rmw` and `atomic_cas` and the names of data such as `u1:4`, and it spells dynamic
//! vector types in a way that cannot be read.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, Function, GlobalValueData, Inst, InstructionData, Value};
use cranelift_codegen::write::{FuncWriter, PlainWriter, decorate_function};
use std::collections::HashMap;
use std::fmt::{self, Write};

/// Comments, each printed on its own line below the entity that it is about.
pub(crate) type Notes = HashMap<AnyEntity, Vec<String>>;

pub(crate) fn function(func: &Function, notes: &Notes) -> String {
    let mut text = String::new();
    decorate_function(&mut Writer { notes }, &mut text, func).expect("a string takes any text");
    text
}

struct Writer<'a> {
    notes: &'a Notes,
}

impl Writer<'_> {
    fn write_notes(&self, w: &mut dyn Write, entity: AnyEntity, indent: usize) -> fmt::Result {
        let mut notes = self.notes.get(&entity).into_iter().flatten();
        notes.try_for_each(|note| writeln!(w, "{:indent$}; {note}", ""))
    }
}

impl FuncWriter for Writer<'_> {
    fn write_preamble(&mut self, w: &mut dyn Write, func: &Function) -> Result<bool, fmt::Error> {
        self.write_notes(w, AnyEntity::Function, 4)?;
        for (name, ty) in &func.dfg.dynamic_types {
            writeln!(w, "    {name} = {}*{}", ty.base_vector_ty, ty.dynamic_scale)?;
        }
        self.super_preamble(w, func)
    }

    fn write_entity_definition(
        &mut self,
        w: &mut dyn Write,
        func: &Function,
        entity: AnyEntity,
        value: &dyn fmt::Display,
    ) -> fmt::Result {
        let mut value = value.to_string();
        if let AnyEntity::GlobalValue(global) = entity
            && let GlobalValueData::Symbol { name, .. } = &func.global_values[global]
        {
            let [bare, full] = [None, Some(&func.params)].map(|it| name.display(it).to_string());
            value = value.replacen(&bare, &full, 1);
        }
        self.super_entity_definition(w, func, entity, &value)?;
        self.write_notes(w, entity, 4)
    }

    fn write_block_header(
        &mut self,
        w: &mut dyn Write,
        func: &Function,
        block: Block,
        indent: usize,
    ) -> fmt::Result {
        PlainWriter.write_block_header(w, func, block, indent)?;
        self.write_notes(w, block.into(), indent)
    }

    fn write_instruction(
        &mut self,
        w: &mut dyn Write,
        func: &Function,
        aliases: &SecondaryMap<Value, Vec<Value>>,
        inst: Inst,
        indent: usize,
    ) -> fmt::Result {
        let mut text = String::new();
        PlainWriter.write_instruction(&mut text, func, aliases, inst, indent)?;
        w.write_str(&repair(text, func, inst))?;
        self.write_notes(w, inst.into(), indent)
    }
}

fn repair(mut text: String, func: &Function, inst: Inst) -> String {
    let data = &func.dfg.insts[inst];
    if let InstructionData::AtomicRmw { flags, .. } | InstructionData::AtomicCas { flags, .. } =
        data
        && let Some(opcode) = text.find("atomic_")
        && let Some(length) = text[opcode..].find(' ')
    {
        text.insert_str(opcode + length, &func.dfg.mem_flags[*flags].to_string());
    }
    for (name, ty) in &func.dfg.dynamic_types {
        if let Some(concrete) = ty.concrete() {
            text = text.replace(&format!(".{concrete}"), &format!(".{name}"));
        }
    }
    text
}

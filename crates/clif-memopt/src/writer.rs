//! Prints CLIF that Cranelift's reader takes back.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Write};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, Function, GlobalValueData, Inst, InstructionData, Value};
use cranelift_codegen::write::{FuncWriter, PlainWriter, decorate_function};
use cranelift_entity::SecondaryMap;

/// Prints a function so that Cranelift's reader takes it back. `Function::display` drops the names
/// of data such as `u1:4` and, in some releases, the flags of `atomic_rmw` and `atomic_cas`, and
/// it spells dynamic vector types in a way that cannot be read.
pub struct ReadableWriter<'a> {
    notes: &'a dyn Fn(AnyEntity) -> &'a [String],
}

impl<'a> ReadableWriter<'a> {
    /// The function's text.
    pub fn print(func: &Function) -> String {
        ReadableWriter::print_with_notes(func, &|_| &[])
    }

    /// The function's text, with a line of comment below an entity for each of its `notes`.
    pub fn print_with_notes(
        func: &Function,
        notes: &'a dyn Fn(AnyEntity) -> &'a [String],
    ) -> String {
        let mut text = String::new();
        decorate_function(&mut Self { notes }, &mut text, func).expect("a string takes any text");
        text
    }

    fn write_notes(&self, w: &mut dyn Write, entity: AnyEntity, indent: usize) -> fmt::Result {
        let mut notes = (self.notes)(entity).iter().map(|note| note.replace(char::is_control, " "));
        notes.try_for_each(|note| writeln!(w, "{:indent$}; {note}", ""))
    }
}

impl FuncWriter for ReadableWriter<'_> {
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
        if let AnyEntity::AliasRegion(region) = entity {
            // CLIF's strings have no escapes.
            let region = &func.dfg.alias_regions[region];
            let description = region.description.replace(|c: char| c == '"' || c.is_control(), " ");
            value = format!("{} \"{description}\"", region.user_id);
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
        && let flags = func.dfg.mem_flags[*flags].to_string()
        && !text[opcode + length..].starts_with(&flags)
    {
        text.insert_str(opcode + length, &flags);
    }
    for (name, ty) in &func.dfg.dynamic_types {
        if let Some(concrete) = ty.concrete() {
            text = text.replace(&format!(".{concrete}"), &format!(".{name}"));
        }
    }
    text
}

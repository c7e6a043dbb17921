//! Compiles many versions of many modules into one object file.

use crate::generate::Program;
use crate::machine::symbol_of;
use crate::release::RelocTarget;
use crate::target::Target;
use anyhow::{Result, anyhow, bail};
use clif_memopt::Symbol;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Signature, TrapCode,
    types,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::{Context, MachTrap};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use object::write::{self, Relocation, StandardSection, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope, elf,
};

/// The name by which an entry calls its function.
const CALLEE: &str = "callee";

/// Not every release of Cranelift has its own writer of object files.
pub(super) struct Object {
    file: write::Object<'static>,
    /// The runtime's table of functions, with their traps.
    table: Vec<(SymbolId, Vec<MachTrap>)>,
    /// The kind of relocation that makes an address of 64 bits.
    absolute: u32,
}

/// The traps of the functions in the runtime's table.
pub(super) struct Traps(Vec<Vec<MachTrap>>);

impl Traps {
    pub(super) fn code_at(&self, function: usize, offset: u32) -> Option<TrapCode> {
        self.0.get(function)?.iter().find(|trap| trap.offset == offset).map(|trap| trap.code)
    }
}

impl Object {
    pub(super) fn new(target: Target) -> Self {
        let (architecture, absolute) = match target {
            Target::Aarch64 => (Architecture::Aarch64, elf::R_AARCH64_ABS64),
            _ => (Architecture::X86_64, elf::R_X86_64_64),
        };
        let mut file = write::Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
        file.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
        Self { file, table: Vec::new(), absolute }
    }

    fn symbol(&mut self, name: &str, kind: SymbolKind) -> SymbolId {
        self.file.symbol_id(name.as_bytes()).unwrap_or_else(|| {
            self.file.add_symbol(write::Symbol {
                name: name.into(),
                value: 0,
                size: 0,
                kind,
                scope: SymbolScope::Dynamic,
                weak: false,
                section: SymbolSection::Undefined,
                flags: SymbolFlags::None,
            })
        })
    }

    /// Adds one version of a program. Gives the table index of each function's entry.
    pub(super) fn add(
        &mut self,
        program: &Program,
        functions: &[(&Function, &dyn TargetIsa)],
    ) -> Result<Vec<usize>> {
        // Each function is followed in the table by its entry.
        let first = self.table.len();
        let link = |symbol: Symbol| {
            let defined = functions.iter().position(|it| Symbol::from(&it.0.name) == symbol);
            match (defined, program.import_number(&symbol)) {
                (Some(index), _) => format!("function{}", first + 2 * index),
                (_, Some(number)) => format!("import{number}"),
                _ => symbol.to_string().trim_start_matches('%').to_lowercase(),
            }
        };
        let mut entries = Vec::new();
        for &(func, isa) in functions {
            self.define(func.clone(), isa, link)?;
            entries.push(self.table.len());
            self.define(entry(&func.signature, isa), isa, |symbol| {
                link(if symbol == CALLEE.into() { Symbol::from(&func.name) } else { symbol })
            })?;
        }
        Ok(entries)
    }

    fn define(
        &mut self,
        func: Function,
        isa: &dyn TargetIsa,
        link: impl Fn(Symbol) -> String,
    ) -> Result<()> {
        let mut context = Context::for_function(func);
        context
            .compile(isa, &mut Default::default())
            .map_err(|it| anyhow!("{}\n{}", it.inner, it.func))?;
        let buffer = &context.compiled_code().expect("it has just been compiled").buffer;
        let own = self.symbol(&format!("function{}", self.table.len()), SymbolKind::Text);
        let text = self.file.section_id(StandardSection::Text);
        let start = self.file.add_symbol_data(own, text, buffer.data(), 64);
        for it in buffer.relocs() {
            let RelocTarget::ExternalName(name) = &it.target else {
                bail!("a relocation has no name");
            };
            let symbol = self.symbol(&link(symbol_of(&context.func, name)), SymbolKind::Text);
            let (offset, addend) = (start + u64::from(it.offset), it.addend);
            let flags = RelocationFlags::Elf { r_type: self.elf_kind(it.kind)? };
            self.file.add_relocation(text, Relocation { offset, symbol, addend, flags })?;
        }
        self.table.push((own, buffer.traps().to_vec()));
        Ok(())
    }

    fn elf_kind(&self, kind: Reloc) -> Result<u32> {
        Ok(match kind {
            Reloc::Abs8 => self.absolute,
            Reloc::X86PCRel4 => elf::R_X86_64_PC32,
            Reloc::X86CallPCRel4 | Reloc::X86CallPLTRel4 => elf::R_X86_64_PLT32,
            Reloc::X86GOTPCRel4 => elf::R_X86_64_GOTPCREL,
            Reloc::Arm64Call => elf::R_AARCH64_CALL26,
            Reloc::Aarch64AdrGotPage21 => elf::R_AARCH64_ADR_GOT_PAGE,
            Reloc::Aarch64Ld64GotLo12Nc => elf::R_AARCH64_LD64_GOT_LO12_NC,
            _ => bail!("the runner lacks the relocation {kind}"),
        })
    }

    pub(super) fn finish(mut self) -> Result<(Vec<u8>, Traps)> {
        let table = self.symbol("functions", SymbolKind::Data);
        let data = self.file.section_id(StandardSection::Data);
        let start = self.file.add_symbol_data(table, data, &vec![0; 8 * (self.table.len() + 1)], 8);
        let flags = RelocationFlags::Elf { r_type: self.absolute };
        for (offset, &(symbol, _)) in (start..).step_by(8).zip(&self.table) {
            self.file.add_relocation(data, Relocation { offset, symbol, addend: 0, flags })?;
        }
        Ok((self.file.write()?, Traps(self.table.into_iter().map(|it| it.1).collect())))
    }
}

/// A C function that takes the arguments from an array of words, and leaves the results there.
fn entry(signature: &Signature, isa: &dyn TargetIsa) -> Function {
    let mut func = Function::new();
    func.signature =
        Signature { params: vec![AbiParam::new(types::I64)], ..Signature::new(CallConv::SystemV) };
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut func, &mut context);
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    let (values, flags) = (builder.block_params(block)[0], MemFlagsData::trusted());
    let load = |(offset, param): (i32, &AbiParam)| {
        builder.ins().load(param.value_type, flags, values, offset)
    };
    let args: Vec<_> = (0..).step_by(8).zip(&signature.params).map(load).collect();
    // A caller from another compiler sees more of a narrow result's register.
    let mut signature = signature.clone();
    let narrow = signature.returns.iter_mut().filter(|it| it.value_type.bits() < 32);
    narrow.for_each(|result| *result = AbiParam::new(types::I32));
    let (name, signature) = (ExternalName::testcase(CALLEE), builder.import_signature(signature));
    let callee =
        builder.import_function(ExtFuncData { name, signature, colocated: true, patchable: false });
    let call = builder.ins().call(callee, &args);
    for (offset, result) in (0..).step_by(8).zip(builder.inst_results(call).to_vec()) {
        builder.ins().store(flags, result, values, offset);
    }
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(isa.frontend_config());
    func
}

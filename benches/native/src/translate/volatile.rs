//! Volatile accesses.

use super::Translator;
use super::memory::notrap;
use crate::llvm;
use anyhow::{Result, ensure};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData};

/// Whether volatile accesses get clif-memopt's mark. Code that goes straight to Cranelift must not
/// have it: the mark is an alias region, and a plain load would miss a marked store.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Volatile {
    Marked,
    Unmarked,
}

impl Translator<'_> {
    pub(super) fn mark_volatile(&mut self, flags: MemFlagsData) -> MemFlagsData {
        match self.volatile {
            Volatile::Marked => clif_memopt::volatile(self.builder.func, flags),
            Volatile::Unmarked => flags,
        }
    }

    /// A volatile `memcpy` or `memset`. It is a loop over bytes, since a libcall cannot be marked.
    pub(super) fn volatile_bytes(&mut self, name: &str, arguments: &[llvm::Value]) -> Result<()> {
        ensure!(name != "memmove", "a volatile memmove");
        let (to, source) = (self.value(arguments[0])?, self.value(arguments[1])?);
        let (size, flags) = (self.resized(arguments[2], I64, false)?, self.mark_volatile(notrap()));
        let builder = &mut self.builder;
        let (body, done) = (builder.create_block(), builder.create_block());
        let (index, zero) = (builder.append_block_param(body, I64), builder.ins().iconst(I64, 0));
        builder.ins().brif(size, body, &[zero.into()], done, &[]);

        builder.switch_to_block(body);
        let byte = if name == "memset" {
            source
        } else {
            let address = builder.ins().iadd(source, index);
            builder.ins().load(I8, flags, address, 0)
        };
        let address = builder.ins().iadd(to, index);
        builder.ins().store(flags, byte, address, 0);
        let next = builder.ins().iadd_imm_u(index, 1);
        let goes_on = builder.ins().icmp(IntCC::NotEqual, next, size);
        builder.ins().brif(goes_on, body, &[next.into()], done, &[]);
        builder.switch_to_block(done);
        Ok(())
    }
}

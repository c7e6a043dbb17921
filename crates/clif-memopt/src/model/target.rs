//! What is cheap on each target.

use super::release;
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::settings::{OptLevel, Value};
use target_lexicon::{Architecture, Endianness, PointerWidth};

/// A 64-bit little-endian target with 16-byte vectors and cheap unaligned accesses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) is_x64: bool,
    /// How the C library is called.
    pub(crate) convention: CallConv,
    /// The longest copy that is expanded inline. All of a move is held in registers at once.
    pub(crate) inline_copy_bytes: u32,
    /// The longest fill that is expanded inline.
    pub(crate) inline_fill_bytes: u32,
    /// How many integer registers, and how many float ones, hold values.
    pub(crate) registers: [u32; 2],
    /// How many of those a call preserves.
    pub(crate) preserved_registers: [u32; 2],
    /// Whether atomic updates are aarch64's loops, for want of LSE.
    pub(crate) has_atomic_loops: bool,
    /// Whether work may be moved out of loops.
    pub(crate) licm: bool,
    /// Whether Cranelift will run its own optimizer afterwards.
    pub(crate) egraph: bool,
    /// Whether the embedder lets Cranelift merge and remove accesses.
    pub(crate) alias_analysis: bool,
}

impl Target {
    pub(crate) fn of(isa: &dyn TargetIsa) -> Option<Self> {
        let triple = isa.triple();
        let is_x64 = match triple.architecture {
            Architecture::X86_64 => true,
            Architecture::Aarch64(_) => false,
            _ => return None,
        };
        let is_usual = triple.endianness() == Ok(Endianness::Little)
            && triple.pointer_width() == Ok(PointerWidth::U64);
        let is_lse = |flag: &Value| flag.name == "has_lse" && flag.as_bool() == Some(true);
        let egraph = isa.flags().opt_level() != OptLevel::None;
        is_usual.then(|| Self {
            is_x64,
            convention: CallConv::for_libcall(isa.flags(), isa.default_call_conv()),
            // Cranelift never pairs aarch64 accesses, so its libc wins sooner.
            inline_copy_bytes: if is_x64 { 192 } else { 128 },
            inline_fill_bytes: 256,
            registers: if is_x64 { [14, 16] } else { [26, 32] },
            preserved_registers: if is_x64 { [5, 0] } else { [10, 8] },
            has_atomic_loops: !is_x64 && !isa.isa_flags().iter().any(is_lse),
            licm: release::allows_licm(isa.flags()),
            egraph,
            alias_analysis: egraph && isa.flags().enable_alias_analysis(),
        })
    }
}

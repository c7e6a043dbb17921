//! The changes that make a module fit for a fair comparison.

use super::value::attribute_kind;
use super::{Module, Position, Value};
use llvm_sys::LLVMOpcode::*;
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMAttributeRef;
use std::collections::BTreeMap;
use std::ptr::null_mut;

/// Attributes that promise something for which CLIF has no notation.
const PROMISES: &str = "allocalign allockind allocptr allocsize captures dead_on_return \
    dead_on_unwind dereferenceable dereferenceable_or_null initializes memory mustprogress noalias \
    nocallback nofpclass nofree nonnull norecurse nosync noundef range readnone readonly returned \
    speculatable willreturn writable writeonly";

/// Intrinsics that only pass on such promises.
const HINTS: [&str; 3] = ["llvm.assume", "llvm.lifetime.", "llvm.experimental.noalias."];

impl Module {
    /// Renames symbols, such as `.str.1`, that CLIF's text cannot spell.
    pub(crate) fn simplify_names(&self) {
        for (serial, global) in self.functions().chain(self.variables()).enumerate() {
            let name = global.name();
            let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
            if !global.is_declaration() && (name.is_empty() || !name.chars().all(is_plain)) {
                let name = format!("_{serial}_{}", name.replace(|c| !is_plain(c), "_"));
                unsafe { LLVMSetValueName2(global.0, name.as_ptr().cast(), name.len()) };
            }
        }
    }

    /// Lets LLVM's back end use the instructions of `cpu`.
    pub(crate) fn retarget(&self, cpu: &str) {
        let key = "target-cpu";
        unsafe {
            let context = LLVMGetModuleContext(self.0);
            let (lengths, texts) =
                ([key, cpu].map(|it| it.len() as u32), [key, cpu].map(str::as_ptr));
            let attribute = LLVMCreateStringAttribute(
                context,
                texts[0].cast(),
                lengths[0],
                texts[1].cast(),
                lengths[1],
            );
            for function in self.definitions() {
                LLVMAddAttributeAtIndex(function.0, Position::Function.index(), attribute);
            }
        }
    }

    /// Forbids inlining between the functions named in `apart` and the others.
    pub(crate) fn keep_apart<T>(&self, apart: &BTreeMap<String, T>) {
        let noinline = self.attribute("noinline");
        for function in self.definitions() {
            let is_apart = apart.contains_key(&function.name());
            for call in body(function).filter(|it| it.opcode() == LLVMCall) {
                if call.callee().is_function()
                    && apart.contains_key(&call.callee().name()) != is_apart
                {
                    let at = Position::Function.index();
                    unsafe {
                        LLVMRemoveCallSiteEnumAttribute(call.0, at, attribute_kind("alwaysinline"));
                        LLVMAddCallSiteAttribute(call.0, at, noinline);
                    }
                }
            }
        }
    }

    /// Removes the facts that CLIF cannot hold, so that LLVM's passes know what ours do.
    pub(crate) fn forget_facts(&self) {
        self.variables().for_each(|variable| unsafe { LLVMSetGlobalConstant(variable.0, 0) });
        let promises: Vec<u32> = PROMISES.split_whitespace().map(attribute_kind).collect();
        for function in self.functions().filter(|it| !it.name().starts_with("llvm.")) {
            forget_attributes(function, &promises);
            if function.is_declaration() {
                // Otherwise LLVM would know the C library's functions by their names.
                let nobuiltin = self.attribute("nobuiltin");
                unsafe {
                    LLVMAddAttributeAtIndex(function.0, Position::Function.index(), nobuiltin)
                };
            }
            // The verifier refuses this one once `allockind` has gone.
            let (at, key) = (Position::Function.index(), "alloc-variant-zeroed");
            unsafe {
                LLVMRemoveStringAttributeAtIndex(
                    function.0,
                    at,
                    key.as_ptr().cast(),
                    key.len() as u32,
                )
            };
            body(function).for_each(|instruction| forget_about(instruction, &promises));
        }
    }

    fn attribute(&self, name: &str) -> LLVMAttributeRef {
        unsafe { LLVMCreateEnumAttribute(LLVMGetModuleContext(self.0), attribute_kind(name), 0) }
    }
}

fn body(function: Value) -> impl Iterator<Item = Value> {
    function.blocks().flat_map(Value::instructions)
}

fn forget_attributes(owner: Value, kinds: &[u32]) {
    let remove = if owner.is_function() {
        LLVMRemoveEnumAttributeAtIndex
    } else {
        LLVMRemoveCallSiteEnumAttribute
    };
    let params = (0..owner.params().len()).map(Position::Param);
    for at in params.chain([Position::Function, Position::Result]) {
        kinds.iter().for_each(|&kind| unsafe { remove(owner.0, at.index(), kind) });
    }
}

fn forget_about(instruction: Value, promises: &[u32]) {
    let raw = instruction.0;
    unsafe {
        let mut count = 0;
        let metadata = LLVMInstructionGetAllMetadataOtherThanDebugLoc(raw, &mut count);
        for index in 0..count as u32 {
            LLVMSetMetadata(raw, LLVMValueMetadataEntriesGetKind(metadata, index), null_mut());
        }
        LLVMDisposeValueMetadataEntries(metadata);

        match instruction.opcode() {
            LLVMAdd | LLVMSub | LLVMMul | LLVMShl | LLVMTrunc => {
                LLVMSetNSW(raw, 0);
                LLVMSetNUW(raw, 0);
            }
            LLVMUDiv | LLVMSDiv | LLVMLShr | LLVMAShr => LLVMSetExact(raw, 0),
            LLVMZExt | LLVMUIToFP => LLVMSetNNeg(raw, 0),
            LLVMOr => LLVMSetIsDisjoint(raw, 0),
            LLVMICmp => LLVMSetICmpSameSign(raw, 0),
            LLVMGetElementPtr => LLVMGEPSetNoWrapFlags(raw, 0),
            LLVMCall if HINTS.iter().any(|hint| instruction.callee().name().starts_with(hint)) => {
                LLVMInstructionEraseFromParent(raw);
            }
            LLVMCall => forget_attributes(instruction, promises),
            _ => {}
        }
    }
}

//! A thin view of LLVM's IR, through its C API. All of this crate's unsafe code is here.
//!
//! Modules are never freed, so handles to their parts stay valid. As in the C API, a method that
//! concerns one kind of value or type must be called on that kind only.

mod edit;
mod types;
mod value;

pub(crate) use llvm_sys::{LLVMIntPredicate, LLVMOpcode, LLVMRealPredicate, LLVMValueKind};
pub(crate) use types::{Layout, Shape, Type};
pub(crate) use value::{Position, Value};

use anyhow::{Context, Result, bail, ensure};
use llvm_sys::bit_writer::LLVMWriteBitcodeToFile;
use llvm_sys::core::*;
use llvm_sys::ir_reader::LLVMParseIRInContext2;
use llvm_sys::prelude::*;
use llvm_sys::target::LLVMGetModuleDataLayout;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::null_mut;

/// A module, in a context of its own so that threads share nothing.
pub(crate) struct Module(LLVMModuleRef);

impl Module {
    /// Reads bitcode or text.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let (mut module, mut message) = (null_mut(), null_mut());
        unsafe {
            let (start, name) = (bytes.as_ptr().cast(), c"".as_ptr());
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(start, bytes.len(), name);
            let failed =
                LLVMParseIRInContext2(LLVMContextCreate(), buffer, &mut module, &mut message);
            LLVMDisposeMemoryBuffer(buffer);
            if failed != 0 {
                bail!("{}{}", path.display(), CStr::from_ptr(message).to_string_lossy());
            }
        }
        Ok(Self(module))
    }

    /// Writes bitcode.
    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let name = CString::new(path.as_os_str().as_encoded_bytes())?;
        let status = unsafe { LLVMWriteBitcodeToFile(self.0, name.as_ptr()) };
        ensure!(status == 0, "cannot write {}", path.display());
        Ok(())
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout(unsafe { LLVMGetModuleDataLayout(self.0) })
    }

    /// The functions, defined or only declared.
    pub(crate) fn functions(&self) -> impl Iterator<Item = Value> {
        list(unsafe { LLVMGetFirstFunction(self.0) }, LLVMGetNextFunction).map(Value)
    }

    /// The functions that have a body.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = Value> {
        self.functions().filter(|function| !function.is_declaration())
    }

    fn variables(&self) -> impl Iterator<Item = Value> {
        list(unsafe { LLVMGetFirstGlobal(self.0) }, LLVMGetNextGlobal).map(Value)
    }
}

/// Walks one of LLVM's linked lists. The item in hand may be removed from it.
fn list<T>(
    first: *mut T,
    next: unsafe extern "C" fn(*mut T) -> *mut T,
) -> impl Iterator<Item = *mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), move |&item| present(unsafe { next(item) }))
}

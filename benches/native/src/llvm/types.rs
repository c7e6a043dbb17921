//! LLVM's types and their layout.

use llvm_sys::LLVMTypeKind::*;
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{LLVMABISizeOfType, LLVMOffsetOfElement, LLVMTargetDataRef};

#[derive(Clone, Copy)]
pub(crate) struct Type(pub(super) LLVMTypeRef);

/// What a type is, as far as the translator cares.
pub(crate) enum Shape {
    Void,
    /// An integer of this many bits, or a pointer.
    Int(u32),
    Float,
    Double,
    Struct(Vec<Type>),
    Array(Type, u64),
    Other,
}

impl Type {
    pub(crate) fn shape(self) -> Shape {
        let ty = self.0;
        unsafe {
            match LLVMGetTypeKind(ty) {
                LLVMVoidTypeKind => Shape::Void,
                LLVMIntegerTypeKind => Shape::Int(LLVMGetIntTypeWidth(ty)),
                LLVMPointerTypeKind => Shape::Int(64),
                LLVMFloatTypeKind => Shape::Float,
                LLVMDoubleTypeKind => Shape::Double,
                LLVMStructTypeKind => {
                    let fields = 0..LLVMCountStructElementTypes(ty);
                    Shape::Struct(fields.map(|at| Self(LLVMStructGetTypeAtIndex(ty, at))).collect())
                }
                LLVMArrayTypeKind => {
                    Shape::Array(Self(LLVMGetElementType(ty)), LLVMGetArrayLength2(ty))
                }
                _ => Shape::Other,
            }
        }
    }

    /// A function type's result.
    pub(crate) fn result(self) -> Self {
        Self(unsafe { LLVMGetReturnType(self.0) })
    }

    /// Whether a function type takes further arguments.
    pub(crate) fn is_variadic(self) -> bool {
        unsafe { LLVMIsFunctionVarArg(self.0) != 0 }
    }
}

/// The target's sizes and offsets.
#[derive(Clone, Copy)]
pub(crate) struct Layout(pub(super) LLVMTargetDataRef);

impl Layout {
    /// The size in bytes, with the padding that follows it in an array.
    pub(crate) fn size(self, ty: Type) -> u64 {
        unsafe { LLVMABISizeOfType(self.0, ty.0) }
    }

    /// The offset of a struct's field.
    pub(crate) fn offset(self, ty: Type, field: usize) -> u64 {
        unsafe { LLVMOffsetOfElement(self.0, ty.0, field as u32) }
    }
}

//! Reading LLVM's values: functions, blocks, instructions and constants.

use super::{Type, list};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMAttributeReturnIndex, LLVMVisibility};
use llvm_sys::{LLVMIntPredicate, LLVMOpcode, LLVMRealPredicate, LLVMValueKind};
use std::ffi::CStr;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Value(pub(super) LLVMValueRef);

/// Where, on a function or a call, an attribute is.
#[derive(Clone, Copy)]
pub(crate) enum Position {
    Function,
    Result,
    Param(usize),
}

impl Position {
    pub(super) fn index(self) -> u32 {
        match self {
            Self::Function => LLVMAttributeFunctionIndex,
            Self::Result => LLVMAttributeReturnIndex,
            Self::Param(index) => index as u32 + 1,
        }
    }
}

pub(super) fn attribute_kind(name: &str) -> u32 {
    unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) }
}

/// Defines methods that each call one function and convert its result.
macro_rules! getters {
    ($($(#[$doc:meta])* $name:ident: $result:ty = $function:ident $(=> $convert:expr)?;)*) => {$(
        $(#[$doc])*
        pub(crate) fn $name(self) -> $result {
            $($convert)?(unsafe { $function(self.0) })
        }
    )*};
}

fn is_true(flag: LLVMBool) -> bool {
    flag != 0
}

#[allow(unused_parens, reason = "a getter without a conversion leaves them")]
impl Value {
    getters! {
        kind: LLVMValueKind = LLVMGetValueKind;
        ty: Type = LLVMTypeOf => Type;
        alignment: u32 = LLVMGetAlignment;
        is_atomic: bool = LLVMIsAtomic => is_true;
        /// Of a load or a store.
        is_volatile: bool = LLVMGetVolatile => is_true;
        is_declaration: bool = LLVMIsDeclaration => is_true;
        is_thread_local: bool = LLVMIsThreadLocal => is_true;
        int_predicate: LLVMIntPredicate = LLVMGetICmpPredicate;
        real_predicate: LLVMRealPredicate = LLVMGetFCmpPredicate;
        /// The type that an `alloca` makes room for.
        allocated_type: Type = LLVMGetAllocatedType => Type;
        /// The type that a `getelementptr` starts from.
        indexed_type: Type = LLVMGetGEPSourceElementType => Type;
        /// What a call calls.
        callee: Self = LLVMGetCalledValue => Self;
    }

    pub(crate) fn name(self) -> String {
        let mut length = 0;
        let start = unsafe { LLVMGetValueName2(self.0, &mut length) };
        String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start.cast(), length) }).into()
    }

    /// The operation of an instruction or a constant expression.
    pub(crate) fn opcode(self) -> LLVMOpcode {
        match self.kind() {
            LLVMValueKind::LLVMConstantExprValueKind => unsafe { LLVMGetConstOpcode(self.0) },
            _ => unsafe { LLVMGetInstructionOpcode(self.0) },
        }
    }

    pub(crate) fn operands(self) -> Vec<Self> {
        let count = unsafe { LLVMGetNumOperands(self.0) } as u32;
        (0..count).map(|at| Self(unsafe { LLVMGetOperand(self.0, at) })).collect()
    }

    /// The path of an `extractvalue` or `insertvalue`.
    pub(crate) fn indices(self) -> &'static [u32] {
        unsafe {
            std::slice::from_raw_parts(LLVMGetIndices(self.0), LLVMGetNumIndices(self.0) as _)
        }
    }

    /// The value of an integer constant of up to 128 bits, sign-extended.
    pub(crate) fn as_integer(self) -> Option<i128> {
        if self.kind() != LLVMValueKind::LLVMConstantIntValueKind {
            return None;
        }
        unsafe {
            if LLVMGetIntTypeWidth(self.ty().0) <= 64 {
                return Some(LLVMConstIntGetSExtValue(self.0).into());
            }
            // The C API gives wider constants only as text, such as `i128 -5`.
            let text = LLVMPrintValueToString(self.0);
            let value = CStr::from_ptr(text).to_string_lossy().rsplit(' ').next()?.parse().ok();
            LLVMDisposeMessage(text);
            value
        }
    }

    /// The value of a floating-point constant.
    pub(crate) fn as_real(self) -> f64 {
        unsafe { LLVMConstRealGetDouble(self.0, &mut 0) }
    }

    /// A member of a constant struct or array.
    pub(crate) fn member(self, index: usize) -> Self {
        Self(unsafe { LLVMGetAggregateElement(self.0, index as u32) })
    }

    /// Whether a global is sure to be defined in the same executable.
    pub(crate) fn is_colocated(self) -> bool {
        let visibility = unsafe { LLVMGetVisibility(self.0) };
        !self.is_declaration() || visibility == LLVMVisibility::LLVMHiddenVisibility
    }
}

/// Functions and calls.
impl Value {
    pub(super) fn is_function(self) -> bool {
        self.kind() == LLVMValueKind::LLVMFunctionValueKind
    }

    /// A function's parameters, or a call's arguments.
    pub(crate) fn params(self) -> Vec<Self> {
        if self.is_function() {
            return list(unsafe { LLVMGetFirstParam(self.0) }, LLVMGetNextParam)
                .map(Self)
                .collect();
        }
        self.operands()[..unsafe { LLVMGetNumArgOperands(self.0) } as usize].to_vec()
    }

    pub(crate) fn function_type(self) -> Type {
        let get =
            if self.is_function() { LLVMGlobalGetValueType } else { LLVMGetCalledFunctionType };
        Type(unsafe { get(self.0) })
    }

    pub(crate) fn has_c_convention(self) -> bool {
        let get =
            if self.is_function() { LLVMGetFunctionCallConv } else { LLVMGetInstructionCallConv };
        unsafe { get(self.0) == llvm_sys::LLVMCallConv::LLVMCCallConv as u32 }
    }

    /// A direct call also has its callee's attributes.
    fn attribute(self, at: Position, name: &str) -> Option<LLVMAttributeRef> {
        let (index, kind) = (at.index(), attribute_kind(name));
        let present = |attribute: LLVMAttributeRef| (!attribute.is_null()).then_some(attribute);
        if self.is_function() {
            return present(unsafe { LLVMGetEnumAttributeAtIndex(self.0, index, kind) });
        }
        let own = present(unsafe { LLVMGetCallSiteEnumAttribute(self.0, index, kind) });
        own.or_else(|| Some(self.callee()).filter(|it| it.is_function())?.attribute(at, name))
    }

    pub(crate) fn has_attribute(self, at: Position, name: &str) -> bool {
        self.attribute(at, name).is_some()
    }

    /// The type that is copied for a `byval` parameter.
    pub(crate) fn copied_type(self, at: Position) -> Option<Type> {
        self.attribute(at, "byval").map(|it| Type(unsafe { LLVMGetTypeAttributeValue(it) }))
    }
}

/// Blocks and control flow.
impl Value {
    fn of_block(block: LLVMBasicBlockRef) -> Self {
        Self(unsafe { LLVMBasicBlockAsValue(block) })
    }

    /// A function's blocks, the entry first.
    pub(crate) fn blocks(self) -> impl Iterator<Item = Self> {
        list(unsafe { LLVMGetFirstBasicBlock(self.0) }, LLVMGetNextBasicBlock).map(Self::of_block)
    }

    /// A block's instructions.
    pub(crate) fn instructions(self) -> impl Iterator<Item = Self> {
        let first = unsafe { LLVMGetFirstInstruction(LLVMValueAsBasicBlock(self.0)) };
        list(first, LLVMGetNextInstruction).map(Self)
    }

    /// The block that an instruction is in.
    pub(crate) fn parent(self) -> Self {
        Self::of_block(unsafe { LLVMGetInstructionParent(self.0) })
    }

    /// A block's last instruction.
    pub(crate) fn terminator(self) -> Self {
        Self(unsafe { LLVMGetBasicBlockTerminator(LLVMValueAsBasicBlock(self.0)) })
    }

    /// The blocks that a terminator goes to. A `switch` has its default first.
    pub(crate) fn successors(self) -> Vec<Self> {
        let all = 0..unsafe { LLVMGetNumSuccessors(self.0) };
        all.map(|at| Self::of_block(unsafe { LLVMGetSuccessor(self.0, at) })).collect()
    }

    /// The constant for which a `switch` goes to its successor `index`.
    pub(crate) fn case(self, index: usize) -> Self {
        Self(unsafe { LLVMGetSwitchCaseValue(self.0, index as u32) })
    }

    /// A `phi`'s value when control comes from `block`.
    pub(crate) fn incoming(self, block: Self) -> Option<Self> {
        let mut all = 0..unsafe { LLVMCountIncoming(self.0) };
        let at =
            all.find(|&at| Self::of_block(unsafe { LLVMGetIncomingBlock(self.0, at) }) == block);
        at.map(|at| Self(unsafe { LLVMGetIncomingValue(self.0, at) }))
    }
}

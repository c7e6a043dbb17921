//! Read-only data that a module has defined.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{
    ExternalName, Function, GlobalValue, GlobalValueData, Signature, UserExternalName,
};

/// The size of a relocated pointer on the targets that we optimize for.
const POINTER_BYTES: usize = 8;

pub(crate) struct ConstantData {
    /// What lies under a pointer means nothing.
    pub(crate) bytes: Box<[u8]>,
    /// By their offsets, in order.
    pub(crate) pointers: Vec<(usize, Pointee)>,
}

/// What a relocation points to.
#[cfg_attr(not(feature = "module"), expect(dead_code, reason = "only a module defines data"))]
pub(crate) enum Pointee {
    Function { name: UserExternalName, signature: Signature, colocated: bool },
    Data { name: UserExternalName, offset: i64 },
    Other,
}

impl ConstantData {
    /// The bytes in a range, unless the linker will choose any of them.
    pub(crate) fn bytes_in(&self, range: Range<usize>) -> Option<&[u8]> {
        let next = self.pointers.partition_point(|it| it.0 + POINTER_BYTES <= range.start);
        let is_clear = self.pointers.get(next).is_none_or(|it| it.0 >= range.end);
        self.bytes.get(range).filter(|_| is_clear)
    }

    /// The pointer that starts at `offset`, unless another overlaps it.
    pub(crate) fn pointer_at(&self, offset: i64) -> Option<&Pointee> {
        let offset = usize::try_from(offset).ok()?;
        let first = self.pointers.partition_point(|it| it.0 + POINTER_BYTES <= offset);
        let end = self.pointers.partition_point(|it| it.0 < offset + POINTER_BYTES);
        match &self.pointers[first..end] {
            [(start, pointee)] if *start == offset => Some(pointee),
            _ => None,
        }
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = &UserExternalName> {
        self.pointers.iter().filter_map(|it| match &it.1 {
            Pointee::Function { name, .. } => Some(name),
            _ => None,
        })
    }
}

/// The numbered data that a global value points into, and the offset there.
pub(crate) fn data_at(func: &Function, global: GlobalValue) -> Option<(UserExternalName, i64)> {
    match func.global_values[global] {
        GlobalValueData::Symbol { name: ExternalName::User(name), offset, tls: false, .. } => {
            Some((func.params.user_named_funcs().get(name)?.clone(), offset.bits()))
        }
        _ => None,
    }
}

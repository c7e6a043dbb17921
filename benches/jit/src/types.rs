//! The language's types and their layout. Every scalar is one word, so there is no padding.

use cranelift_codegen::ir::{self, types};
use std::fmt;
use std::rc::Rc;

pub(crate) const WORD: u32 = 8;
/// The largest type, in bytes. Any value may be put on the stack.
pub(crate) const MAX_SIZE: u32 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Unit,
    Int,
    Float,
    Bool,
    /// The type of `null()`, which any `Ref` accepts.
    Null,
    /// By name, since a struct may refer to itself.
    Ref(String),
    Array(Rc<Type>, u32),
    Struct(Rc<Struct>),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Struct {
    pub(crate) name: String,
    pub(crate) fields: Vec<Field>,
    pub(crate) size: u32,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) offset: u32,
}

impl Type {
    /// An array type, unless it is too large.
    pub(crate) fn array(element: Self, length: u64) -> Option<Self> {
        let length = u32::try_from(length).ok()?;
        let fits = element.size().max(1).checked_mul(length)? <= MAX_SIZE;
        fits.then(|| Self::Array(element.into(), length))
    }

    pub(crate) fn size(&self) -> u32 {
        match self {
            Self::Unit => 0,
            Self::Array(element, length) => element.size() * length,
            Self::Struct(definition) => definition.size,
            _ => WORD,
        }
    }

    pub(crate) fn is_aggregate(&self) -> bool {
        matches!(self, Self::Array(..) | Self::Struct(_))
    }

    /// The register type of a scalar, or of an aggregate's address.
    pub(crate) fn clif(&self) -> ir::Type {
        if *self == Self::Float { types::F64 } else { types::I64 }
    }

    /// Whether a value of type `other` can be stored in a place of this type.
    pub(crate) fn accepts(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Ref(_), Self::Null) => true,
            (Self::Array(a, m), Self::Array(b, n)) => m == n && a.accepts(b),
            _ => self == other,
        }
    }

    /// The offset of each reference in a value that starts at offset `start`.
    pub(crate) fn references(&self, start: u32) -> Vec<u32> {
        match self {
            Self::Ref(_) => vec![start],
            Self::Array(element, length) => {
                let (first, stride) = (element.references(start), element.size());
                first.iter().flat_map(|at| (0..*length).map(move |n| at + n * stride)).collect()
            }
            Self::Struct(definition) => definition
                .fields
                .iter()
                .flat_map(|it| it.ty.references(start + it.offset))
                .collect(),
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit => write!(f, "()"),
            Self::Int => write!(f, "usize"),
            Self::Float => write!(f, "f64"),
            Self::Bool => write!(f, "bool"),
            Self::Null => write!(f, "null"),
            Self::Ref(name) => write!(f, "Ref<{name}>"),
            Self::Array(element, length) => write!(f, "[{element}; {length}]"),
            Self::Struct(definition) => write!(f, "{}", definition.name),
        }
    }
}

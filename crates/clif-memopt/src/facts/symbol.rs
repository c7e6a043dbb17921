//! How facts refer to functions and data.

use alloc::string::String;
use core::fmt;
use core::hash::{Hash, Hasher};
use cranelift_codegen::ir::{UserExternalName, UserFuncName};

/// A function or a piece of data.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symbol {
    /// `%name` in CLIF text, or the name under which a `Module` declares it.
    Name(String),
    /// `u0:12` in CLIF text. A `FuncId` or `DataId` converts to this.
    User(UserExternalName),
    /// The constant address that a `call_indirect` goes to.
    Address(u64),
}

impl From<&str> for Symbol {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl From<UserExternalName> for Symbol {
    fn from(name: UserExternalName) -> Self {
        Self::User(name)
    }
}

impl From<&UserFuncName> for Symbol {
    fn from(name: &UserFuncName) -> Self {
        match name {
            UserFuncName::User(name) => Self::User(name.clone()),
            UserFuncName::Testcase(name) => Self::Name(String::from_utf8_lossy(name.raw()).into()),
        }
    }
}

#[cfg(feature = "module")]
impl From<cranelift_module::FuncId> for Symbol {
    fn from(id: cranelift_module::FuncId) -> Self {
        Self::User(UserExternalName::new(0, id.as_u32()))
    }
}

#[cfg(feature = "module")]
impl From<cranelift_module::DataId> for Symbol {
    fn from(id: cranelift_module::DataId) -> Self {
        Self::User(UserExternalName::new(1, id.as_u32()))
    }
}

impl Symbol {
    pub(crate) fn borrowed(&self) -> SymbolRef<'_> {
        match self {
            Self::Name(name) => SymbolRef::Name(name.as_bytes()),
            Self::User(name) => SymbolRef::User(name),
            Self::Address(address) => SymbolRef::Address(*address),
        }
    }
}

impl Hash for Symbol {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.borrowed().hash(state);
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.borrowed().fmt(f)
    }
}

/// A [`Symbol`] that can be looked up without copying its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SymbolRef<'a> {
    Name(&'a [u8]),
    User(&'a UserExternalName),
    Address(u64),
}

impl<'a> From<&'a UserFuncName> for SymbolRef<'a> {
    fn from(name: &'a UserFuncName) -> Self {
        match name {
            UserFuncName::User(name) => Self::User(name),
            UserFuncName::Testcase(name) => Self::Name(name.raw()),
        }
    }
}

impl From<SymbolRef<'_>> for Symbol {
    fn from(symbol: SymbolRef) -> Self {
        match symbol {
            SymbolRef::Name(name) => Self::Name(String::from_utf8_lossy(name).into()),
            SymbolRef::User(user) => Self::User(user.clone()),
            SymbolRef::Address(address) => Self::Address(address),
        }
    }
}

impl hashbrown::Equivalent<Symbol> for SymbolRef<'_> {
    fn equivalent(&self, symbol: &Symbol) -> bool {
        *self == symbol.borrowed()
    }
}

impl fmt::Display for SymbolRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "%{}", String::from_utf8_lossy(name)),
            Self::User(name) => write!(f, "{name}"),
            Self::Address(address) => write!(f, "{address:#x}"),
        }
    }
}

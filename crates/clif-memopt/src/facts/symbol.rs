//! How facts refer to functions and data.

use alloc::string::String;
use core::fmt;
use cranelift_codegen::ir::{UserExternalName, UserFuncName};

/// A function or a piece of data.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "%{name}"),
            Self::User(name) => write!(f, "{name}"),
            Self::Address(address) => write!(f, "{address:#x}"),
        }
    }
}

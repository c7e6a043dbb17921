//! Enums whose variants each have a name and a one-line summary.

macro_rules! named_enum {
    ($(#[$doc:meta])* $ty:ident { $($variant:ident $name:literal $summary:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $ty {
            $(#[doc = $summary] $variant,)*
        }

        impl $ty {
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// A short name, for command lines, tables and JSON.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// One line on what it does.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }
        }

        impl core::fmt::Display for $ty {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

pub(crate) use named_enum;

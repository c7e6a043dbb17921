//! The bits of a register above an `i8` or an `i16`.
//!
//! A load clears them, so a frontend that omits `uext` works with callees and callers that read 32
//! bits. The reference run finds the values that are clean for that reason. A replay knows of more
//! ways to be clean, and must pass a clean value in each of those places.

use super::Machine;
use super::value::{Val, ones};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, Opcode, Type, types};

/// An argument or a result: the number of its event, and its index there.
pub(crate) type Passed = (usize, usize);

pub(super) fn is_narrow(ty: Type) -> bool {
    matches!(ty, types::I8 | types::I16)
}

impl Machine<'_> {
    /// Applies a signature's extensions. Where it has one, nothing is owed to a load.
    pub(super) fn extend(&self, values: &mut [Val], params: &[AbiParam]) {
        for (value, param) in values.iter_mut().zip(params) {
            if param.extension != ArgumentExtension::None {
                value.is_clean = self.terms.heeds_extensions
                    && is_narrow(param.value_type)
                    && param.extension == ArgumentExtension::Uext;
            }
        }
    }

    /// Whether a narrow result of type `ty` is clean. The first operand has type `from`.
    pub(super) fn is_clean(&self, opcode: Opcode, ty: Type, from: Type, args: &[Val]) -> bool {
        use Opcode::*;
        match opcode {
            Load => true,
            Select | SelectSpectreGuard => args[2 - usize::from(args[0].bits != 0)].is_clean,
            _ if self.replay.is_none() => false,
            Iconst | Uextend | Uload8 | AtomicLoad | Extractlane => true,
            Ireduce => {
                args[0].bits & ones(32) & !ones(ty.bits()) == 0
                    && (args[0].is_clean || !is_narrow(from))
            }
            Band => args.iter().any(|it| it.is_clean),
            Bor | Bxor => args.iter().all(|it| it.is_clean),
            _ => false,
        }
    }

    /// Before the world sees these arguments or results.
    pub(super) fn note_clean(&mut self, values: &[Val]) {
        let time = self.time();
        let clean = values.iter().enumerate().filter(|(_, value)| value.is_clean);
        self.clean.extend(clean.map(|(index, _)| (time, index)));
    }
}

//! The machines for which programs are generated.

use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use std::sync::LazyLock;

/// A Linux machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// x86-64 with SSE 4.2, where a false `aligned` faults.
    X64,
    /// x86-64 with AVX2.
    X64Avx,
    /// aarch64.
    Aarch64,
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 3] = [Self::X64, Self::X64Avx, Self::Aarch64];

    /// The target at `opt_level=speed`, without the verifier.
    pub fn isa(self) -> OwnedTargetIsa {
        static ISAS: LazyLock<[OwnedTargetIsa; 3]> =
            LazyLock::new(|| Target::ALL.map(Target::build));
        ISAS[self as usize].clone()
    }

    /// Whether this machine runs the target's code without an emulator.
    pub fn is_host(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self == Self::X64Avx && !is_x86_feature_detected!("avx2") {
            return false;
        }
        self.architecture() == std::env::consts::ARCH
    }

    pub(crate) fn architecture(self) -> &'static str {
        if self == Self::Aarch64 { "aarch64" } else { "x86_64" }
    }

    /// The triple, and the preset of features.
    fn names(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::X64 => ("x86_64-unknown-linux-gnu", Some("nehalem")),
            Self::X64Avx => ("x86_64-unknown-linux-gnu", Some("haswell")),
            Self::Aarch64 => ("aarch64-unknown-linux-gnu", None),
        }
    }

    fn build(self) -> OwnedTargetIsa {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed").expect(KNOWN);
        flags.set("enable_verifier", "false").expect(KNOWN);
        for name in ["is_pic", "preserve_frame_pointers", "enable_llvm_abi_extensions"] {
            flags.enable(name).expect(KNOWN);
        }
        let (triple, preset) = self.names();
        let mut builder = isa::lookup_by_name(triple).expect(KNOWN);
        preset.into_iter().for_each(|preset| builder.enable(preset).expect(KNOWN));
        builder.finish(settings::Flags::new(flags)).expect(KNOWN)
    }
}

const KNOWN: &str = "Cranelift knows this target and setting";

/// The same target with one shared setting changed.
pub(crate) fn with_setting(isa: &dyn TargetIsa, name: &str, value: &str) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    for flag in isa.flags().iter() {
        flags.set(flag.name, &flag.value_string()).expect(KNOWN);
    }
    flags.set(name, value).expect(KNOWN);
    isa::Builder::from_target_isa(isa).finish(settings::Flags::new(flags)).expect(KNOWN)
}

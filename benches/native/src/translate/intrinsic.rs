//! LLVM's intrinsics.

use super::scalar::Scalar;
use super::{Translator, call};
use crate::llvm;
use anyhow::{Result, bail, ensure};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I128};
use cranelift_codegen::ir::{InstBuilder, TrapCode, Value};

/// Intrinsics that the C library has under the same name.
const IN_LIBM: &str = "acos asin atan atan2 cos exp exp2 fma log log10 log2 pow round sin tan";

impl Translator<'_> {
    /// Translates a call to `llvm.NAME`.
    pub(super) fn intrinsic(&mut self, name: &str, call: llvm::Value) -> Result<Vec<Value>> {
        let arguments = call.params();
        let words: Vec<&str> = name.split('.').collect();
        let signed = name.starts_with('s');
        let result = match words[..] {
            ["memcpy" | "memmove" | "memset", ..] if arguments[3].as_integer() != Some(0) => {
                return self.volatile_bytes(words[0], &arguments).map(|()| Vec::new());
            }
            ["memcpy" | "memmove", ..] => {
                return self.copy(&arguments, words[0] == "memcpy").map(|()| Vec::new());
            }
            ["memset", ..] => return self.fill(&arguments).map(|()| Vec::new()),
            ["trap"] => {
                // The block goes on to an `unreachable`, so this must not end it.
                let zero = self.builder.ins().iconst(I8, 0);
                self.builder.ins().trapz(zero, TrapCode::unwrap_user(1));
                return Ok(Vec::new());
            }
            [operation, "with", "overflow", _] => {
                return Ok(self.overflowing(operation, &arguments)?.into());
            }
            ["expect", ..] => self.value(arguments[0])?,
            ["is", "constant", _] => self.builder.ins().iconst(I8, 0),
            ["fptosi" | "fptoui", "sat", "i32" | "i64", _] => {
                self.truncate_float(arguments[0], Scalar::of(call.ty())?, words[0] == "fptosi")?
            }
            [operation, "sat", _] => self.saturating(operation, &arguments)?,
            ["scmp" | "ucmp", ..] => self.three_way(call, signed, arguments[0], arguments[1])?,
            [function, "f64"] if IN_LIBM.split(' ').any(|it| it == function) => {
                self.call_library(function, call)?
            }
            ["minnum", "f64"] => self.call_library("fmin", call)?,
            ["maxnum", "f64"] => self.call_library("fmax", call)?,
            ["powi", "f64", "i32"] => self.call_library("__powidf2", call)?,
            _ => self.single_instruction(words[0], &arguments)?,
        };
        Ok(vec![result])
    }

    /// The arguments' values. The first must have a width that CLIF has.
    fn exact_values(&mut self, arguments: &[llvm::Value]) -> Result<Vec<Value>> {
        if let Some(first) = arguments.first() {
            ensure!(Scalar::of(first.ty())?.spare_bits() == 0, "an intrinsic of unusual width");
        }
        self.all_parts(arguments)
    }

    fn single_instruction(&mut self, name: &str, arguments: &[llvm::Value]) -> Result<Value> {
        let values = self.exact_values(arguments)?;
        let ins = self.builder.ins();
        Ok(match (name, &values[..]) {
            ("ctlz", &[a, _]) => ins.clz(a),
            ("cttz", &[a, _]) => ins.ctz(a),
            ("ctpop", &[a]) => ins.popcnt(a),
            ("bswap", &[a]) => ins.bswap(a),
            ("bitreverse", &[a]) => ins.bitrev(a),
            ("abs", &[a, _]) => ins.iabs(a),
            ("smin", &[a, b]) => ins.smin(a, b),
            ("smax", &[a, b]) => ins.smax(a, b),
            ("umin", &[a, b]) => ins.umin(a, b),
            ("umax", &[a, b]) => ins.umax(a, b),
            ("fshl", &[a, _, by]) if arguments[0] == arguments[1] => ins.rotl(a, by),
            ("fshr", &[a, _, by]) if arguments[0] == arguments[1] => ins.rotr(a, by),
            ("fshl" | "fshr", &[high, low, by]) => self.funnel_shift(name == "fshl", high, low, by),
            ("sqrt", &[a]) => ins.sqrt(a),
            ("fabs", &[a]) => ins.fabs(a),
            ("floor", &[a]) => ins.floor(a),
            ("ceil", &[a]) => ins.ceil(a),
            ("trunc", &[a]) => ins.trunc(a),
            ("copysign", &[a, b]) => ins.fcopysign(a, b),
            _ => bail!("llvm.{name}"),
        })
    }

    /// CLIF's shifts take their amount modulo the width, so the part that is shifted in goes in
    /// two steps: by one, and by the complement of the amount.
    fn funnel_shift(&mut self, left: bool, high: Value, low: Value, by: Value) -> Value {
        let rest = self.builder.ins().bnot(by);
        let (high, low) = if left {
            let low = self.builder.ins().ushr_imm_u(low, 1);
            (self.builder.ins().ishl(high, by), self.builder.ins().ushr(low, rest))
        } else {
            let high = self.builder.ins().ishl_imm_u(high, 1);
            (self.builder.ins().ishl(high, rest), self.builder.ins().ushr(low, by))
        };
        self.builder.ins().bor(high, low)
    }

    fn overflowing(&mut self, name: &str, arguments: &[llvm::Value]) -> Result<[Value; 2]> {
        let &[a, b] = &self.exact_values(arguments)?[..] else { bail!("llvm.{name}") };
        let is_wide = self.type_of(a) == I128;
        let ins = self.builder.ins();
        Ok(match name {
            "uadd" => ins.uadd_overflow(a, b).into(),
            "sadd" => ins.sadd_overflow(a, b).into(),
            "usub" => ins.usub_overflow(a, b).into(),
            "ssub" => ins.ssub_overflow(a, b).into(),
            "umul" if !is_wide => ins.umul_overflow(a, b).into(),
            "smul" if !is_wide => ins.smul_overflow(a, b).into(),
            _ => bail!("llvm.{name}"),
        })
    }

    fn saturating(&mut self, name: &str, arguments: &[llvm::Value]) -> Result<Value> {
        let [wrapped, overflowed] = self.overflowing(name, arguments)?;
        let scalar = Scalar::of(arguments[0].ty())?;
        let limit = match name {
            "uadd" => self.integer(scalar, u128::MAX),
            "usub" => self.integer(scalar, 0),
            // After a signed overflow the result has the wrong sign.
            _ => {
                let sign = self.builder.ins().sshr_imm_u(wrapped, i64::from(scalar.bits - 1));
                let least = self.integer(scalar, 1 << (scalar.bits - 1));
                self.builder.ins().bxor(sign, least)
            }
        };
        Ok(self.builder.ins().select(overflowed, limit, wrapped))
    }

    fn three_way(
        &mut self,
        call: llvm::Value,
        signed: bool,
        a: llvm::Value,
        b: llvm::Value,
    ) -> Result<Value> {
        let less = if signed { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan };
        let (above, below) = (self.compare(less, b, a)?, self.compare(less, a, b)?);
        let (order, result) = (self.builder.ins().isub(above, below), Scalar::of(call.ty())?);
        let order = self.resize(order, result.ty, true);
        Ok(self.wrap(result, order))
    }

    fn call_library(&mut self, name: &str, call: llvm::Value) -> Result<Value> {
        let callee = self.callee(name, false, call::signature(call, self.layout)?);
        let arguments = self.all_parts(&call.params())?;
        let inst = self.builder.ins().call(callee, &arguments);
        Ok(self.builder.inst_results(inst)[0])
    }
}

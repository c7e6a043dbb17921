//! What a program costs with us, against Cranelift alone.

use crate::generate::Program;
use crate::machine::Replayed;
use crate::output::Output;
use crate::trial::Trial;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;

/// One measure of a program, after Cranelift's passes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measure {
    /// Without us.
    pub stock: u64,
    /// With us.
    pub ours: u64,
}

/// The measures of a program.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Cost {
    /// Bytes of machine code, over all its functions.
    pub code: Measure,
    /// CLIF instructions executed, over the inputs on which it ends. A call counts as ten.
    pub executed: Measure,
}

impl Cost {
    /// `None` if the program does not compile.
    pub fn of(program: &Program) -> Option<Self> {
        let (checker, input) = (program.checker(), program.functions());
        let bytes = |func: &Function| {
            let mut context = Context::for_function(func.clone());
            let compiled = context.compile(&*checker.isa, &mut Default::default()).ok()?;
            Some(compiled.code_buffer().len() as u64)
        };
        let code = |functions: &[Function]| functions.iter().map(bytes).sum::<Option<u64>>();
        let stock = program.can_be_lowered().then(|| code(input))??;
        let (output, _) = checker.optimize(input, &checker.config).ok()?;
        let mut cost = Self { code: Measure { stock, ours: code(&output)? }, ..Self::default() };
        let (before, after) = (Output::unchanged(input), Output::unchanged(&output));
        let (stock, ours) =
            (Trial::new(checker, input, &before), Trial::new(checker, &output, &after));
        for entry in 0..input.len() {
            for input in program.inputs(entry) {
                if let Ok(trace) = stock.record(entry, &input, 1)
                    && !trace.unfinished
                    && let Replayed::Agrees { executed: was, .. } =
                        stock.stock(entry, &input, &trace)
                    && let Replayed::Agrees { executed: is, .. } = ours.stock(entry, &input, &trace)
                {
                    cost.executed.stock += was;
                    cost.executed.ours += is;
                }
            }
        }
        Some(cost)
    }
}

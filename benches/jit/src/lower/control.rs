//! Blocks, branches, loops and returns.

use super::memory::Place;
use super::{Lowering, Operand, expect};
use crate::error;
use crate::program::binding;
use crate::types::Type;
use anyhow::Result;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, Value};
use syn::{Expr, ExprBreak, ExprForLoop, ExprIf, ExprRange, ExprReturn, ExprWhile};
use syn::{Local, Pat, RangeLimits, Stmt};

impl Lowering<'_, '_> {
    pub(super) fn block(&mut self, block: &syn::Block) -> Result<Operand> {
        self.scoped(|this| match block.stmts.as_slice() {
            [statements @ .., Stmt::Expr(tail, None)] => {
                this.statements(statements)?;
                this.expression(tail)
            }
            statements => this.statements(statements).map(|()| this.unit()),
        })
    }

    fn statements(&mut self, statements: &[Stmt]) -> Result<()> {
        statements.iter().try_for_each(|statement| match statement {
            Stmt::Local(local) => self.declare(local),
            Stmt::Expr(expr, _) => self.scoped(|this| {
                let unused = this.expression(expr)?;
                if unused.ty != Type::Unit {
                    this.bind("", unused);
                }
                Ok(())
            }),
            _ => Err(error(statement, "the language has no such statement")),
        })
    }

    fn declare(&mut self, local: &Local) -> Result<()> {
        let init = local.init.as_ref().ok_or_else(|| error(local, "a local needs a value"))?;
        let mut operand = self.expression(&init.expr)?;
        if let Pat::Type(typed) = &local.pat {
            operand = expect(operand, &self.program.resolve(&typed.ty)?, &init.expr)?;
        }
        self.bind(&binding(&local.pat)?, operand);
        Ok(())
    }

    pub(super) fn jump_then_resume(&mut self, target: Block, resume: Block) {
        self.builder.ins().jump(target, &[]);
        self.builder.switch_to_block(resume);
    }

    pub(super) fn if_else(&mut self, expr: &ExprIf) -> Result<Operand> {
        let [then, otherwise, done] = [(); 3].map(|()| self.builder.create_block());
        let condition = self.typed(&expr.cond, &Type::Bool)?;
        self.builder.ins().brif(condition, then, &[], otherwise, &[]);

        self.builder.switch_to_block(then);
        let first = self.block(&expr.then_branch)?;
        let result = (first.ty != Type::Unit).then(|| self.slot(first.ty.clone()));
        result.iter().for_each(|result| self.put(result, first.value));
        self.jump_then_resume(done, otherwise);

        let second = match &expr.else_branch {
            Some((_, branch)) => self.typed(branch, &first.ty)?,
            None => expect(self.unit(), &first.ty, expr)?.value,
        };
        result.iter().for_each(|result| self.put(result, second));
        self.jump_then_resume(done, done);
        Ok(match result {
            Some(result) => self.take(&result),
            None => self.unit(),
        })
    }

    /// Emits a loop that runs `body` for as long as `condition` holds.
    fn repeat(
        &mut self,
        condition: impl FnOnce(&mut Self) -> Result<Value>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Operand> {
        let [head, start, exit] = [(); 3].map(|()| self.builder.create_block());
        self.jump_then_resume(head, head);
        let condition = condition(self)?;
        self.builder.ins().brif(condition, start, &[], exit, &[]);

        self.builder.switch_to_block(start);
        self.loops.push((exit, self.locals.len()));
        self.scoped(body)?;
        self.loops.pop();
        self.jump_then_resume(head, exit);
        Ok(self.unit())
    }

    /// Emits a loop that runs `body` for each number in `start..end`.
    pub(super) fn count(
        &mut self,
        start: Value,
        end: Value,
        body: impl FnOnce(&mut Self, Value) -> Result<()>,
    ) -> Result<Operand> {
        let counter = self.slot(Type::Int);
        self.put(&counter, start);
        let more = |this: &mut Self| {
            let number = this.take(&counter).value;
            Ok(this.builder.ins().icmp(IntCC::UnsignedLessThan, number, end))
        };
        self.repeat(more, |this| {
            let number = this.take(&counter).value;
            let next = this.builder.ins().iadd_imm_u(number, 1);
            this.put(&counter, next);
            body(this, number)
        })
    }

    fn loop_body(&mut self, body: &syn::Block) -> Result<()> {
        expect(self.block(body)?, &Type::Unit, body).map(drop)
    }

    pub(super) fn while_loop(&mut self, expr: &ExprWhile) -> Result<Operand> {
        self.repeat(|this| this.typed(&expr.cond, &Type::Bool), |this| this.loop_body(&expr.body))
    }

    pub(super) fn for_loop(&mut self, expr: &ExprForLoop) -> Result<Operand> {
        let Expr::Range(ExprRange {
            start: Some(start),
            limits: RangeLimits::HalfOpen(_),
            end: Some(end),
            ..
        }) = &*expr.expr
        else {
            return Err(error(&expr.expr, "expected `start..end`"));
        };
        let (start, end) = (self.typed(start, &Type::Int)?, self.typed(end, &Type::Int)?);
        self.count(start, end, |this, value| {
            this.bind(&binding(&expr.pat)?, Operand { ty: Type::Int, value });
            this.loop_body(&expr.body)
        })
    }

    pub(super) fn break_loop(&mut self, expr: &ExprBreak) -> Result<Operand> {
        let (Some(&(exit, depth)), None, None) = (self.loops.last(), &expr.label, &expr.expr)
        else {
            return Err(error(expr, "`break` stands alone, inside a loop"));
        };
        self.release_locals(depth);
        self.builder.ins().jump(exit, &[]);
        Ok(self.unreachable())
    }

    pub(super) fn return_early(&mut self, expr: &ExprReturn) -> Result<Operand> {
        let result = match &expr.expr {
            Some(result) => self.expression(result)?,
            None => self.unit(),
        };
        self.leave(expect(result, &self.function.result, expr)?);
        Ok(self.unreachable())
    }

    /// Returns from the function.
    pub(super) fn leave(&mut self, result: Operand) {
        self.release_locals(0);
        if let Some(buffer) = self.result_buffer {
            self.put(&Place::at(buffer, result.ty), result.value);
        }
        let count = self.builder.func.signature.returns.len();
        self.builder.ins().return_(&[result.value][..count]);
    }

    /// Opens a block for whatever follows a jump.
    fn unreachable(&mut self) -> Operand {
        let block = self.builder.create_block();
        self.builder.switch_to_block(block);
        self.unit()
    }
}

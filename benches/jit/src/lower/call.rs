//! Calls to the program's functions and to the built-in ones.

use super::memory::Place;
use super::{Lowering, Operand};
use crate::error;
use crate::program::name_of;
use crate::types::{Type, WORD};
use anyhow::Result;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_module::{DataDescription, DataId, FuncId};
use syn::{Expr, ExprCall};

impl Lowering<'_, '_> {
    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Operand> {
        let name = name_of(&call.func).unwrap_or_default();
        let Some(&(id, callee)) = self.symbols.functions.get(name.as_str()) else {
            return self.built_in(&name, call);
        };
        if call.args.len() != callee.params.len() {
            return Err(error(call, format!("`{name}` takes {} arguments", callee.params.len())));
        }
        let pairs = call.args.iter().zip(&callee.params);
        let arguments = pairs.map(|(argument, (_, ty))| self.typed(argument, ty));
        let mut arguments = arguments.collect::<Result<Vec<_>>>()?;
        if callee.result.is_aggregate() {
            let buffer = self.slot(callee.result.clone());
            arguments.push(self.take(&buffer).value);
            self.call_function(id, &arguments);
            return Ok(self.take(&buffer));
        }
        Ok(match self.call_function(id, &arguments) {
            Some(value) => Operand { ty: callee.result.clone(), value },
            None => self.unit(),
        })
    }

    pub(super) fn call_function(&mut self, id: FuncId, arguments: &[Value]) -> Option<Value> {
        let callee = self.module.declare_func_in_func(id, self.builder.func);
        let call = self.builder.ins().call(callee, arguments);
        self.builder.inst_results(call).first().copied()
    }

    fn built_in(&mut self, name: &str, call: &ExprCall) -> Result<Operand> {
        match (name, call.args.len()) {
            ("new", 1) => self.new_object(&call.args[0]),
            ("null", 0) => Ok(self.integer(Type::Null, 0)),
            ("is_null", 1) => self.scoped(|this| this.test_for_null(&call.args[0])),
            ("sqrt", 1) => {
                let square = self.typed(&call.args[0], &Type::Float)?;
                Ok(Operand { ty: Type::Float, value: self.builder.ins().sqrt(square) })
            }
            _ => Err(error(call, "unknown function")),
        }
    }

    fn test_for_null(&mut self, reference: &Expr) -> Result<Operand> {
        let place = self.place(reference)?;
        let Operand { ty: Type::Ref(_), value } = self.take(&place) else {
            return Err(error(reference, "expected a reference"));
        };
        let is_null = self.builder.ins().icmp_imm_u(IntCC::Equal, value, 0);
        Ok(Operand { ty: Type::Bool, value: self.builder.ins().uextend(I64, is_null) })
    }

    fn new_object(&mut self, contents: &Expr) -> Result<Operand> {
        let Operand { ty, value } = self.expression(contents)?;
        let Type::Struct(definition) = &ty else {
            return Err(error(contents, "expected a struct"));
        };
        let size = self.integer(Type::Int, (WORD + ty.size()).into()).value;
        let object = self.call_function(self.symbols.allocate, &[size]).expect("it has a result");

        let shape = self.shape(&definition.name, &ty)?;
        let shape = self.module.declare_data_in_func(shape, self.builder.func);
        let shape = self.builder.ins().symbol_value(I64, shape);
        let start = Place::at(object, Type::Int);
        self.put(&start, shape);
        self.put(&start.part(WORD, ty.clone()), value);
        Ok(Operand { ty: Type::Ref(definition.name.clone()), value: object })
    }

    /// The data by which the runtime finds the references in an object.
    fn shape(&mut self, name: &str, ty: &Type) -> Result<DataId> {
        if let Some(&id) = self.symbols.shapes.get(name) {
            return Ok(id);
        }
        let offsets = ty.references(WORD);
        let words = [offsets.len() as u64].into_iter().chain(offsets.into_iter().map(u64::from));
        let mut data = DataDescription::new();
        data.set_align(WORD.into());
        data.define(words.flat_map(u64::to_ne_bytes).collect());
        let id = self.module.declare_anonymous_data(false, false)?;
        self.module.define_data(id, &data)?;
        self.symbols.shapes.insert(name.into(), id);
        Ok(id)
    }
}

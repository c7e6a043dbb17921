//! A program's items. Function bodies stay as syntax trees until they are lowered.

use crate::error;
use crate::types::{Field, MAX_SIZE, Struct, Type};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use syn::{Expr, ExprLit, FnArg, GenericArgument, Item, Lit, Pat, PathArguments, ReturnType};

/// A parsed program.
#[derive(Default)]
pub struct Program {
    pub(crate) constants: HashMap<String, u64>,
    pub(crate) structs: HashMap<String, Rc<Struct>>,
    pub(crate) functions: Vec<Function>,
    /// The position of `run` among the functions.
    pub(crate) entry: usize,
}

pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) params: Vec<(String, Type)>,
    pub(crate) result: Type,
    pub(crate) body: syn::Block,
}

impl Program {
    /// Parses a file.
    pub fn read(path: &Path) -> Result<Self> {
        let parse = || Self::parse(&std::fs::read_to_string(path)?);
        parse().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Parses source text. Constants, and structs held by value, come before their uses.
    pub fn parse(source: &str) -> Result<Self> {
        let mut program = Self::default();
        for item in syn::parse_file(source).map_err(|cause| error(&cause.span(), cause))?.items {
            match item {
                Item::Const(item) => {
                    let value = program.constant(&item.expr)?;
                    program.constants.insert(item.ident.to_string(), value);
                }
                Item::Struct(item) => program.add_struct(&item)?,
                Item::Fn(item) => program.add_function(item)?,
                _ => return Err(error(&item, "expected `const`, `struct` or `fn`")),
            }
        }
        let is_entry = |it: &Function| {
            it.name == "run" && matches!((&*it.params, &it.result), ([(_, Type::Int)], Type::Int))
        };
        let entry = program.functions.iter().position(is_entry);
        Ok(Self { entry: entry.context("there is no `fn run(usize) -> usize`")?, ..program })
    }

    fn add_struct(&mut self, item: &syn::ItemStruct) -> Result<()> {
        let mut definition = Struct { name: item.ident.to_string(), fields: Vec::new(), size: 0 };
        for field in &item.fields {
            let name = field.ident.as_ref().ok_or_else(|| error(field, "a field needs a name"))?;
            let (ty, offset) = (self.resolve(&field.ty)?, definition.size);
            definition.size += ty.size();
            if definition.size > MAX_SIZE {
                return Err(error(field, "the struct is too large"));
            }
            definition.fields.push(Field { name: name.to_string(), ty, offset });
        }
        match self.structs.insert(definition.name.clone(), definition.into()) {
            Some(_) => Err(error(&item.ident, "this struct is already defined")),
            None => Ok(()),
        }
    }

    fn add_function(&mut self, item: syn::ItemFn) -> Result<()> {
        let param = |input: &FnArg| match input {
            FnArg::Typed(param) => Ok((binding(&param.pat)?, self.resolve(&param.ty)?)),
            FnArg::Receiver(_) => Err(error(input, "there are no methods")),
        };
        let params = item.sig.inputs.iter().map(param).collect::<Result<_>>()?;
        let result = match &item.sig.output {
            ReturnType::Default => Type::Unit,
            ReturnType::Type(_, ty) => self.resolve(ty)?,
        };
        let name = item.sig.ident.to_string();
        self.functions.push(Function { name, params, result, body: *item.block });
        Ok(())
    }

    pub(crate) fn resolve(&self, ty: &syn::Type) -> Result<Type> {
        let found = match ty {
            syn::Type::Array(array) => {
                return self.array(self.resolve(&array.elem)?, &array.len);
            }
            syn::Type::Path(ty) => ty.path.segments.last().and_then(|name| self.named_type(name)),
            _ => None,
        };
        found.ok_or_else(|| error(ty, "unknown type"))
    }

    fn named_type(&self, name: &syn::PathSegment) -> Option<Type> {
        match (name.ident.to_string().as_str(), &name.arguments) {
            ("usize", _) => Some(Type::Int),
            ("f64", _) => Some(Type::Float),
            ("bool", _) => Some(Type::Bool),
            ("Ref", PathArguments::AngleBracketed(list)) => match list.args.first()? {
                GenericArgument::Type(syn::Type::Path(ty)) => {
                    Some(Type::Ref(ty.path.get_ident()?.to_string()))
                }
                _ => None,
            },
            (name, _) => self.structs.get(name).cloned().map(Type::Struct),
        }
    }

    pub(crate) fn array(&self, element: Type, length: &Expr) -> Result<Type> {
        let ty = Type::array(element, self.constant(length)?);
        ty.ok_or_else(|| error(length, "the array is too large"))
    }

    pub(crate) fn constant(&self, expr: &Expr) -> Result<u64> {
        let value = match expr {
            Expr::Lit(ExprLit { lit: Lit::Int(literal), .. }) => literal.base10_parse().ok(),
            _ => name_of(expr).and_then(|name| self.constants.get(&name).copied()),
        };
        value.ok_or_else(|| error(expr, "expected a 64-bit integer or a constant's name"))
    }
}

/// The name that an expression consists of, if it is only that.
pub(crate) fn name_of(expr: &Expr) -> Option<String> {
    let Expr::Path(path) = expr else { return None };
    Some(path.path.get_ident()?.to_string())
}

/// The name that a pattern binds.
pub(crate) fn binding(pattern: &Pat) -> Result<String> {
    match pattern {
        Pat::Ident(name) => Ok(name.ident.to_string()),
        Pat::Wild(_) => Ok("_".into()),
        Pat::Type(typed) => binding(&typed.pat),
        _ => Err(error(pattern, "expected a name")),
    }
}

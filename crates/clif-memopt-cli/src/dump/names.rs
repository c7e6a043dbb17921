//! What a dump's numbers, such as `u0:12`, stand for.

use super::lines::{Contents, DataDeclaration, FunctionDeclaration, Init};
use crate::backend::link::user_symbol;
use anyhow::{Context, Result, bail, ensure};
use clif_memopt::Symbol;
use cranelift_codegen::ir::{
    ExternalName, Function, GlobalValueData, UserExternalName, UserFuncName,
};
use cranelift_module::{DataDescription, DataId, ModuleRelocTarget};
use std::collections::HashMap;

#[derive(Default)]
pub(crate) struct Names {
    names: HashMap<UserExternalName, String>,
    /// The last declaration of each.
    pub(super) functions: Vec<FunctionDeclaration>,
    pub(super) data: Vec<DataDeclaration>,
}

impl Names {
    pub(super) fn bind(&mut self, user: UserExternalName, name: &str) {
        self.names.insert(user, name.into());
    }

    pub(super) fn declare_function(
        &mut self,
        it: FunctionDeclaration,
    ) -> Result<FunctionDeclaration> {
        it.name.iter().for_each(|name| self.bind(UserExternalName::new(0, it.id), name));
        set(&mut self.functions, it.id, it)
    }

    pub(super) fn declare_data(&mut self, it: DataDeclaration) -> Result<DataDeclaration> {
        it.name.iter().for_each(|name| self.bind(UserExternalName::new(1, it.id), name));
        set(&mut self.data, it.id, it)
    }

    pub(super) fn function(&self, symbol: &Symbol) -> Option<&FunctionDeclaration> {
        let Symbol::User(UserExternalName { namespace: 0, index }) = symbol else { return None };
        self.functions.get(*index as usize)
    }

    /// Each number that has a name, with that name.
    pub(super) fn all(&self) -> impl Iterator<Item = (&UserExternalName, &str)> {
        self.names.iter().map(|(user, name)| (user, name.as_str()))
    }

    /// What an object file calls `user`.
    pub(super) fn symbol(&self, user: &UserExternalName) -> String {
        self.names.get(user).cloned().unwrap_or_else(|| user_symbol(user))
    }

    /// A name for each definition. Functions that were optimized one by one may all have had the
    /// same, so the second becomes `name.2`.
    pub(super) fn of_definitions<'a>(
        &self,
        all: impl Iterator<Item = &'a Symbol>,
    ) -> Vec<UserFuncName> {
        let mut counts = HashMap::<_, usize>::new();
        let name = |symbol: &'a Symbol| {
            let count = counts.entry(symbol).and_modify(|it| *it += 1).or_insert(1);
            let name = match symbol {
                Symbol::User(user) if *count == 1 && !self.names.contains_key(user) => {
                    return UserFuncName::User(user.clone());
                }
                Symbol::User(user) => self.symbol(user),
                other => other.to_string().trim_start_matches('%').into(),
            };
            UserFuncName::testcase(if *count == 1 { name } else { format!("{name}.{count}") })
        };
        all.map(name).collect()
    }

    /// Calls a function `own`, and makes its imports go by their names.
    pub(crate) fn apply(&self, func: &mut Function, own: &UserFuncName) {
        func.name = own.clone();
        let users = func.params.user_named_funcs().clone();
        for name in imports(func) {
            if let ExternalName::User(user) = name
                && let Some(text) = users.get(*user).and_then(|user| self.names.get(user))
            {
                *name = ExternalName::testcase(text);
            }
        }
    }

    /// Undoes [`Self::apply`] for the imports, since CLIF text cannot spell every name.
    pub(super) fn restore_numbers(&self, func: &mut Function) {
        let users = func.params.user_named_funcs().iter();
        let by_name: HashMap<_, _> =
            users.filter_map(|(at, user)| Some((self.names.get(user)?.as_bytes(), at))).collect();
        for name in imports(func) {
            if let ExternalName::TestCase(text) = name
                && let Some(&user) = by_name.get(text.raw())
            {
                *name = ExternalName::user(user);
            }
        }
    }

    pub(super) fn description(&self, contents: Contents) -> Result<(DataId, DataDescription)> {
        let Contents { id, init, align, section, used, pointers } = contents;
        ensure!((id as usize) < self.data.len(), "u1:{id} is not declared");
        ensure!(align.is_none_or(u64::is_power_of_two), "`align` must be a power of two");
        let mut data =
            DataDescription { align, custom_section: section, used, ..DataDescription::new() };
        match init {
            Init::Hex(bytes) => data.define(bytes.0.into()),
            Init::Zeros(size) => data.define_zeroinit(size),
        }
        for pointer in pointers {
            let target = self.target(&pointer.to.0);
            let target = target.with_context(|| format!("{} is not declared", pointer.to.0))?;
            if pointer.plus == 0 && !matches!(target, ModuleRelocTarget::User { namespace: 1, .. })
            {
                let function = data.import_function(target);
                data.write_function_addr(pointer.at, function);
            } else {
                let value = data.import_global_value(target);
                data.write_data_addr(pointer.at, value, pointer.plus);
            }
        }
        Ok((DataId::from_u32(id), data))
    }

    fn target(&self, symbol: &Symbol) -> Option<ModuleRelocTarget> {
        match symbol {
            &Symbol::User(UserExternalName { namespace, index }) => {
                let count =
                    [self.functions.len(), self.data.len()].get(namespace as usize).copied()?;
                ((index as usize) < count).then(|| ModuleRelocTarget::user(namespace, index))
            }
            Symbol::Name(name) => name.parse().ok().map(ModuleRelocTarget::LibCall),
            _ => None,
        }
    }
}

fn imports(func: &mut Function) -> impl Iterator<Item = &mut ExternalName> {
    let data = func.stencil.global_values.values_mut().filter_map(|value| match value {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    func.stencil.dfg.ext_funcs.values_mut().map(|it| &mut it.name).chain(data)
}

fn set<T: Clone>(declarations: &mut Vec<T>, id: u32, declaration: T) -> Result<T> {
    match (id as usize, declarations.len()) {
        (id, count) if id < count => declarations[id] = declaration.clone(),
        (id, count) if id == count => declarations.push(declaration.clone()),
        (_, count) => bail!("declarations go in order, and the next is number {count}"),
    }
    Ok(declaration)
}

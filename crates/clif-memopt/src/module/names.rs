//! Tells the program what a module has declared. A function knows its callees only by number, and
//! facts usually go by name.

use crate::model::program::Program;
use crate::{Facts, Obstacle, Symbol};
use cranelift_codegen::ir::{Function, UserExternalName};
use cranelift_entity::{EntitySet, SecondaryMap};
use cranelift_module::{DataId, FuncId, FuncOrDataId, Linkage, ModuleDeclarations};

/// What the program has been told.
#[derive(Default)]
pub(super) struct Names {
    functions: SecondaryMap<FuncId, Option<Linkage>>,
    data: EntitySet<DataId>,
}

/// What a module means by `user`. An unused import may have a number that was never declared.
pub(crate) fn declared(
    declarations: &ModuleDeclarations,
    user: &UserExternalName,
) -> Option<FuncOrDataId> {
    // These iterators know their lengths, and nothing else tells them.
    let (id, (count, _)) = match user.namespace {
        0 => (
            FuncOrDataId::Func(FuncId::from_bits(user.index)),
            declarations.get_functions().size_hint(),
        ),
        1 => (
            FuncOrDataId::Data(DataId::from_bits(user.index)),
            declarations.get_data_objects().size_hint(),
        ),
        _ => return None,
    };
    ((user.index as usize) < count).then_some(id)
}

/// The declarations that matter to one definition: its own, and those of its imports.
pub(super) fn mentioned<'a>(
    declarations: &'a ModuleDeclarations,
    id: FuncId,
    func: &'a Function,
) -> impl Iterator<Item = FuncOrDataId> + 'a {
    let imports = func.params.user_named_funcs().values();
    imports.filter_map(|it| declared(declarations, it)).chain([FuncOrDataId::Func(id)])
}

/// The declarations that have the names of functions to which passes may create calls.
pub(super) fn helpers<'a>(
    declarations: &'a ModuleDeclarations,
    facts: &'a Facts,
) -> impl Iterator<Item = FuncOrDataId> + 'a {
    facts.helper_names().filter_map(|name| declarations.get_name(name))
}

impl Names {
    pub(super) fn learn(
        &mut self,
        program: &mut Program,
        declarations: &ModuleDeclarations,
        id: FuncOrDataId,
    ) {
        match id {
            FuncOrDataId::Func(id) => self.learn_function(program, declarations, id),
            FuncOrDataId::Data(id) => {
                if self.data.insert(id)
                    && let Some(name) = &declarations.get_data_decl(id).name
                {
                    program.bind_name(UserExternalName::new(1, id.as_u32()), name);
                }
            }
        }
    }

    pub(super) fn learn_helper(
        &mut self,
        program: &mut Program,
        declarations: &ModuleDeclarations,
        helper: FuncOrDataId,
    ) {
        if let FuncOrDataId::Func(id) = helper {
            let signature = || declarations.get_function_decl(id).signature.clone();
            let user = UserExternalName::new(0, id.as_u32());
            program.helper_signatures.entry(user).or_insert_with(signature);
        }
        self.learn(program, declarations, helper);
    }

    fn learn_function(
        &mut self,
        program: &mut Program,
        declarations: &ModuleDeclarations,
        id: FuncId,
    ) {
        let declared = declarations.get_function_decl(id);
        let before = self.functions[id].replace(declared.linkage);
        if before == Some(declared.linkage) {
            return;
        }
        if let (None, Some(name)) = (before, &declared.name) {
            program.bind_name(UserExternalName::new(0, id.as_u32()), name);
        }
        if declared.linkage != Linkage::Import {
            let known = program.defined.entry(Symbol::from(id)).or_insert(None);
            if known.is_some() && !declared.linkage.is_final() {
                program.distrust_definitions();
            }
            if !declared.linkage.is_final() {
                program.note_refusal(&id.into(), Some(Obstacle::Replaceable));
            }
        }
    }
}

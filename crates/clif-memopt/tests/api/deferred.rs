//! A module that holds its functions until it is finalized or finished.

use crate::support::{ADD, CALLER, SAMPLE, call, declare, define, jit, object_module};
use clif_memopt::facts::FunctionFacts;
use clif_memopt::{Config, Rule};
use cranelift_codegen::CodegenError;
use cranelift_module::{Linkage, Module, ModuleError};
use object::{Object, ObjectSymbol};

#[test]
fn callers_may_come_first_and_any_function_may_be_asked_for() {
    let mut module = jit(Config::default().inlining(true), &[]).deferred();
    assert!(define(&mut module, CALLER).compiled_code().is_none());
    let (add, mut context) = declare(&mut module, Linkage::Local, ADD);
    module.define_function(add, &mut context).unwrap();
    module.finalize_definitions().unwrap();
    assert_eq!(module.stats().count(Rule::InlineCall), 1);

    // SAFETY: this is its signature.
    let add: extern "C" fn(&[i64; 2]) -> i64 =
        unsafe { std::mem::transmute(module.get_finalized_function(add)) };
    assert_eq!(add(&[3, 4]), 7);

    define(&mut module, &CALLER.replace("%caller", "%later"));
    assert_eq!(call(module.flush().unwrap(), "later", 10, 1), 21);
    assert_eq!(module.stats().count(Rule::InlineCall), 2);
    assert_eq!(call(&mut module.into_inner().unwrap(), "caller", 10, 1), 21);
}

#[test]
fn finishing_an_object_file_leaves_out_what_nothing_reaches() {
    let size_of_callee = |inlining| {
        let mut module = object_module(Config::default().inlining(inlining)).deferred();
        define(&mut module, CALLER);
        let (add, mut context) = declare(&mut module, Linkage::Local, ADD);
        module.define_function(add, &mut context).unwrap();
        let bytes = module.finish().unwrap().emit().unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        assert!(file.symbols().all(|it| !it.is_undefined()));
        file.symbol_by_name("add").unwrap().size()
    };
    assert!(size_of_callee(true) < size_of_callee(false));
}

#[test]
fn the_usual_mistakes_are_reported_at_once() {
    let mut module = object_module(Config::default()).deferred();
    let mut attempt = |linkage, text: &str| {
        let (id, mut context) = declare(&mut module, linkage, text);
        module.define_function(id, &mut context).err()
    };
    assert!(matches!(attempt(Linkage::Import, ADD), Some(ModuleError::InvalidImportDefinition(_))));
    assert!(attempt(Linkage::Export, ADD).is_none());
    assert!(matches!(attempt(Linkage::Export, ADD), Some(ModuleError::DuplicateDefinition(_))));
    let invalid = attempt(Linkage::Export, &SAMPLE.replace("> i64", "> i8"));
    assert!(matches!(invalid, Some(ModuleError::Compilation(CodegenError::Verifier(_)))));
}

#[test]
fn a_late_error_names_its_function_and_loses_no_other() {
    let cannot_be_lowered = "function %bad(i64, i64) -> i64 {
        block0(v0: i64, v1: i64):
            v2 = iconcat v0, v1
            v3 = udiv v2, v2
            v4 = ireduce.i64 v3
            return v4
        }";
    let fine = SAMPLE.replace("%sample", "%bad");
    for text in [cannot_be_lowered, &fine] {
        let mut module = jit(Config::default(), &[]).deferred();
        define(&mut module, CALLER);
        let (bad, mut context) = declare(&mut module, Linkage::Export, text);
        if text == fine {
            module.describe(bad, FunctionFacts::default().no_alias(9));
        }
        module.define_function(bad, &mut context).unwrap();
        define(&mut module, ADD);
        let error = module.finalize_definitions().unwrap_err().to_string();
        assert!(error.contains("cannot define `bad`"), "{error}");
        assert_eq!(call(module.flush().unwrap(), "caller", 10, 1), 21);
    }
}

//! What a call's body may not take with it into the caller.

use crate::support::*;
use clif_memopt::{Config, Rule};
use cranelift_codegen::ir::{InstBuilder, Opcode, SourceLoc};
use cranelift_codegen::isa::CallConv;

#[test]
fn a_location_that_the_caller_cannot_express_is_not_lost() {
    for (location, inlined) in [(98, 1), (99, 0), (101, 1), (0x7fff_fffe, 1)] {
        let callee = numbered(1, CallConv::Tail, |b, [p, q, _]| {
            b.set_srcloc(SourceLoc::new(location));
            b.ins().udiv(p, q)
        });
        let caller = function(|b, args| {
            b.set_srcloc(SourceLoc::new(100));
            call(b, 1, args)
        });
        let config = Config::default().inlining(true).module_wide_source_locations(true);
        let (caller, stats) = optimize([caller, callee], config);
        assert_eq!(stats.count(Rule::InlineCall), inlined);
        for division in instructions(&caller, Opcode::Udiv) {
            assert_eq!(caller.srcloc(division).bits(), location);
        }
    }
}

#[cfg(cranelift_since = "0.138")]
mod interrupt_poll {
    use super::*;
    use cranelift_codegen::ir::types::I64;
    use cranelift_codegen::ir::{Function, TrapCode};

    /// Each of the two keeps a reference alive across its safepoint.
    fn inline_into(convention: CallConv) -> Function {
        let callee = numbered(1, CallConv::Tail, |b, [p, q, x]| {
            b.declare_value_needs_stack_map(x);
            b.ins().interrupt_poll(p, q, TrapCode::unwrap_user(1));
            x
        });
        let caller = numbered(0, convention, |b, args| {
            let reference = b.ins().load(I64, flags("notrap"), args[0], 0);
            b.declare_value_needs_stack_map(reference);
            let result = call(b, 1, args);
            b.ins().iadd(reference, result)
        });
        optimize([caller, callee], Config::default().inlining(true)).0
    }

    #[test]
    fn it_stays_in_the_tail_convention() {
        assert_eq!(count(&inline_into(CallConv::SystemV), Opcode::InterruptPoll), 0);
    }

    #[test]
    fn it_gets_both_stack_maps() {
        let caller = inline_into(CallConv::Tail);
        let [poll] = instructions(&caller, Opcode::InterruptPoll)[..] else { panic!("{caller}") };
        assert_eq!(caller.dfg.user_stack_map_entries(poll).unwrap().len(), 2);
        let after = std::iter::successors(Some(poll), |&it| caller.layout.next_inst(it));
        let reloads = after.filter(|&it| caller.dfg.insts[it].opcode() == Opcode::Load);
        assert_eq!(reloads.count(), 2, "{caller}");
    }
}

#[cfg(cranelift_since = "0.139")]
mod stack_limit {
    use super::*;
    use cranelift_codegen::ir::{ArgumentPurpose, Function, GlobalValueData, StackLimit};

    fn limited(mut func: Function, has_handler: bool) -> Function {
        func.signature.params[0].purpose = ArgumentPurpose::VMContext;
        let handler = import(&mut func, 9);
        for signature in func.dfg.signatures.values_mut() {
            signature.params[0].purpose = ArgumentPurpose::VMContext;
        }
        let limit = func.create_global_value(GlobalValueData::VMContext);
        func.stack_limit = match has_handler {
            true => StackLimit::Call { limit, func: handler },
            false => StackLimit::Trap { limit },
        };
        func
    }

    #[test]
    fn a_callee_with_a_handler_is_inlined_only_under_one() {
        for has_handler in [false, true] {
            let callee = limited(numbered(1, CallConv::Tail, |_, [_, _, x]| x), true);
            let caller = limited(numbered(0, CallConv::Tail, |b, it| call(b, 1, it)), has_handler);
            let limit = caller.stack_limit;
            let (caller, stats) = optimize([caller, callee], Config::default().inlining(true));
            assert_eq!(stats.count(Rule::InlineCall), u32::from(has_handler));
            assert_eq!(compile(caller).0.stack_limit, limit);
        }
    }

    #[test]
    fn the_handler_may_read_what_the_callee_ignores() {
        for has_handler in [false, true] {
            let callee = limited(numbered(1, CallConv::Tail, |_, [_, _, x]| x), has_handler);
            let caller = numbered(0, CallConv::Tail, |b, [context, _, x]| {
                let local = slot(b, 32);
                b.ins().store(flags("notrap"), x, local, 0);
                call(b, 1, [context, local, x])
            });
            let (caller, _) =
                optimize([limited(caller, false), callee], Config::default().inlining(false));
            assert_eq!(count(&caller, Opcode::Store), usize::from(has_handler), "{caller}");
        }
    }
}

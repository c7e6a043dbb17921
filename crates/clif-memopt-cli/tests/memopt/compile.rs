//! `memopt compile`.

use crate::sandbox::{EXAMPLE, IDENTITY, Sandbox, many_functions};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, isa};
use object::{Architecture, Object, ObjectSection, ObjectSymbol};
use std::process::Command;

fn compile(input: &str, options: &str) -> Vec<u8> {
    let sandbox = Sandbox::with(input);
    sandbox.memopt(&format!("compile in.clif -o out.o {options}")).exits(0);
    sandbox.read("out.o")
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn links_with_c() {
    let report = "
        function u0:7(i64) system_v {
            gv0 = symbol %one
            gv1 = symbol %two
            gv2 = symbol tls %local
            fn0 = %printf(i64, i64) -> i32 system_v
            fn1 = %printf(i64, i64, i64) -> i32 system_v
            fn2 = colocated %simulate(i64) -> i64 system_v
        block0(v0: i64):
            v1 = symbol_value.i64 gv0
            v2 = call fn0(v1, v0)
            v3 = symbol_value.i64 gv1
            v4 = call fn2(v0)
            v5 = tls_value.i64 gv2
            v6 = load.i64 v5
            v7 = call fn1(v3, v4, v6)
            return
        }";
    let main = r#"
        const char one[] = "%ld:", two[] = "%ld,%ld";
        _Thread_local long local = 5;
        void u0_7(long);
        int main(void) { u0_7(14); }"#;
    let sandbox = Sandbox::with(format!("{EXAMPLE}{report}")).and("main.c", main);
    sandbox.memopt("compile in.clif -o out.o").exits(0);
    sandbox.run(Command::new("cc").args(["-fPIE", "-pie", "main.c", "out.o"]), "").exits(0);
    let outcome = sandbox.run(&mut Command::new(sandbox.path("a.out")), "").exits(0);
    assert_eq!(outcome.stdout, "14:43,5");
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn aarch64_atomics_compare_only_the_loaded_bits() {
    let update = "
        function %update(i64, i64, i32) system_v {
            ss0 = explicit_slot 8, align = 8
        block0(v0: i64, v1: i64, v2: i32):
            v3 = stack_addr.i64 ss0
            store v1, v3
            v4 = load.i32 v3
            v5 = atomic_cas v0, v4, v2
            v6 = load.i8 v3
            v7 = atomic_rmw.i8 umin v0, v6
            return
        }";
    let main = r#"
        #include <stdio.h>
        void update(int *, long, int);
        int main(void) { int cell = 0x105; update(&cell, 0x100000105, 0x209); printf("%x", cell); }"#;
    let sandbox = Sandbox::with(update).and("main.c", main);
    sandbox.memopt("compile in.clif -o out.o --target aarch64").exits(0);
    let mut link = Command::new("aarch64-linux-gnu-gcc");
    sandbox.run(link.args(["-static", "main.c", "out.o"]), "").exits(0);
    assert_eq!(sandbox.run(Command::new("qemu-aarch64").arg("a.out"), "").exits(0).stdout, "205");
}

#[test]
fn no_passes_is_stock_cranelift_at_speed() {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    flags.enable("is_pic").unwrap();
    let triple = "aarch64-unknown-linux-gnu";
    let isa = isa::lookup_by_name(triple).unwrap().finish(settings::Flags::new(flags)).unwrap();
    let mut context =
        Context::for_function(cranelift_reader::parse_functions(EXAMPLE).unwrap().remove(0));
    let stock = context.compile(&*isa, &mut Default::default()).unwrap().code_buffer();

    let input = format!("set opt_level=none\n{EXAMPLE}");
    let bytes = compile(&input, &format!("--passes none --target {triple}"));
    let file = object::File::parse(&*bytes).unwrap();
    assert_eq!(file.section_by_name(".text").unwrap().data().unwrap(), stock);
    assert!(file.symbol_by_name("simulate").unwrap().is_global());
    assert!(file.symbol_by_name("memcpy").unwrap().is_undefined());
}

#[test]
fn the_option_overrides_the_files_target() {
    let architecture = |header: &str, options| {
        let bytes = compile(&format!("{header}\n{IDENTITY}"), options);
        object::File::parse(&*bytes).unwrap().architecture()
    };
    assert_eq!(architecture("target riscv64", ""), Architecture::Riscv64);
    assert_eq!(architecture("target pulley32\ntarget aarch64", ""), Architecture::Aarch64);
    assert_eq!(architecture("target vax", "--target aarch64"), Architecture::Aarch64);
    assert_eq!(architecture("target aarch64 has_lse", "--target x86_64"), Architecture::X86_64);
}

#[test]
fn settings_reach_cranelift() {
    let add = "function %f(f64) -> f64 {\nblock0(v0: f64):\n v1 = fadd v0, v0\n return v1\n}";
    let without = compile(add, "--target x86_64");
    let with = compile(add, "--target x86_64 --set has_avx=true");
    assert_ne!(with, without);
    let header = format!("target x86_64 has_avx\n{add}");
    assert_eq!(compile(&header, ""), with);
    assert_eq!(compile(&header, "--set has_avx=false"), without);
}

#[test]
fn output_does_not_depend_on_threads() {
    let input = many_functions(40);
    assert_eq!(compile(&input, "--inline --threads 1"), compile(&input, "--inline --threads 5"));
}

#[test]
fn refuses_repeated_names() {
    let outcome = Sandbox::with(IDENTITY.repeat(2)).memopt("compile in.clif -o out.o");
    outcome.exits(1).says("in.clif:5: function %identity: ").says("twice");
}

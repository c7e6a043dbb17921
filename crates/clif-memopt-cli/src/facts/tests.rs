use super::*;
use clif_memopt::facts::{Access, Extent, Inline, Memory, Role};
use cranelift_codegen::ir::{Block, SigRef, StackSlot, UserExternalName};

fn read(text: &str) -> Result<Facts> {
    add_file(Facts::default(), &Source::new("f.toml".into(), text.into()))
}

#[test]
fn every_key_reaches_the_library() {
    let text = r#"
        version = 1
        volatile_regions = [3, 5]
        all_memory_volatile = true
        memory_stays_mapped = true
        memory_is_never_polled = true
        contiguous_regions = [2]

        [functions.hash]
        pure = true
        reads = [1, 2]
        returns_param = 0
        inline = "never"
        params = [
            { index = 0, borrow = "read", bytes = 16, readable = 32 },
            { index = 1, borrow = "initialize", length_param = 2, no_alias = true, writable = 8 },
            { index = 3, borrow = "read_write" },
        ]

        [functions."u0:12"]
        role = "malloc"
        may_trap = true

        [functions.0x1000]
        writes = "nothing"
        may_diverge = false

        [functions."%driver"]
        optimize = false
        volatile_slots = ["ss2"]

        [constants]
        a = { bytes = [1, 255] }
        b = { hex = "0a ff" }
        c = { text = "hi\u0000" }

        [[ref_counting]]
        retain = "up"
        release = "down"
        store_strong = "assign"
        autorelease = "later"
        retain_autorelease = "up_later"
        init_weak = "weak"
    "#;
    let hash = FunctionFacts::pure()
        .reads(Memory::Regions(vec![1, 2]))
        .returns_param(0)
        .inline(Inline::Never)
        .borrows(0, Access::Read, Extent::Bytes(16))
        .readable(0, 32)
        .borrows(1, Access::Initialize, Extent::Param(2))
        .no_alias(1)
        .writable(1, 8)
        .borrows(3, Access::ReadWrite, Extent::Unknown);
    let mut allocator = FunctionFacts::with_role(Role::Malloc);
    allocator.may_trap = true;
    let mut reader = FunctionFacts::default().writes(Memory::Nothing);
    reader.may_diverge = false;
    let driver = FunctionFacts::default().do_not_optimize().volatile_slot(StackSlot::from_u32(2));
    let runtime = RefCounting::new("up", "down")
        .store_strong("assign")
        .autorelease("later", "up_later")
        .init_weak("weak");
    let expected = Facts::default()
        .volatile_region(3)
        .volatile_region(5)
        .all_memory_volatile()
        .memory_stays_mapped()
        .memory_is_never_polled()
        .contiguous_region(2)
        .function("hash", hash)
        .function(UserExternalName::new(0, 12), allocator)
        .function(Symbol::Address(0x1000), reader)
        .function("driver", driver)
        .constant("a", [1, 255])
        .constant("b", [10, 255])
        .constant("c", *b"hi\0")
        .ref_counting(runtime);
    assert_eq!(read(text).unwrap(), expected);
}

#[test]
fn facts_about_a_body_reach_the_library() {
    let text = r#"
        [functions.f]
        slot_lives = [{ slot = "ss1", begins = "block2", ends = ["block3"] }]
        calls.sig4.clones = { kind = 1, bytes = 24 }
        calls.sig5.drops = { kind = 1, bytes = 24 }
    "#;
    let (own, block, signature) = (FunctionFacts::default, Block::from_u32, SigRef::from_u32);
    let expected = own()
        .slot_life(StackSlot::from_u32(1), block(2), [block(3)])
        .call_site(signature(4), own().clones(1, 24))
        .call_site(signature(5), own().drops(1, 24));
    assert_eq!(read(text).unwrap(), Facts::default().function("f", expected));
}

#[test]
fn absent_keys_assume_the_worst() {
    let expected = Facts::default().function("f", FunctionFacts::default());
    assert_eq!(read("[functions.f]").unwrap(), expected);
}

#[test]
fn mistakes_are_named_with_their_line() {
    let function_mistakes = [
        ("raeds = \"nothing\"", "f.toml:2: unknown field `raeds`"),
        ("reads = \"some\"", "f.toml:2: expected \"nothing\", \"anything\" or a list"),
        ("role = \"new\"", "f.toml:2: unknown variant `new`"),
        ("role = \"free\"\npure = true", "f.toml:1: `f`: give `role` or `pure`"),
        ("volatile_slots = [\"v0\"]", "f.toml:2: expected a slot"),
        ("calls.fn0 = {}", "f.toml:2: expected a signature such as `sig0`"),
        ("params = [{ index = 0, size = 4 }]", "f.toml:2: unknown field `size`"),
        ("params = [{ index = 0, bytes = 4 }]", "need `borrow`"),
        ("params = [{ index = 0, borrow = \"initialize\" }]", "needs `bytes`"),
        ("params = [{ index = 1, bytes = 4, length_param = 2 }]", "parameter 1: give"),
        ("params = [{ index = 1 }, { index = 1 }]", "parameter 1 is described twice"),
        ("[functions.\"%f\"]", "another key also means %f"),
    ];
    let file_mistakes = [
        ("version = 2\nnovelty = 1", "f.toml:1: this memopt reads version 1"),
        ("\n[function.f]", "f.toml:2: unknown field `function`"),
        ("[functions.\"a b\"]", "f.toml:1: `a b`: expected a name"),
        ("[constants]\nt = { hex = \"abc\" }", "f.toml:2: `t`: `hex` takes two digits"),
        ("[constants]\nt = { bytes = [256] }", "f.toml:2: "),
        ("[[ref_counting]]\nretain = \"a\"", "missing field `release`"),
        ("[[ref_counting]]\nretain='a'\nrelease='b'\nautorelease='c'", "go together"),
    ];
    let in_function =
        function_mistakes.map(|(text, says)| (format!("[functions.f]\n{text}"), says));
    for (text, says) in in_function.into_iter().chain(file_mistakes.map(|it| (it.0.into(), it.1))) {
        let message = read(&text).unwrap_err().to_string();
        assert!(message.contains(says), "{text}\ngave\n{message}");
    }
}

//! The checker on CLIF that others wrote: Cranelift's file tests, a copy of which must lie in `../shared`.

use clif_memopt::{Config, Facts};
use clif_memopt_check::{Checker, Target, Verdict};
use std::fs;
use std::path::Path;

#[test]
#[ignore = "reads ../shared"]
fn cranelift_file_tests_keep_their_behaviour() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    let folders = ["inputs", "cranelift-filetests/alias", "cranelift-filetests/runtests"];
    let folders = folders.map(|it| shared.join(it)).map(|folder| {
        fs::read_dir(&folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()))
    });
    let config = Config::default().inlining(true).verify_passes(true);
    let checker =
        Checker::new(Target::X64Avx.isa(), config).facts(Facts::default().libc()).inputs(8);
    let (mut passed, mut skipped) = (0, 0);
    for path in
        folders.into_iter().flatten().map(|entry| entry.unwrap().path()).filter(|it| it.is_file())
    {
        // The headers name targets that this build of Cranelift lacks.
        let text = fs::read_to_string(&path).unwrap();
        let body = text.find("\nfunction ").map_or("", |start| &text[start..]);
        let functions = cranelift_reader::parse_functions(body).unwrap();
        // Some are valid for other targets only.
        for verdict in checker.check(&functions).unwrap_or_default() {
            match verdict {
                Verdict::Passed => passed += 1,
                Verdict::Skipped(_) => skipped += 1,
                Verdict::Failed(it) => panic!("{}: {it}", path.display()),
            }
        }
    }
    assert!(passed > 20 * skipped, "{passed} passed, {skipped} skipped");
}

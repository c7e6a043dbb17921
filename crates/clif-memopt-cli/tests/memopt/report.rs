//! `memopt report`.

use crate::sandbox::{self, EXAMPLE, IDENTITY, Sandbox, many_functions};
use std::process::Command;

/// Markup in the one place where CLIF takes free text.
const HOSTILE: &str = r#"function %hostile(i64) -> i64 {
    region0 = 0 "</pre><img src=x><script>document.title=1</script>"
block0(v0: i64):
    v1 = load.i64 region0 v0
    return v1
}
"#;

#[test]
fn shows_both_sides_and_each_slot() {
    let page = Sandbox::with(EXAMPLE).memopt("report in.clif -o -").exits(0).stdout;
    assert_eq!(page.matches("function %simulate(i64)").count(), 2);
    assert_eq!(page.matches("<pre").count(), 4);
    assert!(page.contains("<code>ss0</code>") && page.contains("<code>ss1</code>"));
    assert!(!page.contains("src=") && !page.contains("href="), "the page must stand alone");
}

#[test]
fn a_large_file_makes_a_page_of_bounded_size() {
    let padded = HOSTILE.replace("<img", &"<".repeat(20_000));
    let input: String = (0..70).map(|it| padded.replace("%hostile", &format!("%f{it}"))).collect();
    let sandbox = Sandbox::with(input);
    let page = sandbox.memopt("report in.clif -o -").exits(0).stdout;
    assert!(page.len() < 10_000_000 && page.matches("<details").count() < 70);
    assert!(page.contains(">%f69<") && !page.contains("function %f69("));
    let outcome = sandbox.memopt("report in.clif -o - --explain-function f69").exits(0);
    assert!(outcome.stdout.contains("function %f69(") && outcome.stderr.is_empty());
}

#[cfg(unix)]
#[test]
fn text_from_the_input_stays_text() {
    let sandbox = Sandbox::with("").and("<b>&.clif", HOSTILE);
    let page = sandbox.memopt("report <b>&.clif -o -").exits(0).stdout;
    assert!(page.contains("&lt;b&gt;&amp;.clif") && page.contains("&lt;/pre&gt;&lt;img"));
    assert!(!page.contains("<b>") && !page.contains("<img") && !page.contains("<script"));
}

#[cfg(unix)]
#[test]
#[ignore = "needs `chromium` on the PATH"]
fn a_browser_shows_a_thousand_functions() {
    let sandbox = Sandbox::with(format!("{}{HOSTILE}{IDENTITY}", many_functions(998)));
    sandbox.run(sandbox::memopt().args(["report", "in.clif", "-o", "page.html"]), "").exits(0);

    let browse = |action: &str| {
        let mut chromium = Command::new("chromium");
        chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
        chromium.args(["--disable-background-networking", "--disable-component-update"]);
        chromium.args(["--disable-sync", "--window-size=1400,1000", action]);
        chromium.arg(format!("--user-data-dir={}", sandbox.path("profile").display()));
        // SAFETY: `geteuid` has no preconditions.
        if unsafe { libc::geteuid() } == 0 {
            chromium.arg("--no-sandbox");
        }
        chromium.arg(format!("file://{}", sandbox.path("page.html").display()));
        sandbox.run(&mut chromium, "").exits(0).stdout
    };
    let document = browse("--dump-dom");
    assert_eq!(document.matches("<code class=\"name\">").count(), 1000);
    assert_eq!(document.matches("<details open").count(), 1, "the others need no layout");
    assert!(document.contains("<title>memopt report: in.clif</title>"));
    assert!(!document.contains("<img") && !document.contains("<script"));

    browse("--screenshot=page.png");
    assert!(sandbox.read("page.png").len() > 20_000, "a blank page would be far smaller");
}

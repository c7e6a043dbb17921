//! `cargo xtask fuzz csmith`.

fn main() -> anyhow::Result<()> {
    bench_native::csmith::run(clap::Parser::parse())
}

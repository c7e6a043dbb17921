//! `cargo xtask bench native`.

fn main() -> anyhow::Result<()> {
    bench_native::suite::run(clap::Parser::parse())
}

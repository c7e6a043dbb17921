//! Compiles a roto script, and prints what its `main` returns.

fn main() {
    let file = std::env::args().nth(1).expect("usage: driver FILE");
    let mut script = roto::Runtime::new().compile(&*file).unwrap_or_else(|error| panic!("{error}"));
    let main = script.get_function::<fn() -> u64>("main").unwrap_or_else(|error| panic!("{error}"));
    roto::memopt::run(|| main.call());
}

//! Runs a module once, under WASI preview 1.

use crate::setup::Setup;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use wasmtime::error::{Context, Result, bail, ensure};
use wasmtime::{Linker, Module, Store, StoreLimits, StoreLimitsBuilder, Val, ValType};
use wasmtime_cli_flags::{WasiOptions, WasmOptions};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

#[derive(clap::Args)]
pub(crate) struct Guest {
    /// Call this export, with ARGS as its arguments, and print its results
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,

    /// Let the guest use a folder, under the same name or another (repeatable)
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    folders: Vec<String>,

    /// Give the guest an environment variable, with this value or with ours (repeatable)
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,

    /// A .wasm or .wat file
    pub module: PathBuf,

    /// The guest's arguments; put `--` first if they start with one of the options here
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

/// How a run ended.
pub(crate) enum Ending {
    /// With these results, as text.
    Returned(Vec<String>),
    Exited(i32),
    /// With a trap, or an error from the host.
    Failed(wasmtime::Error),
}

struct Host {
    wasi: WasiP1Ctx,
    limits: StoreLimits,
}

impl Guest {
    /// `wasi` has the guest's three streams. An error means that the guest could not start.
    pub(crate) fn run(
        &self,
        setup: &Setup,
        module: &Module,
        wasi: WasiCtxBuilder,
    ) -> Result<(Ending, Duration)> {
        let options = &setup.wasmtime;
        let host = Host { wasi: self.wasi(wasi, &options.wasi)?, limits: limits(&options.wasm) };
        let mut store = Store::new(module.engine(), host);
        store.limiter(|host| &mut host.limits);

        let mut linker = Linker::<Host>::new(module.engine());
        if options.wasi.cli.or(options.wasi.common) != Some(false) {
            p1::add_to_linker_sync(&mut linker, |host| &mut host.wasi)?;
        }
        if options.wasm.unknown_imports_trap == Some(true) {
            linker.define_unknown_imports_as_traps(module)?;
        }
        if options.wasm.unknown_imports_default == Some(true) {
            linker.define_unknown_imports_as_default_values(&mut store, module)?;
        }
        let linked = linker.instantiate_pre(module)?;
        let entry = self.entry(module)?;

        setup.budget().grant(&mut store);
        let start = Instant::now();
        let ending = match enter_guest(&mut store, &linked, entry) {
            Ok(results) => Ending::Returned(results.iter().map(show).collect()),
            Err(error) => match error.downcast_ref::<I32Exit>() {
                Some(exit) => Ending::Exited(exit.0),
                None => Ending::Failed(error),
            },
        };
        Ok((ending, start.elapsed()))
    }

    fn wasi(&self, mut wasi: WasiCtxBuilder, options: &WasiOptions) -> Result<WasiP1Ctx> {
        refuse_other_interfaces(options)?;
        wasi.allow_blocking_current_thread(true);
        wasi.arg(self.module.file_name().unwrap_or_default().to_string_lossy());
        if self.invoke.is_none() {
            wasi.args(&self.args);
        }
        if options.inherit_env == Some(true) {
            wasi.inherit_env();
        }
        for variable in &self.variables {
            let ours = || Some((variable.as_str(), std::env::var(variable).ok()?));
            let given = variable.split_once('=').map(|(name, value)| (name, value.into()));
            if let Some((name, value)) = given.or_else(ours) {
                wasi.env(name, value);
            }
        }
        for folder in &self.folders {
            let (host, guest) = folder.split_once("::").unwrap_or((folder, folder));
            wasi.preopened_dir(host, guest, FsPerms::ReadWrite)
                .with_context(|| format!("cannot open the folder {host}"))?;
        }
        Ok(wasi.build_p1())
    }

    /// The export to call and its arguments. A module may do all its work as it starts.
    fn entry(&self, module: &Module) -> Result<Option<(&str, Vec<Val>)>> {
        let Some(name) = &self.invoke else {
            let name = ["_start", ""].into_iter().find(|name| module.get_export(name).is_some());
            return Ok(name.map(|name| (name, Vec::new())));
        };
        let ty = module.get_export(name).and_then(|export| export.func().cloned());
        let ty = ty.with_context(|| format!("no func export named `{name}` found"))?;
        let (wanted, given) = (ty.params().len(), self.args.len());
        ensure!(wanted == given, "`{name}` takes {wanted} arguments, but got {given}");
        let args = ty.params().zip(&self.args).map(|(ty, text)| {
            parse(&ty, text).with_context(|| format!("cannot pass `{text}` as {ty}"))
        });
        Ok(Some((name, args.collect::<Result<_>>()?)))
    }
}

/// Everything that runs the guest's code. The benchmarks count instructions by this name.
#[inline(never)]
fn enter_guest(
    store: &mut Store<Host>,
    linked: &wasmtime::InstancePre<Host>,
    entry: Option<(&str, Vec<Val>)>,
) -> Result<Vec<Val>> {
    let instance = linked.instantiate(&mut *store)?;
    if let Ok(initialize) = instance.get_typed_func::<(), ()>(&mut *store, "_initialize") {
        initialize.call(&mut *store, ())?;
    }
    let Some((name, args)) = entry else { return Ok(Vec::new()) };
    let func = instance.get_func(&mut *store, name);
    let func = func.with_context(|| format!("the export `{name}` is not a function"))?;
    let mut results = vec![Val::null_any_ref(); func.ty(&*store).results().len()];
    func.call(store, &args, &mut results)?;
    Ok(results)
}

fn refuse_other_interfaces(options: &WasiOptions) -> Result<()> {
    let interfaces = [
        ("config", options.config),
        ("http", options.http),
        ("keyvalue", options.keyvalue),
        ("listenfd", options.listenfd),
        ("nn", options.nn),
        ("p3", options.p3),
        ("preview0", options.preview0),
        ("tcplisten", Some(!options.tcplisten.is_empty())),
        ("threads", options.threads),
        ("tls", options.tls),
    ];
    match interfaces.into_iter().find(|&(_, on)| on == Some(true)) {
        Some((name, _)) => bail!("`-S {name}` is not available; only WASI preview 1 is"),
        None => Ok(()),
    }
}

fn limits(options: &WasmOptions) -> StoreLimits {
    type Setter = fn(StoreLimitsBuilder, usize) -> StoreLimitsBuilder;
    let setters: [(_, Setter); 5] = [
        (options.max_memory_size, StoreLimitsBuilder::memory_size),
        (options.max_table_elements, StoreLimitsBuilder::table_elements),
        (options.max_instances, StoreLimitsBuilder::instances),
        (options.max_tables, StoreLimitsBuilder::tables),
        (options.max_memories, StoreLimitsBuilder::memories),
    ];
    let given = setters.into_iter().filter_map(|(limit, set)| Some((limit?, set)));
    let limits = given.fold(StoreLimitsBuilder::new(), |limits, (limit, set)| set(limits, limit));
    limits.trap_on_grow_failure(options.trap_on_grow_failure == Some(true)).build()
}

fn parse(ty: &ValType, text: &str) -> Result<Val> {
    // A Wasm integer has no sign, so both readings of its bits are accepted.
    let integer = |bits: u32| -> Result<i128> {
        let value = match text.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16)?,
            None => text.parse()?,
        };
        ensure!((-1 << (bits - 1)..1 << bits).contains(&value), "it needs more than {bits} bits");
        Ok(value)
    };
    Ok(match ty {
        ValType::I32 => Val::I32(integer(32)? as i32),
        ValType::I64 => Val::I64(integer(64)? as i64),
        ValType::F32 => text.parse::<f32>()?.into(),
        ValType::F64 => text.parse::<f64>()?.into(),
        _ => bail!("only numbers can be given on the command line"),
    })
}

fn show(value: &Val) -> String {
    match *value {
        Val::I32(value) => value.to_string(),
        Val::I64(value) => value.to_string(),
        Val::F32(bits) => f32::from_bits(bits).to_string(),
        Val::F64(bits) => f64::from_bits(bits).to_string(),
        Val::V128(value) => value.as_u128().to_string(),
        _ if value.ref_().is_some_and(|reference| reference.is_null()) => "<null>".into(),
        _ => "<reference>".into(),
    }
}

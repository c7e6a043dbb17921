//! The embedder's choices, and their trip through `wasmtime::Config` as text.

use crate::pipeline::Pipeline;
use crate::recorder::Recorder;
use clif_memopt::Pass;
use std::sync::Arc;
use wasmtime::error::{Context, Result};
use wasmtime_hook::hook::{self, Hook};

/// How an engine runs the optimizer. The default runs every pass.
///
/// ```
/// use clif_memopt_wasmtime::{Recorder, Switch, clif_memopt::Pass};
///
/// let (mut config, recorder) = (wasmtime::Config::new(), Recorder::default());
/// Switch::default().passes([Pass::Forward, Pass::Dse]).recorder(&recorder).apply(&mut config);
/// wasmtime::Module::new(&wasmtime::Engine::new(&config)?, "(module (func (export \"f\")))")?;
/// assert_eq!(recorder.take().functions, 1);
/// # wasmtime::error::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Switch {
    passes: Vec<Pass>,
    recorder: Option<Recorder>,
}

impl Default for Switch {
    fn default() -> Self {
        Self { passes: Pass::ALL.into(), recorder: None }
    }
}

impl Switch {
    /// Runs only these passes. With none, the engine's output is exactly stock Wasmtime's.
    #[must_use]
    pub fn passes(mut self, passes: impl IntoIterator<Item = Pass>) -> Self {
        self.passes = passes.into_iter().collect();
        self.passes.sort();
        self.passes.dedup();
        self
    }

    /// Adds what the engine's compilations do, and how long they take, to `recorder`.
    #[must_use]
    pub fn recorder(mut self, recorder: &Recorder) -> Self {
        self.recorder = Some(recorder.clone());
        self
    }

    /// Applies to the engines that are made from `config`, in place of any earlier switch.
    ///
    /// # Panics
    ///
    /// As Wasmtime's own compiler settings do, if `config` has its compiler disabled.
    pub fn apply<'a>(&self, config: &'a mut wasmtime::Config) -> &'a mut wasmtime::Config {
        hook::install(create_hook);
        // SAFETY: the caller must not pick a setting that breaks Wasmtime's assumptions about
        // its code. This one selects rewrites that preserve behaviour and every guard.
        unsafe { config.cranelift_flag_set(hook::SETTING, &self.to_setting()) }
    }

    /// For example `forward,dse;3`, where the number is the recorder's.
    fn to_setting(&self) -> String {
        let names: Vec<_> = self.passes.iter().map(|pass| pass.name()).collect();
        let recorder = self.recorder.as_ref().map(|recorder| recorder.id().to_string());
        format!("{};{}", names.join(","), recorder.unwrap_or_default())
    }
}

fn create_hook(setting: &str) -> Result<Arc<dyn Hook>> {
    let (passes, recorder) = setting.split_once(';').context("not a clif-memopt setting")?;
    let passes = passes.split_terminator(',').map(str::parse).collect::<Result<_, _>>()?;
    Ok(Arc::new(Pipeline::new(passes, recorder.parse().ok().and_then(Recorder::find))))
}

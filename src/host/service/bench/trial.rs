//! The short runs with which `doctor` tries a device, and our kernels.

use std::time::Duration;

use super::cell::{BenchInput, Cell};
use crate::{
    host::{error::Error, service::core::Service},
    shared::{
        device::Runtime,
        ipc::{Assignment, Check},
    },
};

/// The lengths of a trial's prompt and reply, where the context has room for them.
pub(crate) const TRIAL_PROMPT: usize = 128;
pub(crate) const TRIAL_REPLY: usize = 16;

pub(crate) struct Trial {
    /// The two devices, if it ran as a split.
    pub split: Option<String>,
    /// What the canary found, if it ran on an accelerator.
    pub check: Option<Check>,
    /// `None` for a QAIRT bundle.
    pub llama_cpp_version: Option<String>,
    pub prefill_tps: f64,
    pub decode_tps: f64,
}

impl Service {
    /// A Markdown table of our CPU kernels' speed over ggml's, or why there is none.
    pub(crate) async fn kernel_table(&self) -> Result<String, String> {
        self.launcher.run(&Assignment::ProbeKernels).await
    }

    /// ggml's names for the features of the CPU code that it chooses on this machine.
    pub(crate) async fn cpu_code(&self) -> Result<Vec<String>, String> {
        self.launcher.run(&Assignment::ProbeCpuCode).await
    }

    pub(crate) async fn trial(&self, model: &str, device: &str) -> Result<Trial, Error> {
        let mut cell = Cell {
            model: model.into(),
            device: Some(device.into()),
            repetitions: 1,
            cool_down: Duration::ZERO,
            ..Cell::default()
        };
        let plan = self.plan_cell(&cell).await?;
        cell.n_gen = TRIAL_REPLY.min(plan.context / 2);
        cell.input = BenchInput::Random(TRIAL_PROMPT.min(plan.context - cell.n_gen));
        let (placement, runs) = self.measure(&plan, &cell, drop).await?;
        let is_gguf = plan.model.file.runtime() == Runtime::LlamaCpp;
        Ok(Trial {
            check: self.engine(placement.route.prefill).await.check,
            split: placement.route.is_split().then_some(placement.device),
            llama_cpp_version: is_gguf.then(|| plan.model.info.llama_cpp_version.clone()),
            prefill_tps: runs[0].prefill_tps,
            decode_tps: runs[0].decode_tps,
        })
    }
}

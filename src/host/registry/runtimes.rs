//! The settings that one runtime or device has and another lacks. Each is refused, or dropped with a warning.

use super::{choice::ModelChoice, model::Model};
use crate::{
    host::error::{Error, RefusalKind},
    shared::{
        config::Config,
        device::{Class, Compute, Lane, Mode, Module, Place, PowerMode, Runtime},
        store::LocalModel,
    },
};

/// Refuses what the model's runtime cannot do, before anything is opened. Gives the warnings.
pub(super) fn check_runtime(
    file: &LocalModel,
    config: &Config,
    choice: &ModelChoice,
) -> Result<Vec<String>, Error> {
    let Compute { runtime, mode } = config.compute();
    let id = &file.id;
    if file.runtime() == Runtime::LlamaCpp {
        if runtime == Some(Runtime::Qairt) {
            let complaint =
                format!("names `qairt`, which runs bundles, but `{id}` is a GGUF model; use `npu`");
            return Err(RefusalKind::Invalid.of("compute", complaint));
        }
        return Ok(Vec::new());
    }
    if config.ngl.is_some_and(|ngl| ngl >= 0) {
        let complaint =
            format!("is not supported: `{id}` is a QAIRT bundle, whose layers all run on the NPU");
        return Err(RefusalKind::Unsupported.of("ngl", complaint));
    }
    let npu = Mode::On(Place::Class(Class::Npu));
    let mut warnings = Vec::new();
    if runtime == Some(Runtime::LlamaCpp) || mode != Mode::Auto && mode != npu {
        warnings.push("a QAIRT bundle runs only on the NPU, so the device is `npu`".into());
    }
    if choice.encoder_compute().is_some() && config.encoder_compute().mode != npu {
        warnings.push("a QAIRT bundle encodes images only on the NPU, so `vit_compute` is dropped".into());
    }
    if config.spec_type().names_a_drafter() {
        warnings.push("a QAIRT bundle takes no drafter, so `spec_type` is dropped".into());
    }
    Ok(warnings)
}

/// Says why the power mode has no effect on any of these lanes, if it has none.
pub(super) fn power_warning<'a>(
    model: &Model,
    config: &Config,
    lanes: impl Iterator<Item = &'a Lane>,
) -> Option<String> {
    let mode = config.power_mode()?;
    let cause = match model.file.runtime() {
        Runtime::Qairt => {
            let is_fixed = matches!(model.info.projection, Some(Ok(_)));
            let loaded = model.config.power_mode().unwrap_or(PowerMode::Burst);
            (is_fixed && mode != loaded)
                .then_some("a bundle that takes images keeps the mode that it was loaded with")
        }
        Runtime::LlamaCpp => {
            let mut accelerators = lanes.flat_map(|lane| &lane.accelerators);
            let has_npu = accelerators.any(|accelerator| accelerator.backend.module == Module::Hexagon);
            // Every other device runs at full speed, which is what burst asks for.
            (!has_npu && mode != PowerMode::Burst).then_some("only an NPU has power modes")
        }
    };
    cause.map(|cause| format!("{cause}, so `power_mode` is dropped"))
}

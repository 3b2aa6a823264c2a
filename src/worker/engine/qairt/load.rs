//! Has Genie load a bundle, around the faults of the installed QAIRT.

use super::{
    config::Configs,
    generator::Generator,
    session::Session,
    snapshot::Snapshots,
    text::TextGenerator,
    vision::{self, VisionGenerator},
};
use crate::{
    shared::{
        device::{Qairt, remedy},
        ipc::EngineSpec,
        job::Token,
        store::{Bundle, bundle::SELF_SPECULATIVE},
    },
    worker::{
        engine::error::EngineError,
        genie::{Dialog, Genie, GenieError, Pipeline},
    },
};

/// The API of QAIRT 2.49 and 2.50. Its reset leaves parts of the cache behind, and its restore gives wrong logits.
const FAULTY_API: &str = "1.20.";

/// Whether Genie restores this bundle's sequences rightly. It does not for a cache that has a window of its
/// own, as Gemma's does. A self-speculative bundle keeps its drafts outside what is saved, and a
/// pipeline saves nothing.
pub(in crate::worker::engine) fn can_save(bundle: &Bundle) -> bool {
    let engine = &bundle.dialog["engine"];
    let has_window = !engine["cache-groups"].is_null() || !engine["longcontext"].is_null();
    bundle.dialog["type"] == "basic" && !has_window && bundle.usable_vision().is_none()
}

pub(super) fn open(
    bundle: &Bundle,
    end_token: Token,
    spec: &EngineSpec,
) -> Result<(Session, Option<Snapshots>), EngineError> {
    let qairt = Qairt::installed();
    let genie = Genie::load(&qairt.library)?;
    let api = genie.version()?;
    let is_faulty = api.starts_with(FAULTY_API);
    let other_qairt =
        |cause: &str| EngineError::OtherQairt { cause: cause.into(), remedy: remedy::for_genie() };
    if is_faulty && bundle.graphs.has_several_contexts {
        return Err(other_qairt(
            "has several context lengths, and QAIRT 2.49 and 2.50 fail after a request that outgrows the first",
        ));
    }
    let mut configs = Configs::new(bundle, end_token, &spec.lock_dir)?;
    if is_faulty && bundle.dialog["type"] == SELF_SPECULATIVE {
        tracing::warn!(
            "QAIRT 2.49 and 2.50 cannot reset a self-speculative bundle, so it runs without its drafts"
        );
        configs.drop_speculation();
    }

    type Loaded = Result<Box<dyn Generator>, GenieError>;
    let session = if let Some(vision) = bundle.usable_vision() {
        let nodes = configs.for_pipeline(vision, spec.settings.power_mode)?;
        let fixed_inputs = vision::read_fixed_inputs(vision)?;
        let (format, has_deepstack, size) = (vision.format, vision.has_deepstack, bundle.size());
        Session::open(genie, end_token, move || -> Loaded {
            let pipeline = Pipeline::new(genie, &nodes, has_deepstack)?;
            Ok(Box::new(VisionGenerator::new(pipeline, fixed_inputs, format, size)))
        })
    } else {
        let config = configs.for_dialog();
        let own_mode = configs.own_power_mode();
        Session::open(genie, end_token, move || -> Loaded {
            Ok(Box::new(TextGenerator::new(Dialog::new(genie, &config)?, own_mode)))
        })
    };
    let session = session.map_err(|error| match qairt.check_bundle(bundle.graphs.compiler) {
        Ok(()) => EngineError::Unopened { binaries: bundle.binaries(), error },
        Err(cause) => other_qairt(&cause),
    })?;
    let snapshots = (spec.cache_memory > 0 && !is_faulty)
        .then(|| Snapshots::new(format!("Genie API {api}"), spec.lock_dir.clone()));
    Ok((session, snapshots))
}

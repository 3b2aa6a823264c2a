//! The LoRA adapters that the settings give to models, and a request's choice among them.

use super::{choice::AdapterChoice, named::Named};
use crate::{
    host::error::{Error, RefusalKind, in_range},
    shared::{
        config::ModelSettings,
        job::AdapterMix,
        store::{LocalModel, Store},
    },
};

const LARGEST_SCALE: f32 = 100.0;

pub(super) struct Declared {
    pub adapter: Named,
    /// The id or the alias of the model that it is for, in lower case.
    pub owner: String,
}

/// Those outside any model's table are for the `usual` model.
pub(super) fn declared(
    settings: &ModelSettings,
    usual: Option<&str>,
    store: &Store,
) -> Result<Vec<Declared>, String> {
    let usual = usual.map(str::to_lowercase);
    if usual.is_none() && !settings.server.adapters.is_empty() {
        return Err(
            "there is no telling which model it is for; name one model at start, set --default-model, or \
                    put it in that model's table"
                .into(),
        );
    }
    let mut all = Vec::new();
    for (owner, config) in usual.iter().map(|usual| (usual, &settings.server)).chain(settings.with_adapters())
    {
        for (name, argument) in config.adapters() {
            let found = Named::new(argument, store)?;
            let adapter = Named { name: name.map_or(found.name.clone(), String::from), ..found };
            all.push(Declared { adapter, owner: owner.clone() });
        }
    }
    Ok(all)
}

/// The adapter that a request names as its model has a scale of 1, unless its `choices` give another.
pub(super) fn mix(
    loaded: &[LocalModel],
    named: Option<&str>,
    choices: &[AdapterChoice],
) -> Result<AdapterMix, Error> {
    let named = named.map(|name| AdapterChoice { adapter: name.into(), scale: 1.0 });
    let mut scales = vec![0.0; loaded.len()];
    for AdapterChoice { adapter, scale } in named.iter().chain(choices) {
        let by_name = loaded.iter().position(|file| file.id.eq_ignore_ascii_case(adapter));
        let Some(index) = by_name.or(adapter.parse().ok().filter(|&index| index < loaded.len())) else {
            let names = Vec::from_iter(loaded.iter().map(|file| format!("`{}`", file.id))).join(", ");
            let has = if loaded.is_empty() { "none; --lora gives it one" } else { &names };
            return Err(RefusalKind::Unsupported
                .of("lora", format_args!("names the adapter `{adapter}`, and the model has {has}")));
        };
        in_range("lora", Some(*scale), -LARGEST_SCALE..=LARGEST_SCALE)?;
        scales[index] = *scale;
    }
    Ok(AdapterMix::new(scales))
}

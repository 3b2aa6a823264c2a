//! Checks the settings' values, and reads those that are texts as the types that the program uses.

use std::{fmt::Display, ops::RangeInclusive};

use reqwest::Url;
use snapserve_kernels::Isa;

use super::{origins::Origins, settings::Config};
use crate::shared::{
    device::{self, CacheType, Chipset, Compute, KernelChoice, Module, PowerMode, Target},
    job::{LONGEST_DRAFT, SamplingChoices, SpecType},
};

const CHECKED: &str = "the settings were checked";

/// These must be called only on settings that have passed [`Config::check`].
impl Config {
    pub(crate) fn compute(&self) -> Compute {
        self.compute.parse().expect(CHECKED)
    }

    pub(crate) fn encoder_compute(&self) -> Compute {
        Compute::for_encoder(&self.encoder_compute).expect(CHECKED)
    }

    pub(crate) fn power_mode(&self) -> Option<PowerMode> {
        self.parse_power_mode().expect(CHECKED)
    }

    pub(crate) fn spec_type(&self) -> SpecType {
        self.spec_type.parse().expect(CHECKED)
    }

    pub(crate) fn draft_model(&self) -> Option<&str> {
        self.draft_model.as_deref().filter(|model| !model.is_empty())
    }

    pub(crate) fn default_model(&self) -> Option<&str> {
        self.default_model.as_deref().filter(|model| !model.trim().is_empty())
    }

    /// Each alias, and the name that it stands for.
    pub(crate) fn aliases(&self) -> impl Iterator<Item = (&str, &str)> {
        self.aliases.iter().filter_map(|alias| named(alias))
    }

    /// The alias of this name, as the settings spell it, and the name that it stands for.
    pub(crate) fn alias(&self, name: &str) -> Option<(&str, &str)> {
        self.aliases().find(|(alias, _)| alias.eq_ignore_ascii_case(name))
    }

    /// Each adapter's name, if it is given one, and where it comes from.
    pub(crate) fn adapters(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        self.adapters
            .iter()
            .map(|text| named(text).map_or((None, text.as_str()), |(name, rest)| (Some(name), rest)))
    }

    pub(crate) fn sampling(&self) -> SamplingChoices {
        let Self {
            temperature,
            top_k,
            top_p,
            min_p,
            presence_penalty,
            frequency_penalty,
            repetition_penalty,
            ..
        } = *self;
        SamplingChoices {
            temperature,
            top_k,
            top_p,
            min_p,
            presence_penalty,
            frequency_penalty,
            repetition_penalty,
            repetition_window: None,
        }
    }

    pub(crate) fn kernels(&self) -> KernelChoice {
        self.parse_kernels().expect(CHECKED)
    }

    pub(crate) fn cache_type(&self) -> CacheType {
        self.parse_cache_type().expect(CHECKED)
    }

    pub(crate) fn logs_json(&self) -> bool {
        self.parse_log_format().expect(CHECKED)
    }

    pub(crate) fn max_connections(&self) -> usize {
        self.max_connections.unwrap_or(self.max_queue + 256)
    }

    pub(crate) fn memory_budget(&self) -> u64 {
        self.memory_budget.unwrap_or_else(|| device::total_memory() / 4 * 3)
    }

    pub(crate) fn chipset(&self) -> Option<String> {
        self.chipset.clone().or_else(Chipset::detect)
    }

    /// Those of the installed modules that a model may run on.
    pub(crate) fn modules(&self, installed: &[Module]) -> Vec<Module> {
        let mut modules = self.compute().modules();
        modules.retain(|module| installed.contains(module) && self.ngl != Some(0));
        modules
    }

    /// What a model must suit, to run as these settings say.
    pub(crate) fn target(&self, installed: &[Module]) -> Target {
        Target {
            chipset: self.chipset(),
            aihub_release: self.parse_aihub_release().expect(CHECKED),
            modules: self.modules(installed),
            memory: self.memory_budget(),
            is_draft: false,
        }
    }
}

impl Config {
    /// An error names the setting at fault.
    pub(super) fn check(&self) -> Result<(), String> {
        self.parse_kernels()?;
        self.parse_cache_type()?;
        self.parse_log_format()?;
        self.compute.parse::<Compute>().map_err(|cause| format!("`compute` {cause}"))?;
        self.spec_type.parse::<SpecType>().map_err(|cause| format!("`spec_type` {cause}"))?;
        Compute::for_encoder(&self.encoder_compute).map_err(|cause| format!("`encoder_compute` {cause}"))?;
        self.parse_power_mode()?;
        self.parse_aihub_release()?;
        self.check_numbers()?;
        self.check_aliases()?;
        self.check_names()
    }

    fn parse_kernels(&self) -> Result<KernelChoice, String> {
        let mut choices = vec![("auto", KernelChoice::Auto), ("off", KernelChoice::Off)];
        choices.extend(
            Isa::available().into_iter().map(|isa| (isa.name(), KernelChoice::Forced(isa.name().into()))),
        );
        one_of("kernels", &self.kernels, choices)
    }

    fn parse_cache_type(&self) -> Result<CacheType, String> {
        one_of("cache_type", &self.cache_type, CacheType::ALL.map(|kind| (kind.name(), kind)).into())
    }

    fn parse_power_mode(&self) -> Result<Option<PowerMode>, String> {
        let name = self.power_mode.as_deref().filter(|name| !name.is_empty());
        name.map(str::parse).transpose().map_err(|cause| format!("`power_mode` {cause}"))
    }

    /// Gives it as AI Hub spells it, which is with a `v`. `None` is the latest.
    fn parse_aihub_release(&self) -> Result<Option<String>, String> {
        let given = self.aihub_release.as_deref().unwrap_or_default().trim().to_lowercase();
        let version = given.strip_prefix('v').unwrap_or(&given);
        if ["", "latest"].contains(&given.as_str()) {
            Ok(None)
        } else if version.split('.').count() >= 3
            && version.split('.').all(|part| part.parse::<u32>().is_ok())
        {
            Ok(Some(format!("v{version}")))
        } else {
            Err(format!("`aihub_release` takes a version such as v0.65.0, or latest, and not `{given}`"))
        }
    }

    fn parse_log_format(&self) -> Result<bool, String> {
        one_of("log_format", &self.log_format, vec![("text", false), ("json", true)])
    }

    fn check_numbers(&self) -> Result<(), String> {
        for (key, value, min, max) in [
            ("draft_p_min", Some(self.draft_p_min), 0.0, 1.0),
            ("temperature", self.temperature, 0.0, 100.0),
            ("top_p", self.top_p, 0.0, 1.0),
            ("min_p", self.min_p, 0.0, 1.0),
            ("presence_penalty", self.presence_penalty, -2.0, 2.0),
            ("frequency_penalty", self.frequency_penalty, -2.0, 2.0),
            ("repetition_penalty", self.repetition_penalty, 0.01, 100.0),
        ] {
            in_range(key, value, min..=max)?;
        }
        let longest_draft =
            if self.draft_tokens == 0 { LONGEST_DRAFT } else { self.draft_tokens.min(LONGEST_DRAFT) };
        // The upper limits on threads and parallel are ggml's and llama.cpp's.
        let ranges = [
            ("nctx", self.nctx, 2, 1 << 24),
            ("image_pixels", Some(self.image_pixels), 1 << 16, 1 << 22),
            ("threads", self.threads, 1, 512),
            ("parallel", Some(self.parallel), 1, 256),
            ("draft_min", Some(self.draft_min), 0, longest_draft),
            ("max_queue", Some(self.max_queue), 1, 1 << 20),
            ("max_connections", self.max_connections, 1, 1 << 24),
            ("client_timeout", Some(self.client_timeout.as_secs() as usize), 1, 86_400),
        ];
        for (key, value, min, max) in ranges {
            in_range(key, value, min..=max)?;
        }
        Ok(())
    }

    fn check_aliases(&self) -> Result<(), String> {
        if let Some(text) = self.aliases.iter().find(|text| named(text).is_none()) {
            return Err(format!("`alias` takes NAME=MODEL, and not `{text}`"));
        }
        for (name, model) in self.aliases() {
            let count =
                |wanted: &str| self.aliases().filter(|(name, _)| name.eq_ignore_ascii_case(wanted)).count();
            if count(name) > 1 {
                return Err(format!("`alias` gives `{name}` twice"));
            }
            if count(model) > 0 {
                return Err(format!(
                    "`alias` lets `{name}` stand for `{model}`, which is an alias too; name the model"
                ));
            }
        }
        Ok(())
    }

    fn check_names(&self) -> Result<(), String> {
        let prefix = &self.metrics_prefix;
        if prefix.starts_with(|c: char| c.is_ascii_digit())
            || !prefix.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c))
        {
            return Err(format!(
                "`metrics_prefix` takes letters, digits, `_` and `:`, and no digit first; not `{prefix}`"
            ));
        }
        let is_key = |key: &String| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        for (name, keys) in [("api_key", &self.api_keys), ("admin_key", &self.admin_keys)] {
            if !keys.iter().all(is_key) {
                return Err(format!("`{name}` must be printable ASCII, with no space, and not empty"));
            }
        }
        if let Some(text) = self.origins.iter().find(|text| Origins::parse(text).is_none()) {
            return Err(format!(
                "`origins` takes SCHEME://HOST[:PORT], with no path, or `*` alone. A `*` may also be the port, or \
                 the host of an extension or an app; not `{text}`"
            ));
        }
        for (key, hosts) in [("media_hosts", &self.media_hosts), ("allowed_hosts", &self.allowed_hosts)] {
            if let Some(host) = hosts.iter().find(|host| *host != "*" && !is_host(host)) {
                return Err(format!(
                    "`{key}` takes host names or addresses, with no scheme, port or path, or `*`, and not `{host}`"
                ));
            }
        }
        for (index, server) in self.rpc.iter().enumerate() {
            let has_port = server
                .split_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
            if !has_port || self.rpc[..index].contains(server) {
                return Err(format!("`rpc` takes each server once, as HOST:PORT, and not `{server}`"));
            }
        }
        Ok(())
    }
}

/// The two sides of `NAME=VALUE`. A URL's `=` does not end a name.
fn named(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=').map(|(name, value)| (name.trim(), value.trim()))?;
    (!name.is_empty() && !value.is_empty() && !name.contains('?')).then_some((name, value))
}

fn in_range<T: PartialOrd + Display>(
    key: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<(), String> {
    match value.filter(|value| !range.contains(value)) {
        Some(value) => Err(format!("`{key}` must be from {} to {}, not {value}", range.start(), range.end())),
        None => Ok(()),
    }
}

fn is_host(host: &str) -> bool {
    let Ok(url) = Url::parse(&format!("http://{host}")) else { return false };
    !host.contains('*') && url.host_str().is_some_and(|parsed| parsed.eq_ignore_ascii_case(host))
}

fn one_of<T>(key: &str, value: &str, choices: Vec<(&str, T)>) -> Result<T, String> {
    let names = Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(", ");
    match choices.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(value.trim())) {
        Some((_, choice)) => Ok(choice),
        None => Err(format!("`{key}` takes {names} on this machine, and not `{value}`")),
    }
}

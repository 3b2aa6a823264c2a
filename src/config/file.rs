//! Reads the TOML file of settings.

use std::{collections::BTreeMap, path::Path};

use serde::de::DeserializeOwned;

use super::Options;
use crate::text_file;

impl Options {
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        Self::parse(&text_file::read(path).map_err(|error| error.to_string())?)
    }

    fn parse(text: &str) -> Result<Self, String> {
        fn set<T: DeserializeOwned>(option: &mut Option<T>, value: toml::Value) -> Result<(), String> {
            let value = value.try_into().map_err(|error: toml::de::Error| error.message().to_owned())?;
            option.replace(value).map_or(Ok(()), |_| Err("given twice".into()))
        }
        fn set_table<T: DeserializeOwned>(
            option: &mut Option<Vec<(String, T)>>,
            value: toml::Value,
        ) -> Result<(), String> {
            let mut table = option.take().map(BTreeMap::from_iter);
            set(&mut table, value).map(|()| *option = table.map(Vec::from_iter))
        }
        /// A lone string is a list of one.
        fn set_list(option: &mut Option<Vec<String>>, value: toml::Value) -> Result<(), String> {
            set(option, if value.is_str() { vec![value].into() } else { value })
        }
        /// Serde would quote a value of the wrong type.
        fn set_secrets(option: &mut Option<Vec<String>>, value: toml::Value) -> Result<(), String> {
            let is_text =
                value.as_array().map_or(value.is_str(), |list| list.iter().all(toml::Value::is_str));
            if is_text {
                set_list(option, value)
            } else {
                Err("takes a text in quotes, or a list of them".into())
            }
        }
        let mut options = Self::default();
        for (key, value) in text.parse::<toml::Table>().map_err(|error| locate(&error, text))? {
            match key.to_lowercase().replace('-', "_").as_str() {
                "models" => set_list(&mut options.models, value),
                "host" => set(&mut options.host, value),
                "api_key" => set_secrets(&mut options.access.api_key, value),
                "admin_key" => set_secrets(&mut options.access.admin_key, value),
                "public_metrics" => set(&mut options.access.public_metrics, value),
                "origins" => set_list(&mut options.access.origins, value),
                "allowed_hosts" => set_list(&mut options.access.allowed_hosts, value),
                "https" => set(&mut options.access.https, value),
                "certfile" => set(&mut options.access.certfile, value),
                "keyfile" => set(&mut options.access.keyfile, value),
                "max_connections" => set(&mut options.max_connections, value),
                "client_timeout" => set(&mut options.client_timeout, value),
                "step_timeout" => set(&mut options.step_timeout, value),
                "drain_timeout" => set(&mut options.drain_timeout, value),
                "data_dir" => set(&mut options.store.data_dir, value),
                "chipset" => set(&mut options.store.chipset, value),
                "nctx" => set(&mut options.engine.nctx, value),
                "compute" => set(&mut options.engine.device.compute, value),
                "rpc" => set_list(&mut options.engine.device.rpc, value),
                "ngl" => set(&mut options.engine.ngl, value),
                "spec_type" => set(&mut options.engine.draft.spec_type, value),
                "draft_model" => set(&mut options.engine.draft.draft_model, value),
                "draft_tokens" => set(&mut options.engine.draft.draft_tokens, value),
                "draft_min" => set(&mut options.engine.draft.draft_min, value),
                "draft_p_min" => set(&mut options.engine.draft.draft_p_min, value),
                "cache_memory" => set(&mut options.engine.cache_memory, value),
                "cache_disk" => set(&mut options.engine.cache_disk, value),
                "model_compute" => set_table(&mut options.model_compute, value),
                "model_ngl" => set_table(&mut options.model_ngl, value),
                "model_nctx" => set_table(&mut options.model_nctx, value),
                "threads" => set(&mut options.engine.threads, value),
                "kernels" => set(&mut options.engine.kernels, value),
                "cache_type" => set(&mut options.engine.cache_type, value),
                "memory_budget" => set(&mut options.engine.memory_budget, value),
                "encoder_compute" => set(&mut options.encoder_compute, value),
                "image_pixels" => set(&mut options.image_pixels, value),
                "media_hosts" => set_list(&mut options.media_hosts, value),
                "parallel" => set(&mut options.parallel, value),
                "max_queue" => set(&mut options.max_queue, value),
                "keepalive" => set(&mut options.keepalive, value),
                "auto_pull" => set(&mut options.auto_pull, value),
                "ping_interval" => set(&mut options.ping_interval, value),
                "worker_program" => set(&mut options.worker_program, value),
                "metrics_prefix" => set(&mut options.metrics_prefix, value),
                "log_format" => set(&mut options.log_format, value),
                "sysfs" => set(&mut options.sysfs, value),
                _ => Err("no such setting; `snapserve serve --help` lists them".into()),
            }
            .map_err(|cause| format!("`{key}`: {cause}"))?;
        }
        // No shell has seen the file, so nothing has expanded a `~` in it.
        let paths = [&mut options.store.data_dir, &mut options.access.certfile, &mut options.access.keyfile];
        for path in paths.into_iter().flatten() {
            if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), dirs::home_dir()) {
                *path = home.join(rest);
            }
        }
        Ok(options)
    }
}

/// Says where a syntax error is. The library's own wording quotes the line, which may hold a key.
fn locate(error: &toml::de::Error, text: &str) -> String {
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
        return error.message().into();
    };
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
    format!("line {line}, column {column}: {}", error.message())
}

#[cfg(test)]
mod tests {
    use clap::Args;
    use proptest::prelude::*;

    use super::*;
    use crate::config::{Config, ConfigError, options::for_model};

    const EXAMPLE: &str = include_str!("../../config/snapserve.toml");

    fn resolve(file: &[u8], mut options: Options) -> Result<Config, ConfigError> {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, file).unwrap();
        options.store.config = Some(path.to_path_buf());
        options.resolve()
    }

    #[test]
    fn flags_override_the_file_and_the_file_overrides_defaults() {
        let flags = Options { parallel: Some(2), ..Options::default() };
        let config = resolve(b"parallel = 4\nkeepalive = -1\nmemory_budget = '2 GiB'", flags).unwrap();
        let expected =
            Config { parallel: 2, keepalive: None, memory_budget: Some(2 << 30), ..Config::default() };
        assert_eq!(config, expected);
    }

    #[test]
    fn a_flag_for_one_model_leaves_the_other_models_of_the_file() {
        let flags =
            Options { model_ngl: Some(vec![for_model("ORG/a:Q4_0 = -1").unwrap()]), ..Options::default() };
        let config = resolve(b"[model_ngl]\n'org/A:q4_0' = 1\nb = 2", flags).unwrap();
        assert_eq!(config.model_ngl, [("org/a:q4_0".into(), -1), ("b".into(), 2)].into());
    }

    #[test]
    fn files_read_the_same_however_they_were_saved() {
        let text = "\u{feff}\r\nMax-Queue = 7\r\n\r\nNCTX = 64\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [text.as_bytes(), &utf16] {
            let config = resolve(file, Options::default()).unwrap();
            assert_eq!((config.max_queue, config.nctx), (7, Some(64)));
        }
    }

    #[test]
    fn the_debug_form_has_no_key() {
        let config =
            resolve(b"api_key = 'sk-4242'\nadmin_key = 'sk-4343'\nnctx = 77", Options::default()).unwrap();
        let printed = format!("{config:?}");
        assert!(printed.contains("nctx: Some(77)") && !printed.contains("sk-"), "{printed}");
    }

    #[test]
    fn a_bad_setting_is_named() {
        for (file, cause) in [
            ("nctxx = 1", "`nctxx`: no such setting"),
            ("nctx = 'many'", "`nctx`: invalid type"),
            ("NCTX = 64\nnctx = 65", "given twice"),
            ("rpc = ['gpu-box']", "not `gpu-box`"),
            ("media_hosts = ['https://example.com']", "not `https://example.com`"),
            ("model_nctx.m = 1", "`model_nctx` must be from 2"),
            ("kernels = 'sse'", "`kernels` takes auto, off"),
            ("cache_type = 'q4_0'", "`cache_type` takes f16, q8_0"),
            ("draft_p_min = 2", "`draft_p_min` must be from 0 to 1, not 2"),
            ("draft_tokens = 4\ndraft_min = 5", "`draft_min` must be from 0 to 4, not 5"),
            ("metrics_prefix = 'my-app'", "not `my-app`"),
            ("log_format = 'xml'", "`log_format` takes text, json"),
            ("api_key = ''", "`api_key` must be printable ASCII"),
            ("admin_key = ['two words']", "`admin_key` must be printable ASCII"),
            ("origins = 'example.com'", "not `example.com`"),
            ("origins = 'https://example.com/app'", "not `https://example.com/app`"),
            ("allowed_hosts = 'example.com:80'", "`allowed_hosts` takes host names"),
            ("parallel = 0", "`parallel` must be from 1 to 256, not 0"),
        ] {
            let error = resolve(file.as_bytes(), Options::default()).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_mistake_beside_a_key_is_located_and_the_key_is_not_quoted() {
        for (file, cause) in [
            ("nctx = 64\r\n\r\napi_key = sk-4242", "line 3, column 11: "),
            ("admin_key = [\n  'é', 'sk-4242\n]", "line 2, column 16: "),
            ("api_key = 'a'\napi_key = 'sk-4242'", "line 2, column 1: duplicate key"),
            ("api_key = 4242", "`api_key`: takes a text in quotes"),
            ("admin_key = ['a', 4242]", "`admin_key`: takes a text in quotes"),
        ] {
            let error = Options::parse(file).err().unwrap();
            assert!(error.starts_with(cause) && !error.contains("4242"), "{error}");
        }
    }

    proptest! {
        #[test]
        fn any_value_of_any_key_is_taken_or_refused_under_that_key(
            key in prop::sample::select(Vec::from_iter(EXAMPLE.lines().filter_map(|line| {
                line.strip_prefix('#')?.split_once(" = ").map(|(key, _)| key).filter(|key| !key.contains(' '))
            }))),
            value in r#"-?[1-9][0-9]{0,17}|[0-9]\.[0-9]|nan|true|'[ -&(-~é]{0,12}'|\['[ -&(-~]{0,12}'\]|\{ a = [0-9] \}"#,
        ) {
            if let Err(error) = resolve(format!("{key} = {value}").as_bytes(), Options::default()) {
                prop_assert!(error.to_string().contains(&format!("`{key}`")), "{error}");
            }
        }
    }

    #[test]
    fn every_flag_is_a_variable_and_a_key_in_the_example() {
        let uncommented: String = EXAMPLE
            .lines()
            .filter_map(|line| line.strip_prefix('#'))
            .filter(|line| !line.starts_with(' '))
            .collect::<Vec<_>>()
            .join("\n");
        Options::parse(&uncommented).unwrap();
        let keys: toml::Table = uncommented.parse().unwrap();
        for flag in Options::augment_args(clap::Command::new("serve")).get_arguments() {
            let key = flag.get_id().as_str();
            assert_eq!(flag.get_env().unwrap(), &*format!("SNAPSERVE_{}", key.to_uppercase()));
            assert!(key == "config" || keys.contains_key(key), "{key} is not in the example");
        }
    }
}

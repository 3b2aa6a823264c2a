//! The layers of settings, from the file and the flags to a [`Config`].

use clap::{Args, Command, FromArgMatches};
use proptest::prelude::*;

use super::{Config, Flags, ModelSettings, TakesSettings, group};

const EXAMPLE: &str = include_str!("../../../config/snapserve.toml");

struct Everything;

impl TakesSettings for Everything {
    const SETTINGS: &[&str] = group::ALL;
}

fn resolve(file: &[u8], flags: &[&str]) -> anyhow::Result<Config> {
    let path = tempfile::NamedTempFile::new()?.into_temp_path();
    std::fs::write(&path, file)?;
    let command = Flags::<Everything>::augment_args(Command::new("serve")).mut_args(|arg| arg.env(None));
    let arguments = [&["serve", "--config", path.to_str().unwrap()], flags].concat();
    Flags::<Everything>::from_arg_matches(&command.try_get_matches_from(arguments)?)?.resolve()
}

#[test]
fn flags_override_the_file_and_the_file_overrides_defaults() {
    let file =
        b"parallel = 4\nkeepalive = -1\nmemory_budget = '2 GiB'\nauto_pull = true\nmodels = ['a,b', '-c']";
    let expected = Config {
        parallel: 2,
        keepalive: None,
        memory_budget: Some(2 << 30),
        auto_pull: true,
        public_metrics: true,
        models: vec!["a,b".into(), "-c".into()],
        api_keys: vec!["k".into(), "l".into()],
        ..Config::default()
    };
    assert_eq!(
        resolve(file, &["--parallel", "2", "--public-metrics", "--api-key", "k, l"]).unwrap(),
        expected
    );
}

#[test]
fn naming_a_certificate_turns_tls_on_unless_it_is_turned_off_beside_it() {
    assert!(resolve(b"https = false", &["--certfile", "c.pem"]).unwrap().https);
    assert!(!resolve(b"keyfile = 'k.pem'", &["--https=false"]).unwrap().https);
    assert!(!resolve(b"keyfile = 'k.pem'\nhttps = false", &[]).unwrap().https);
}

#[test]
fn a_models_settings_lie_over_its_repositorys_and_those_over_the_servers() {
    let file = b"threads = 4\n[model.'org/A']\nnctx = 64\nngl = 3\n[model.'org/a:Q4_0']\nNGL = 1\nspec-type = 'none'";
    let settings = ModelSettings::new(resolve(file, &["--nctx", "99"]).unwrap()).unwrap();
    let of = |model| {
        let config = settings.of(model);
        (config.threads, config.nctx, config.ngl, config.spec_type.as_str())
    };
    assert_eq!(of("ORG/a:q4_0"), (Some(4), Some(64), Some(1), "none"));
    assert_eq!(of("org/a:Q8_0"), (Some(4), Some(64), Some(3), "auto"));
    assert_eq!(of("org/b"), (Some(4), Some(99), None, "auto"));
}

#[test]
fn a_flag_for_one_model_leaves_the_other_models_of_the_file() {
    let config =
        resolve(b"[model_ngl]\n'org/A:q4_0' = 1\nb = 2", &["--model-ngl", "ORG/a:Q4_0 = -1"]).unwrap();
    let settings = ModelSettings::new(config).unwrap();
    assert_eq!(["org/a:Q4_0", "b"].map(|model| settings.of(model).ngl), [Some(-1), Some(2)]);
}

#[test]
fn an_alias_has_its_table_over_its_models_and_is_loaded_apart_only_if_it_must_be() {
    let file =
        b"alias = { 'GPT-4o' = 'org/a', long = 'org/a' }\n[model.'org/a']\ntop_k = 3\ntemperature = 1\n\
        [model.gpt-4o]\ntemperature = 0\n[model.long]\nnctx = 64";
    let settings = ModelSettings::new(resolve(file, &[]).unwrap()).unwrap();
    let of = |alias| {
        let config = settings.under(alias).of("org/a:Q4_0");
        (config.top_k, config.temperature, config.nctx)
    };
    assert_eq!(of(None), (Some(3), Some(1.0), None));
    assert_eq!(of(Some("GPT-4o")), (Some(3), Some(0.0), None));
    assert_eq!(of(Some("long")), (Some(3), Some(1.0), Some(64)));
    assert_eq!(["gpt-4o", "long"].map(|alias| settings.loads_apart(alias)), [false, true]);
}

#[test]
fn a_time_is_seconds_or_has_its_units() {
    for (text, seconds) in [
        ("90", Some(90)),
        ("24h", Some(86_400)),
        ("1h30m", Some(5400)),
        ("0", Some(0)),
        ("-1", None),
        ("-1m", None),
    ] {
        let keepalive = resolve(b"", &["--keepalive", text]).unwrap().keepalive;
        assert_eq!(keepalive.map(|time| time.as_secs()), seconds, "{text}");
    }
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let text = "\u{feff}\r\nMax-Queue = 7\r\n\r\nNCTX = 64\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [text.as_bytes(), &utf16] {
        let config = resolve(file, &[]).unwrap();
        assert_eq!((config.max_queue, config.nctx), (7, Some(64)));
    }
}

#[test]
fn the_debug_form_has_no_key() {
    let config = resolve(b"api_key = 'sk-4242'\nadmin_key = 'sk-4343'\nnctx = 77", &[]).unwrap();
    let printed = format!("{config:?}");
    assert!(printed.contains("nctx: Some(77)") && !printed.contains("sk-"), "{printed}");
}

#[test]
fn a_bad_setting_is_named() {
    for (file, cause) in [
        ("nctxx = 1", "`nctxx`: no such setting"),
        ("nctx = 'many'", "`nctx`: invalid value"),
        ("NCTX = 64\nnctx = 65", "given twice"),
        ("rpc = ['gpu-box']", "not `gpu-box`"),
        ("media_hosts = ['https://example.com']", "not `https://example.com`"),
        ("model_nctx.m = 1", "for the model `m`, `nctx` must be from 2"),
        ("[model.m]\nhost = 'a:1'", "for the model `m`, `host` cannot be set"),
        ("[model.m]\nthread = 1", "for the model `m`, `thread`: no such setting"),
        ("model = 'm'", "`model`: takes a table"),
        ("compute = 'gpu+'", "`compute` "),
        ("encoder_compute = 'hybrid'", "`encoder_compute` is `hybrid`"),
        ("power_mode = 'turbo'", "`power_mode` takes low_power_saver, "),
        ("aihub_release = '../x'", "`aihub_release` takes a version"),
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
        ("keepalive = 'a day'", "`keepalive`: invalid value: it takes seconds, or a time"),
        ("alias = 'gpt-4o'", "`alias` takes NAME=MODEL"),
        ("alias = ['a=b', 'b=c']", "`b`, which is an alias too"),
        ("alias.gpt-4.1 = 'm'", "put a name with a `.` in quotes"),
        ("[model.m]\ntop_p = 2", "for the model `m`, `top_p` must be from 0 to 1, not 2"),
        ("parallel = 0", "`parallel` must be from 1 to 256, not 0"),
    ] {
        let error = resolve(file.as_bytes(), &[]).unwrap_err().to_string();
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
        let error = resolve(file.as_bytes(), &[]).unwrap_err().to_string();
        let (_path, error) = error.split_once(": ").unwrap();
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
        if let Err(error) = resolve(format!("{key} = {value}").as_bytes(), &[]) {
            prop_assert!(error.to_string().contains(&format!("`{}`", key.trim_start_matches("model_")))
                || error.to_string().contains(&format!("`{key}`")), "{error}");
        }
    }
}

#[test]
fn every_flag_is_a_variable_and_a_key_in_the_example() {
    let lines = EXAMPLE.lines().filter_map(|line| line.strip_prefix('#'));
    let uncommented = Vec::from_iter(lines.filter(|line| !line.starts_with(' '))).join("\n");
    resolve(uncommented.as_bytes(), &[]).unwrap();
    let keys: toml::Table = uncommented.parse().unwrap();
    for flag in Flags::<Everything>::augment_args(Command::new("serve")).get_arguments() {
        let key = flag.get_id().as_str();
        assert_eq!(flag.get_env().unwrap(), &*format!("SNAPSERVE_{}", key.to_uppercase()));
        assert!(key == "config" || keys.contains_key(key), "{key} is not in the example");
    }
}

//! Writes the manual's pages of settings and commands from the help, and checks that they are current.

use std::{fmt::Write, fs, path::Path};

use clap::{Arg, Command, CommandFactory};

use crate::shared::config::group;

const NOTE: &str =
    "<!-- Generated from the program's help by `UPDATE_GENERATED=1 tests/run quick generated`. -->";

const SETTINGS: &str = "\
# Settings

Each setting can be given in three ways. For the length of the context, they are the flag `--nctx 4096`, the variable
`SNAPSERVE_NCTX=4096`, and the line `nctx = 4096` in a TOML file. A dash in a flag's name is an underscore in the other
two. [Settings](../guides/tuning.md#settings) explains which one wins, and where the file is.

A TIME is seconds, or has a unit, as `5m` does. A SIZE is bytes, or has a unit, as `6GiB` does. A BOOL flag is true by
itself, and also takes `=false`.
";

const COMMANDS: &str = "\
# Commands

`snapserve COMMAND --help` prints the same as this page. Most commands also take some of the [settings](settings.md),
which are only named here.
";

fn commands() -> Vec<Command> {
    Vec::from_iter(
        super::Command::command().get_subcommands().filter(|command| !command.is_hide_set()).cloned(),
    )
}

fn shown(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| !arg.is_hide_set())
}

fn settings_page(serve: &Command) -> String {
    let mut page = format!("{NOTE}\n\n{SETTINGS}");
    let mut headings = Vec::new();
    for heading in shown(serve).map(Arg::get_help_heading) {
        if !headings.contains(&heading) {
            headings.push(heading);
        }
    }
    for heading in headings {
        _ = writeln!(page, "\n## {}\n", heading.unwrap_or("Models and the file"));
        if heading
            .is_some_and(|heading| [group::MODEL, group::SPECULATION, group::REQUESTS].contains(&heading))
        {
            page += "A model can have its own value of these.\n\n";
        }
        page += &table(shown(serve).filter(|arg| arg.get_help_heading() == heading));
    }
    page
}

fn commands_page(serve: &Command) -> String {
    let mut page = format!("{NOTE}\n\n{COMMANDS}");
    for command in commands() {
        page += &section(command.get_name(), &command, serve);
        for inner in command.get_subcommands() {
            page += &section(&format!("{} {}", command.get_name(), inner.get_name()), inner, serve);
        }
    }
    page
}

fn section(name: &str, command: &Command, serve: &Command) -> String {
    let mut text = format!("\n## {name}\n\n{}.", command.get_about().unwrap_or_default());
    for alias in command.get_visible_aliases() {
        _ = write!(text, " It can also be typed as `{alias}`.");
    }
    let is_setting =
        |arg: &&Arg| shown(serve).any(|own| own.get_id() == arg.get_id() && own.get_help() == arg.get_help());
    let (settings, own): (Vec<_>, Vec<_>) = shown(command).partition(is_setting);
    text += "\n";
    if !own.is_empty() {
        _ = write!(text, "\n{}", table(own.into_iter()));
    }
    if name == serve.get_name() {
        text += "\nIt takes every [setting](settings.md).\n";
    } else if !settings.is_empty() {
        let names =
            Vec::from_iter(settings.iter().filter_map(|arg| Some(format!("`--{}`", arg.get_long()?))));
        _ = writeln!(text, "\nSettings: {}.", names.join(", "));
    }
    text
}

fn table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let mut table = "| Argument | Default | Meaning |\n|---|---|---|\n".to_owned();
    for arg in args {
        let help = arg.get_long_help().or(arg.get_help()).unwrap_or_default().to_string();
        let help = help.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|");
        let help = help.trim_end_matches('.');
        assert!(!help.is_empty(), "`{}` has no help", arg.get_id());
        _ = writeln!(table, "| {} | {} | {help}{} |", spellings(arg), default(arg), choices(arg));
    }
    table
}

fn spellings(arg: &Arg) -> String {
    let value =
        arg.get_value_names().map_or_else(|| arg.get_id().as_str().to_uppercase(), |names| names.join(" "));
    let Some(long) = arg.get_long() else { return format!("`{value}`") };
    let own = match (arg.get_action().takes_values(), arg.is_require_equals_set()) {
        (false, _) => format!("--{long}"),
        (true, true) => format!("--{long}[={value}]"),
        (true, false) => format!("--{long} {value}"),
    };
    let short = arg.get_short().map(|short| format!("-{short}"));
    let aliases = arg.get_visible_aliases().unwrap_or_default().into_iter().map(|alias| format!("--{alias}"));
    Vec::from_iter([own].into_iter().chain(short).chain(aliases).map(|name| format!("`{name}`"))).join(", ")
}

fn choices(arg: &Arg) -> String {
    let values = arg.get_possible_values();
    let names = Vec::from_iter(values.iter().map(|value| format!("`{}`", value.get_name())));
    if names.is_empty() || arg.is_require_equals_set() {
        String::new()
    } else {
        format!(". One of {}", names.join(", "))
    }
}

fn default(arg: &Arg) -> String {
    // Its value depends on the machine that writes the page.
    if arg.get_id() == "data_dir" {
        return "[the cache folder](file-formats.md#the-data-directory)".into();
    }
    Vec::from_iter(arg.get_default_values().iter().map(|value| format!("`{}`", value.display()))).join(", ")
}

#[test]
fn the_generated_pages_are_current() {
    let serve = commands().into_iter().find(|command| command.get_name() == "serve").unwrap();
    for (name, page) in [("settings.md", settings_page(&serve)), ("commands.md", commands_page(&serve))] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference").join(name);
        if std::env::var_os("UPDATE_GENERATED").is_some() {
            fs::write(&path, &page).unwrap();
        }
        let is_current = fs::read_to_string(path).unwrap() == page;
        assert!(is_current, "run `UPDATE_GENERATED=1 tests/run quick generated`, and commit {name}");
    }
}

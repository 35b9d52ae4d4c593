//! `--help`: the commands in groups, and an example or two for each.

use clap::Command;

const GROUPS: &[(&str, &[&str])] = &[
    ("Start here", &["setup", "bootstrap", "capture", "refresh", "why", "search", "health"]),
    ("Keep the wiki", &["task", "confirm", "anchor", "undo", "hook"]),
    ("Read and organise it", &["show", "site", "mcp", "topics", "tag", "untag", "list"]),
    ("Other jobs", &["run", "ask", "extract", "audit"]),
    ("Runs and troubleshooting", &["sessions", "log", "doctor", "completions"]),
];

const USAGE: &str = "almanac <COMMAND> [OPTIONS]
       almanac --resume <SESSION> [FOLLOW-UP] [OPTIONS]
       almanac --continue [FOLLOW-UP] [OPTIONS]";

const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "almanac",
        &[
            "almanac setup        # no key needed: then tell your coding agent \"bootstrap the wiki\"",
            "almanac bootstrap    # or with an API key",
            "almanac why src/refund.rs:40",
            "almanac search \"why are refunds rounded up\"",
            "almanac --resume 0b6f \"Add a page on the retry queue\"",
        ],
    ),
    ("bootstrap", &["almanac bootstrap --model opus --max-budget-usd 10", "almanac bootstrap --offline"]),
    ("capture", &["almanac capture", "almanac capture notes.md", "almanac capture --since v1.2.0 --dry-run"]),
    ("refresh", &["almanac refresh --max-budget-usd 1", "almanac refresh refund-flow --dry-run"]),
    ("task", &["almanac task bootstrap", "almanac task done refresh-3f2a9c1b-1 --verdict 1=still_true"]),
    ("setup", &["almanac setup", "almanac setup claude codex --project", "almanac setup --remove"]),
    ("undo", &["almanac undo 0b6f"]),
    ("hook", &["almanac hook install --guide", "almanac hook install codex", "almanac hook status"]),
    ("search", &["almanac search \"why are refunds rounded up\"", "almanac search --mentions src/refund.rs"]),
    ("why", &["almanac why src/refund.rs:40-60", "almanac why --diff main"]),
    ("show", &["almanac show refund-flow", "almanac show refund-flow --backlinks"]),
    ("health", &["almanac health --check", "almanac health --check --diff main", "almanac health --fix"]),
    ("confirm", &["almanac confirm refund-flow rounding"]),
    ("site", &["almanac site public"]),
    (
        "run",
        &[
            "almanac run \"Which modules read the config?\"",
            "almanac run \"Fix the typos in docs/\" --allowed-tools \"Edit(docs/**)\" --max-turns 20",
            "git diff | almanac run - --agent review --output-format json",
        ],
    ),
    (
        "ask",
        &["almanac ask \"How are refunds rounded?\"", "almanac ask \"What is the notice period?\" --doc contract.pdf"],
    ),
    ("extract", &["almanac extract --schema invoice.json scans/*.pdf --batch > invoices.jsonl"]),
    ("audit", &["almanac audit --advisories osv/ --fail-on high"]),
    ("sessions", &["almanac sessions", "almanac sessions --prune 30d"]),
    ("log", &["almanac log 0b6f --cost"]),
    ("completions", &["almanac completions bash > ~/.local/share/bash-completion/completions/almanac"]),
];

pub fn describe(program: Command) -> Command {
    let style = *program.get_styles().get_header();
    let heading = |title: &str| format!("{style}{title}:{style:#}");
    let mut groups = String::new();
    for (title, names) in GROUPS {
        groups += &format!("\n{}\n", heading(title));
        for command in names.iter().filter_map(|name| program.find_subcommand(name)) {
            groups += &format!("  {:13}{}\n", command.get_name(), command.get_about().unwrap_or_default());
        }
    }
    let groups = groups.trim_end();
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{groups}{{after-help}}\n\n`almanac <COMMAND> --help` lists a command's options."
    );
    let with_examples = |command: Command| match EXAMPLES.iter().find(|(name, _)| *name == command.get_name()) {
        Some((_, examples)) => command.after_help(format!("{}\n  {}", heading("Examples"), examples.join("\n  "))),
        None => command,
    };
    with_examples(program.override_usage(USAGE).help_template(template).mut_subcommands(with_examples))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::cli::arguments::Arguments;

    #[test]
    fn the_groups_name_every_command_and_no_other() {
        let program = Arguments::command();
        program.clone().debug_assert();
        let mut commands: Vec<&str> = program.get_subcommands().map(Command::get_name).collect();
        let mut grouped: Vec<&str> = GROUPS.iter().flat_map(|group| group.1).copied().collect();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(commands, grouped);
    }

    #[test]
    fn a_commands_flags_leave_its_description_alone() {
        let mut built = Arguments::command();
        built.build();
        for listed in Arguments::command().get_subcommands() {
            assert_eq!(built.find_subcommand(listed.get_name()).unwrap().get_about(), listed.get_about());
        }
    }

    #[test]
    fn every_example_uses_flags_that_exist() {
        for example in EXAMPLES.iter().flat_map(|entry| entry.1) {
            let command = example.rsplit("| ").next().unwrap().split(" >").next().unwrap();
            // The files that the examples name do not exist.
            let error = Arguments::try_parse_from(shlex::split(command).unwrap()).err();
            assert!(
                error.as_ref().is_none_or(|error| error.to_string().contains("No such file")),
                "{example}: {error:?}"
            );
        }
    }
}

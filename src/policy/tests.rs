//! Rules against calls, case by case.

use serde_json::json;

use super::*;

struct Bench {
    workspace: Workspace,
    _folder: tempfile::TempDir,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { workspace: Workspace::open(folder.path()).unwrap(), _folder: folder }
    }

    fn decide(&self, spec: PolicySpec, tool: &str, subject: &str) -> Decision {
        let access = match tool {
            "Bash" => Access::Command(subject.to_owned()),
            "Read" | "Grep" => Access::Read(self.workspace.resolve(subject).unwrap()),
            "Edit" | "Write" => Access::Write(self.workspace.resolve(subject).unwrap()),
            "Agent" => Access::Agent(subject.to_owned()),
            _ => Access::External { read_only: false },
        };
        Policy::new(spec, &self.workspace).unwrap().decide(tool, &json!({"name": subject}), &access, None)
    }

    fn allows(&self, rules: &str, tool: &str, subject: &str) -> bool {
        self.decide(PolicySpec { allow: split_rules(rules), ..PolicySpec::default() }, tool, subject) == Decision::Allow
    }

    fn denies(&self, rules: &str, tool: &str, subject: &str) -> bool {
        let spec = PolicySpec { deny: split_rules(rules), mode: Mode::BypassPermissions, ..PolicySpec::default() };
        self.decide(spec, tool, subject) != Decision::Allow
    }
}

#[test]
fn lists_split_outside_parentheses() {
    assert_eq!(split_rules(" Read, Bash(git log *)\tEdit({a,b}/**),"), ["Read", "Bash(git log *)", "Edit({a,b}/**)"]);
    assert_eq!(split_rules("Bash(grep ':)' log) Read"), ["Bash(grep ':)' log)", "Read"]);
    assert_eq!(split_rules("Bash (ls), Read"), ["Bash(ls)", "Read"]);
}

#[test]
fn a_rule_that_cannot_be_read_is_an_error() {
    let bench = Bench::new();
    for rule in [
        "Bash(ls",
        "Bash()",
        "(ls)",
        "Read Write",
        "Edit(docs/[a)",
        "Read({a)",
        "",
        "Read(a, b)",
        "WebFetch(a.example)",
    ] {
        let spec = PolicySpec { deny: vec![rule.to_owned()], ..PolicySpec::default() };
        assert!(Policy::new(spec, &bench.workspace).is_err(), "{rule}");
    }
}

#[test]
fn an_allow_rule_covers_the_commands_it_names() {
    let bench = Bench::new();
    for line in [
        "git log",
        "git  log --format='%h $x; %s' -- \"a b\"",
        "git log | head -3",
        "git log 2>&1",
        "git log >/dev/null 2> /dev/null",
        "timeout 5s nice -n 3 git log",
        "git log && npm test # ; rm x",
        "git log \\\n -3",
        "echo $HOME > x",
    ] {
        assert!(
            bench.allows("Bash(git log *) Bash(head:*) Bash(npm test) Bash(echo $HOME > x)", "Bash", line),
            "{line}"
        );
    }
}

#[test]
fn an_allow_rule_cannot_be_stretched() {
    let bench = Bench::new();
    for line in [
        "git logs",
        "git log; touch x",
        "git log && touch x",
        "git log || touch x",
        "git log | tee x",
        "git log & touch x",
        "git log\ntouch x",
        "git log # '\ntouch x\n# '",
        "git log $(touch x)",
        "git log \"$(touch x)\"",
        "git log `touch x`",
        "git log \"`touch x`\"",
        "git log \"$\\\n(touch x)\"",
        "git log ${x:=y}",
        "git log $'\\'' ; touch x #'",
        "git log <(touch x)",
        "git log > x",
        "git log >> x",
        "git log &> x",
        "git log >& x",
        "git log 2>x",
        "git log > /dev/null/../x",
        "git log < x",
        "git log <<END\nEND",
        "git log \\; ; touch x",
        "git log 'open",
        "(git log)",
        "PAGER=x git log",
        "time -o x git log",
        "'git log x/y'",
        "npm test --watch",
        "# nothing",
    ] {
        assert!(!bench.allows("Bash(git log *) Bash(npm test)", "Bash", line), "{line}");
    }
}

#[test]
fn a_deny_rule_finds_its_command_anywhere_in_the_line() {
    let bench = Bench::new();
    for line in [
        "rm x",
        "ls; rm x",
        "ls | xargs -n1 rm",
        "echo $(rm x)",
        "echo \"$(rm x)\"",
        "echo `rm x`",
        "(rm x)",
        "A=1 rm x",
        "/bin/rm x",
        "\\rm x",
        "'rm' x",
        ">y rm x",
        "sudo -u me rm x",
        "if true; then rm x; fi",
        "bash -c 'ls && rm x'",
        "find . -exec rm {} +",
    ] {
        assert!(bench.denies("Bash(rm *)", "Bash", line), "{line}");
    }
    for line in ["rmdir x", "echo rm x", "git commit -m 'rm x'"] {
        assert!(!bench.denies("Bash(rm *)", "Bash", line), "{line}");
    }
}

#[test]
fn paths_match_as_in_gitignore() {
    let bench = Bench::new();
    let root = bench.workspace.root().display();
    for (pattern, path, expected) in [
        (".env", "apps/web/.env", true),
        (".env", ".ENV", true),
        (".env", ".envrc", false),
        ("./.env", "apps/.env", false),
        ("/docs/**", "docs/a/b.md", true),
        ("docs/*.md", "docs/a/b.md", false),
        ("docs/**", "src/docs/a.md", false),
        ("docs/**", "src/../docs/a.md", true),
        ("secrets", "a/secrets/b/c", true),
        ("secrets/", "secrets/c", true),
        ("./", "a/b", true),
        (".", "a/b", true),
        ("**/*.{pem,key}", "a/b.key", true),
        (&format!("/{root}/docs/**"), "docs/a", true),
        (&format!("{root}/docs/**"), "docs/a", true),
    ] {
        assert_eq!(bench.denies(&format!("Read({pattern})"), "Read", path), expected, "{pattern} on {path}");
    }
    assert!(!bench.allows("Edit(docs/**)", "Write", "DOCS/a.md"));
}

#[cfg(unix)]
#[test]
fn a_link_in_the_repository_neither_dodges_a_denial_nor_moves_a_grant() {
    let bench = Bench::new();
    std::os::unix::fs::symlink("src", bench.workspace.root().join("docs")).unwrap();
    assert!(bench.denies("Read(docs/**)", "Read", "docs/a") && bench.denies("Read(docs)", "Read", "src/a"));
    assert!(!bench.allows("Edit(docs/**)", "Write", "docs/a"));
}

#[test]
fn rules_reach_the_tools_of_their_family() {
    let bench = Bench::new();
    assert!(bench.allows("Edit(docs/**)", "Write", "docs/a") && !bench.allows("Write", "Edit", "a"));
    assert!(bench.denies("Read(a)", "Grep", "a") && bench.denies("Read(a)", "Write", "a"));
    assert!(bench.denies("bash", "Bash", "ls") && bench.denies("Agent(rev*)", "Agent", "reviewer"));
    assert!(bench.allows("mcp__db", "mcp__db__query", "") && bench.allows("mcp__db__*", "mcp__db__query", ""));
    assert!(
        !bench.allows("mcp__db", "mcp__db2__query", "") && !bench.allows("mcp__db__query", "mcp__db__query__all", "")
    );
    assert!(bench.denies("mcp__db__drop(name:prod*)", "mcp__db__drop", "production"));
}

#[test]
fn protected_files_need_a_rule_that_names_them() {
    let bench = Bench::new();
    for path in [".git/hooks/pre-commit", "sub/.GIT/config", ".almanac/config.toml", ".almanac/agents/a.md"] {
        let spec = PolicySpec { mode: Mode::AcceptEdits, allow: split_rules("Edit Edit(**)"), ..PolicySpec::default() };
        assert!(matches!(bench.decide(spec, "Write", path), Decision::Ask(_)), "{path}");
    }
    assert!(bench.allows("Edit(.almanac/agents/**)", "Write", ".almanac/agents/a.md"));
    assert!(bench.allows("Edit", "Write", ".almanac/pages/config.toml") && bench.allows("Edit", "Write", ".gitignore"));
}

#[test]
fn the_write_scope_holds_in_every_mode() {
    let bench = Bench::new();
    let write_scope = Some(vec!["pages/**/*.md".to_owned(), "topics.yaml".to_owned()]);
    let spec = PolicySpec { mode: Mode::BypassPermissions, write_scope, ..PolicySpec::default() };
    for (path, allowed) in
        [("pages/a.md", true), ("topics.yaml", true), ("pages/a.rs", false), ("a/topics.yaml", false)]
    {
        assert_eq!(bench.decide(spec.clone(), "Write", path) == Decision::Allow, allowed, "{path}");
    }
    let places = Policy::new(spec, &bench.workspace).unwrap().writable_places(&bench.workspace);
    assert_eq!(places, ["pages", "topics.yaml"].map(|name| bench.workspace.root().join(name)));
}

#[test]
fn an_ask_rule_does_not_reopen_what_plan_mode_denies() {
    let spec = || PolicySpec { mode: Mode::Plan, ask: split_rules("Edit Read"), ..PolicySpec::default() };
    assert!(matches!(Bench::new().decide(spec(), "Write", "a"), Decision::Deny(_)));
    assert!(matches!(Bench::new().decide(spec(), "Read", "a"), Decision::Ask(_)));
}

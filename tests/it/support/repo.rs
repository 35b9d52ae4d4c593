//! A scratch git repository with a home folder of its own, and the binary run inside it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::FakeApi;

pub const API_KEY: &str = "sk-ant-made-up-for-tests-0123456789";

/// Nothing listens here, so a test that forgot its server cannot reach a real one.
const NOWHERE: &str = "http://127.0.0.1:1";

pub struct Repo {
    pub root: PathBuf,
    pub home: PathBuf,
    scratch: tempfile::TempDir,
}

impl Default for Repo {
    fn default() -> Self {
        Self::new()
    }
}

impl Repo {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        let repo = Self { root: base.join("repo"), home: base.join("home"), scratch };
        std::fs::create_dir(&repo.root).unwrap();
        std::fs::create_dir(&repo.home).unwrap();
        repo.git(&["init", "-q", "-b", "main"]);
        repo
    }

    /// A path beside the repository, outside it.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(name)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Writes a file, named from the root or absolutely.
    pub fn put(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
        Output::of(self.program("git").args(identity).args(arguments)).succeeded().stdout
    }

    pub fn commit(&self, message: &str) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
    }

    /// Any program, in the repository, with a cleared environment and no key.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().stdin(Stdio::null());
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.home);
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("ANTHROPIC_BASE_URL", NOWHERE);
        command
    }

    /// The binary, not yet started, with no key. `ALMANAC_UNDER_TEST` names another, such as an installed one.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command =
            self.program(&std::env::var("ALMANAC_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_almanac").into()));
        command.args(arguments);
        command
    }

    /// Runs the binary with no key.
    pub fn offline(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// The binary, not yet started, with a key for `api`.
    pub fn online(&self, api: &FakeApi, arguments: &[&str]) -> Command {
        with_key(self.command(arguments), api)
    }

    /// A program that starts the binary, with a key for `api`.
    pub fn program_online(&self, api: &FakeApi, program: &str) -> Command {
        with_key(self.program(program), api)
    }

    /// Runs the binary against `api`.
    pub fn almanac(&self, api: &FakeApi, arguments: &[&str]) -> Output {
        Output::of(&mut self.online(api, arguments))
    }
}

#[derive(Debug)]
pub struct Output {
    /// `None` when a signal killed the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    pub fn lines(&self) -> Vec<&str> {
        self.stdout.lines().collect()
    }

    /// All of stdout as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Each line of stdout as a JSON value.
    #[track_caller]
    pub fn records(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

fn with_key(mut command: Command, api: &FakeApi) -> Command {
    command.env("ANTHROPIC_BASE_URL", api.url()).env("ANTHROPIC_API_KEY", API_KEY);
    command
}

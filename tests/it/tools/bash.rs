use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use super::*;

/// Opens the pipe `held`, which a command's processes hold open. Reading it ends only when all of them have.
fn watch(repo: &Repo) -> std::thread::JoinHandle<File> {
    let path = fifo(repo, "held");
    std::thread::spawn(move || File::open(path).unwrap())
}

#[track_caller]
fn assert_all_end(mut pipe: File) {
    let (sender, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(pipe.read_to_end(&mut Vec::new())));
    assert!(ended.recv_timeout(std::time::Duration::from_secs(60)).is_ok(), "a process outlived its command");
}

#[test]
fn output_comes_in_order_with_the_exit_code() {
    let repo = Repo::new();
    let turn = ["cd /; echo a; echo b >&2; echo c", "pwd", "true", "echo no; exit 3", "if", "kill -9 $$"].map(bash);
    let played = play(&repo, BYPASS, turn);
    let root = format!("{}\n", repo.root.display());
    assert_eq!([played.text(0), played.text(1), played.text(2)], ["a\nb\nc\n", &root, "(no output)"]);
    played.failed(3, "Exit code 3\nno");
    played.failed(4, "syntax error");
    played.failed(5, "SIGKILL");
}

#[test]
fn a_flood_is_cut_to_its_start_and_end() {
    let endless = bash("yes 🦀日");
    let played = play(&Repo::new(), BYPASS, [bash("echo first; yes | head -c 20000000; echo last"), endless]);
    let text = played.text(0);
    assert!(text.starts_with("first\ny\n") && text.ends_with("y\nlast\n") && text.contains("[19970011 bytes omitted]"));
    played.failed(1, "Cut off after 1 GiB");
    assert!(played.results.iter().all(|result| result.text.len() < 31_000));
}

#[test]
fn it_returns_when_the_shell_exits_and_takes_background_jobs_with_it() {
    let repo = Repo::new();
    let held = watch(&repo);
    assert_eq!(play(&repo, BYPASS, [bash("exec 3>held; sleep 999 & echo started")]).text(0), "started\n");
    assert_all_end(held.join().unwrap());
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_that_leaves_the_group_does_not_hold_up_the_result() {
    let repo = Repo::new();
    let (_, release) = (fifo(&repo, "left"), fifo(&repo, "release"));
    let played = play(&repo, BYPASS, [bash("setsid sh -c 'echo > left; cat release' & read < left; echo started")]);
    std::fs::write(release, "").unwrap();
    assert_eq!(played.text(0), "started\n");
}

#[test]
fn a_timeout_kills_the_whole_pipeline() {
    let repo = Repo::new();
    let held = watch(&repo);
    let line = "exec 3>held; trap '' TERM; echo so far; sleep 999 | sleep 999";
    play(&repo, BYPASS, [tool_use("Bash", json!({"command": line, "timeout": 2000}))]).failed(0, "was killed\nso far");
    assert_all_end(held.join().unwrap());
}

#[test]
fn stopping_the_runner_leaves_no_orphans() {
    for signal in ["-TERM", "-INT", "-KILL"] {
        let (repo, api) = (Repo::new(), model([bash("exec 3>held; sleep 999 | sleep 999")]));
        let held = watch(&repo);
        let mut runner = command(&repo, &api, BYPASS).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let pipe = held.join().unwrap();
        Output::of(repo.program("bash").args(["-c", &format!("kill {signal} {}", runner.id())])).succeeded();
        assert!(!runner.wait().unwrap().success());
        assert_all_end(pipe);
    }
}

#[test]
fn nothing_waits_for_a_person() {
    let repo = Repo::new();
    let commit = "git -c user.name=a -c user.email=a@b -c core.editor='sleep 999' commit --allow-empty";
    let background = tool_use("Bash", json!({"command": "sleep 999", "run_in_background": true}));
    let played = play(&repo, BYPASS, [bash(commit), bash("read answer < /dev/tty"), background, bash("cat")]);
    played.failed(0, "editor");
    played.failed(1, "/dev/tty");
    played.failed(2, "foreground");
    assert_eq!(played.text(3), "(no output)");
}

#[test]
fn credentials_are_not_in_its_environment() {
    let (repo, api) = (Repo::new(), model([bash("echo ${ANTHROPIC_API_KEY-no} ${GITHUB_TOKEN-no} $COLOUR")]));
    let played = finish(&api, command(&repo, &api, BYPASS).env("GITHUB_TOKEN", "made-up").env("COLOUR", "red"));
    assert_eq!(played.text(0), "no no red\n");
}

#[cfg(target_os = "linux")]
#[test]
fn it_writes_only_in_the_workspace_and_its_temporary_folder() {
    let repo = Repo::new();
    let kept = repo.put(repo.outside("kept"), "kept\n");
    link(&repo, "up", "..");
    let inside = "mkdir d && echo a > $TMPDIR/t && mv $TMPDIR/t d/t && echo > /dev/null && echo $TMPDIR > /dev/stderr";
    let played =
        play(&repo, BYPASS, ["touch ../new", "echo x > up/kept", "rm ../kept", "touch ~/new", inside].map(bash));
    (0..4).for_each(|index| played.failed(index, "Permission denied"));
    assert_eq!([repo.read(kept), repo.read("d/t")], ["kept\n", "a\n"]);
    assert!(!std::path::Path::new(played.text(4).trim()).exists(), "the temporary folder is removed");
}

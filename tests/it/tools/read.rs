use super::*;
use crate::support::API_KEY;

#[test]
fn every_way_of_saving_a_file_reads_alike() {
    let repo = Repo::new();
    let text = "café\n日本\n";
    let forms: [Vec<u8>; 5] = [
        text.into(),
        text.trim().into(),
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{text}").into(),
        utf16(text),
    ];
    let names = ["0", "1", "2", "3", "4"];
    let paths = names.iter().zip(forms).map(|(name, bytes)| repo.put(name, bytes));
    let played = play(&repo, &[], paths.map(|path| read(path.to_str().unwrap())));
    assert_eq!(played.texts(), ["1\tcafé\n2\t日本\n"; 5]);
}

#[test]
fn an_empty_file_and_an_offset_past_the_end_get_different_notes() {
    let repo = Repo::new();
    repo.put("empty", "");
    repo.put("short", "a\nb\n");
    let played = play(&repo, &[], [read("empty"), tool_use("Read", json!({"file_path": "short", "offset": 3}))]);
    assert_eq!(played.texts(), ["[The file is empty.]", "[Offset 3 is past the end: the file has 2 lines.]"]);
}

#[test]
fn a_long_file_comes_in_parts_that_say_how_to_go_on() {
    let repo = Repo::new();
    repo.put("long", (1..=5000).map(|number| format!("line {number}\n")).collect::<String>());
    repo.put("wide", format!("{}\n", "word ".repeat(200)).repeat(1000));
    let part = tool_use("Read", json!({"file_path": "long", "offset": 4999, "limit": 1}));
    let played = play(&repo, &[], [read("long"), part, read("wide")]);
    assert!(played.text(0).ends_with("2000\tline 2000\n[Lines 1-2000 of 5000. Read with offset=2001 for more.]"));
    assert!(played.text(1).starts_with("4999\tline 4999\n[Lines 4999-4999 of 5000."));
    assert!(played.text(2).len() < 61_000 && played.text(2).ends_with("Read with offset=60 for more.]"));
}

#[test]
fn a_huge_line_is_cut_between_characters_and_the_rest_can_be_had() {
    let repo = Repo::new();
    repo.put("bundle.js", format!("first\n{}🦀END\nlast\n", "日".repeat(1_700_000)));
    let rest = tool_use("Read", json!({"file_path": "bundle.js", "offset": 2, "column": 5_100_002, "limit": 1}));
    let played = play(&repo, &[], [read("bundle.js"), rest]);
    let cut =
        format!("1\tfirst\n2\t{}… [5096008 more bytes: Read with offset=2, column=4000]\n3\tlast\n", "日".repeat(1333));
    assert_eq!(played.text(0), cut);
    assert!(played.text(1).starts_with("2\t🦀END\n"));
}

#[test]
fn what_is_not_a_text_file_is_refused_without_waiting() {
    let repo = Repo::new();
    fifo(&repo, "pipe");
    repo.put("src/program", b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0");
    repo.put("stray", "a\0b\n");
    std::fs::File::create(repo.path("vast")).unwrap().set_len(1 << 32).unwrap();
    link(&repo, "loop", "loop");
    let played = play(&repo, &[], ["pipe", "src", "src/program", "vast", "loop", "stray"].map(read));
    for (index, words) in ["not a regular file", "Use Glob", "binary", "the limit is", "links"].iter().enumerate() {
        played.failed(index, words);
    }
    assert_eq!(played.text(5), "1\ta\0b\n");
}

#[test]
fn a_mistyped_name_gets_the_real_one() {
    let repo = Repo::new();
    repo.put("notes/Q3\u{a0}plan.md", "x");
    repo.put("Source/main.rs", "x");
    let played = play(&repo, &[], ["notes/Q3 plan.md", "sorce/main.rs", "notes/other.txt"].map(read));
    played.failed(0, "Did you mean notes/Q3\u{a0}plan.md? (Its name holds U+00A0.)");
    played.failed(1, "Did you mean Source/main.rs?");
    played.failed(2, "does not exist. Use Glob");
}

#[cfg(target_os = "linux")]
#[test]
fn names_and_variables_that_are_not_utf8_are_shown_escaped() {
    let repo = Repo::new();
    let odd = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"caf\xff.txt");
    repo.put(odd, "needle\n");
    let grep = tool_use("Grep", json!({"pattern": "needle", "output_mode": "content"}));
    let api = model([glob("*.txt"), grep, read("caf\\xff.txt"), bash("echo $ODD")]);
    let played = finish(&api, command(&repo, &api, BYPASS).env("ODD", odd).env(odd, "1"));
    assert_eq!(played.texts(), ["caf\\xff.txt", "caf\\xff.txt:1:needle", "1\tneedle\n", "caf\u{fffd}.txt\n"]);
}

#[test]
fn no_secret_reaches_the_model_or_the_log_whole_or_cut() {
    let repo = Repo::new();
    repo.put(".env", "DB_PASSWORD=tangerine-sky-42\n");
    repo.put("notes", format!("{}{API_KEY}\n", " ".repeat(3980)));
    let piece = json!({"pattern": "made-up-for.{6}", "output_mode": "content", "-o": true, "path": "notes"});
    let api = model([read(".env"), read("notes"), tool_use("Grep", piece), bash("env; cat .env notes")]);
    let played = finish(&api, &mut command(&repo, &api, BYPASS));
    assert_eq!(played.text(0), "1\tDB_PASSWORD=[REDACTED]\n");
    assert!(!played.text(3).contains("ANTHROPIC_API_KEY"));
    let log = repo.read(format!(".almanac/.capture-{}.log", played.receipt["session_id"].as_str().unwrap()));
    for text in [log, api.request(1).body.to_string()] {
        assert!(!text.contains("tangerine") && !text.contains("sk-ant-made") && !text.contains("for-tests"));
    }
}

#[test]
fn one_line_from_the_middle_of_a_private_key_is_hidden_too() {
    let repo = Repo::new();
    let body = format!("{}\n", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC".repeat(2)).repeat(20);
    repo.put("key.pem", format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n"));
    let grep = tool_use("Grep", json!({"pattern": "^M", "output_mode": "content", "head_limit": 1}));
    let played = play(&repo, &[], [tool_use("Read", json!({"file_path": "key.pem", "offset": 9, "limit": 1})), grep]);
    assert!(played.texts().iter().all(|text| !text.contains("FAASC")), "{:?}", played.texts());
}

//! Read shows no line endings, so the model cannot be the one to keep them.

use bstr::ByteSlice;
use imara_diff::{Algorithm, Diff, InternedInput};

/// `new`, whose lines end in LF, with the endings of `old`. A changed line takes that of the line it displaces.
pub fn carry_over(old: &[u8], new: &[u8]) -> Vec<u8> {
    let is_crlf: Vec<bool> = old.find_iter("\n").map(|at| old[..at].ends_with(b"\r")).collect();
    match (is_crlf.contains(&true), is_crlf.contains(&false)) {
        (false, _) => return new.to_owned(),
        (true, false) => return new.replace("\n", "\r\n"),
        (true, true) => {}
    }
    let plain = old.replace("\r\n", "\n");
    let diff = Diff::compute(Algorithm::Histogram, &InternedInput::new(&plain[..], new));
    let (mut hunks, mut old_line, mut ended) = (diff.hunks().peekable(), 0, Vec::with_capacity(new.len()));
    for (number, line) in (0..).zip(new.lines_with_terminator()) {
        if let Some(hunk) = hunks.next_if(|hunk| hunk.after.end == number) {
            old_line = hunk.before.end as usize;
        }
        match line.strip_suffix(b"\n") {
            Some(words) if is_crlf[old_line.min(is_crlf.len() - 1)] => ended.extend(words.iter().chain(b"\r\n")),
            _ => ended.extend(line),
        }
        old_line += 1;
    }
    ended
}

//! Our entry in Claude Code's `settings.json`. It is spliced in and out, so the file's other bytes stay as they are.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// What follows the program in the hook's command.
pub const ARGUMENTS: [&str; 2] = ["hook", "run"];

const PATH: [&str; 2] = ["hooks", "SessionEnd"];

type Span = Range<usize>;

/// The commands of our entries.
pub fn installed(text: &str) -> Result<Vec<String>> {
    let settings: Value = serde_json::from_str(&text[document(text)?])?;
    let groups = settings[PATH[0]][PATH[1]].as_array().into_iter().flatten();
    let hooks = groups.filter_map(|group| group["hooks"].as_array()).flatten();
    Ok(hooks
        .filter_map(|hook| hook["command"].as_str())
        .filter(|command| is_ours(command))
        .map(str::to_owned)
        .collect())
}

fn is_ours(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let is_almanac =
        |word: &String| Path::new(word).file_name().is_some_and(|name| name.to_string_lossy().starts_with("almanac"));
    words.windows(3).any(|words| is_almanac(&words[0]) && words[1..] == ARGUMENTS)
}

/// `text` with exactly one entry of ours, which runs `command`.
pub fn with_hook(text: &str, command: &str) -> Result<String> {
    if installed(text)? == [command] {
        return Ok(text.to_owned());
    }
    let text = without_hook(text)?;
    let group = json!({"hooks": [{"type": "command", "command": command}]});
    let root = document(&text)?;
    let Some(hooks) = member(&text, &root, PATH[0])? else {
        return append(&text, &root, 1, Some(PATH[0]), &json!({PATH[1]: [group]}));
    };
    match member(&text, &hooks, PATH[1]).context("`hooks` is not an object")? {
        None => append(&text, &hooks, 2, Some(PATH[1]), &json!([group])),
        Some(groups) if text[groups.clone()].starts_with('[') => append(&text, &groups, 3, None, &group),
        Some(_) => anyhow::bail!("`hooks.SessionEnd` is not a list"),
    }
}

/// `text` without our entries, and without the lists and objects that held nothing else.
pub fn without_hook(text: &str) -> Result<String> {
    let mut text = text.to_owned();
    while let Some(mut nested) = find_ours(&text)? {
        // From the hook outwards, to the first value that has neighbours or lies at the top.
        while let [_, .., parent, _] = nested.as_slice() {
            let is_group = nested.len() == 5;
            if !is_group && values(&text, parent)?.len() > 1 {
                break;
            }
            nested.pop();
        }
        let [.., parent, value] = nested.as_slice() else { break };
        let siblings = values(&text, parent)?;
        let cut = match siblings.iter().rfind(|sibling| sibling.end < value.start) {
            Some(before) => before.end..value.end,
            None if siblings.len() == 1 => parent.start + 1..parent.end - 1,
            None => parent.start + 1..value.end + text[value.end..].find(',').map_or(0, |comma| comma + 1),
        };
        text.replace_range(cut, "");
    }
    Ok(text)
}

/// The spans of the document, `hooks`, `SessionEnd`, a group, its `hooks` and one hook of ours.
fn find_ours(text: &str) -> Result<Option<Vec<Span>>> {
    if installed(text)?.is_empty() {
        return Ok(None);
    }
    let root = document(text)?;
    let Some(hooks) = member(text, &root, PATH[0])? else { return Ok(None) };
    let Some(groups) = member(text, &hooks, PATH[1])? else { return Ok(None) };
    let runs_us = |hook: &Span| {
        serde_json::from_str::<Value>(&text[hook.clone()])
            .is_ok_and(|hook| hook["command"].as_str().is_some_and(is_ours))
    };
    Ok(values(text, &groups)?.into_iter().find_map(|group| {
        let list = member(text, &group, "hooks").ok()??;
        let hook = values(text, &list).ok()?.into_iter().find(runs_us)?;
        Some(vec![root.clone(), hooks.clone(), groups.clone(), group, list, hook])
    }))
}

fn document(text: &str) -> Result<Span> {
    Ok(span_of(text, serde_json::from_str(text.trim_start_matches('\u{feff}'))?))
}

fn span_of(text: &str, value: &RawValue) -> Span {
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}

fn members<'t>(text: &'t str, object: &Span) -> Result<HashMap<String, &'t RawValue>> {
    Ok(serde_json::from_str(&text[object.clone()])?)
}

fn member(text: &str, object: &Span, key: &str) -> Result<Option<Span>> {
    Ok(members(text, object)?.get(key).map(|value| span_of(text, value)))
}

/// The values in a list or an object, in order.
fn values(text: &str, container: &Span) -> Result<Vec<Span>> {
    let values: Vec<&RawValue> = match text[container.clone()].starts_with('[') {
        true => serde_json::from_str(&text[container.clone()])?,
        false => members(text, container)?.into_values().collect(),
    };
    let mut spans: Vec<_> = values.into_iter().map(|value| span_of(text, value)).collect();
    spans.sort_by_key(|span| span.start);
    Ok(spans)
}

/// Adds a last value to `container`, `depth` levels in, with the file's own indent and line ending.
fn append(text: &str, container: &Span, depth: usize, key: Option<&str>, value: &Value) -> Result<String> {
    let indent_of = |line: &'_ str| line.len() - line.trim_start().len();
    let indented = text.lines().find(|line| indent_of(line) > 0 && !line.trim().is_empty());
    let indent = indented.map_or("  ", |line| &line[..indent_of(line)]);
    let line_start = |depth| format!("{}{}", super::line_ending(text), indent.repeat(depth));
    let mut pretty = Vec::new();
    let formatter = serde_json::ser::PrettyFormatter::with_indent(indent.as_bytes());
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut pretty, formatter))?;
    let key = key.map(|key| format!("\"{key}\": ")).unwrap_or_default();
    let added = format!("\n{key}{}", String::from_utf8(pretty)?).replace('\n', &line_start(depth));

    let inside = &text[container.start + 1..container.end - 1];
    let mut text = text.to_owned();
    match inside.trim_end().len() {
        0 => text.replace_range(container.start + 1..container.end - 1, &(added + &line_start(depth - 1))),
        filled => text.insert_str(container.start + 1 + filled, &format!(",{added}")),
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAND: &str = "'/opt/my tools/almanac' hook run";

    #[test]
    fn installing_then_uninstalling_gives_back_every_byte() {
        for original in [
            "{}\n",
            r#"{"model":"opus","n":1.50}"#,
            "\u{feff}{\r\n\t\"hooks\": {\r\n\t\t\"Stop\": []\r\n\t},\r\n\t\"a\": \"\\u00e9\"\r\n}\r\n",
            "{\n    \"hooks\": { \"SessionEnd\": [ {\"hooks\": [{\"command\": \"say almanac\"}]}, 3 ] }\n}",
        ] {
            let added = with_hook(original, COMMAND).unwrap();
            assert_eq!(installed(&added).unwrap(), [COMMAND]);
            assert_eq!(with_hook(&added, COMMAND).unwrap(), added);
            assert_eq!(installed(&with_hook(&added, "almanac hook run").unwrap()).unwrap(), ["almanac hook run"]);
            assert_eq!(without_hook(&added).unwrap(), original);
        }
    }

    #[test]
    fn a_hook_that_shares_our_group_stays() {
        let file = |hooks: &str| format!(r#"{{"hooks":{{"SessionEnd":[{{"matcher":"","hooks":[{hooks}]}}]}},"a":1}}"#);
        let (ours, theirs) = (r#"{"command":"almanac hook run"}"#, r#"{"command":"notify"}"#);
        assert_eq!(without_hook(&file(&format!("{ours},{theirs},{ours}"))).unwrap(), file(theirs));
        assert_eq!(without_hook(&file(ours)).unwrap(), r#"{"a":1}"#);
    }

    #[test]
    fn settings_of_another_shape_are_refused() {
        for text in ["{,}", "[]", r#"{"hooks": []}"#, r#"{"hooks": {"SessionEnd": {}}}"#] {
            assert!(with_hook(text, COMMAND).is_err(), "{text}");
        }
    }
}

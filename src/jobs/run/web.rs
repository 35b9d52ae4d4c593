//! WebSearch and WebFetch. The API runs them without asking, so the rules are applied to their definitions.

use serde_json::{Value, json};

use crate::policy::{Policy, PolicySpec};

pub const SEARCH: &str = "WebSearch";
pub const FETCH: &str = "WebFetch";
/// For each request. The dollar cap sets the price of this many searches aside.
const MAX_USES: u32 = 5;

pub fn definitions(offered: &[String], spec: &PolicySpec, policy: &Policy) -> Vec<Value> {
    let kinds = [(SEARCH, "web_search", "web_search_20260318"), (FETCH, "web_fetch", "web_fetch_20260318")];
    let define = |(tool, name, kind): (&str, &str, &str)| {
        // Nobody can be asked in the middle of the API's own call, so an ask rule denies.
        let mut restricted =
            [&spec.deny[..], &spec.ask[..]].concat().into_iter().filter_map(|rule| domain(&rule, tool));
        let blocked: Vec<String> = restricted.by_ref().collect::<Option<_>>()?;
        let allowed: Option<Vec<String>> = spec.allow.iter().filter_map(|rule| domain(rule, tool)).collect();
        let mut definition = json!({"type": kind, "name": name, "max_uses": MAX_USES, "allowed_callers": ["direct"]});
        match allowed.filter(|domains| !domains.is_empty()) {
            // The API takes one list or the other, and an allowed domain includes those beneath it.
            Some(mut allowed) => {
                let overlap =
                    |a: &str, b: &str| a == b || a.ends_with(&format!(".{b}")) || b.ends_with(&format!(".{a}"));
                allowed.retain(|domain| !blocked.iter().any(|other| overlap(domain, other)));
                definition["allowed_domains"] = json!(Some(allowed).filter(|domains| !domains.is_empty())?);
            }
            None if blocked.is_empty() => {}
            None => definition["blocked_domains"] = json!(blocked),
        }
        Some(definition)
    };
    let wanted = |(tool, ..): &(&str, &str, &str)| offered.iter().any(|name| name == tool) && !policy.hides(tool);
    kinds.into_iter().filter(wanted).filter_map(define).collect()
}

/// For a rule about `tool`: its domain, or `Some(None)` if it names none and so covers all.
fn domain(rule: &str, tool: &str) -> Option<Option<String>> {
    let (name, specifier) = rule.split_once('(').unwrap_or((rule, ""));
    let domain = specifier.trim_end_matches(')').trim().strip_prefix("domain:");
    let domain =
        domain.map(|domain| domain.trim().trim_start_matches("*.").to_lowercase()).filter(|domain| domain != "*");
    name.trim().eq_ignore_ascii_case(tool).then_some(domain)
}
